# Adaptive Computation Time on Graves's parity, with his cell and batch, at a size that takes two minutes.
# seqyard train --config docs/examples/vector_parity.yaml --plugins docs/examples/vector_parity.py
task: vector_parity
params:
  elements: 12
model:
  name: act
  cell: simple
  units: 64
optimizer:
  name: muon
training:
  steps: 15000
  batch_size: 128
  eval_every: 1000
  eval_examples: 4000
  jit: true
