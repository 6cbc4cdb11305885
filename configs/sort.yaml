# The model points at one unused item a step, and judges each item by its value alone.
task: sort
model:
  name: pointer
  keys: item
  distinct: true
  units: 64
optimizer:
  learning_rate: 0.01
training:
  steps: 500
  batch_size: 64
  eval_every: 250
