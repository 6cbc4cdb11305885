task: selective_copy
params:
  min_length: 8
model:
  name: stack
  mixer: gru
  units: 64
optimizer:
  learning_rate: 0.01
training:
  steps: 2000
  batch_size: 32
