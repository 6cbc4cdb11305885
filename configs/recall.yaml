# An LSTM of this size cannot hold 16 pairs, and a memory of keys and values can.
task: recall
model:
  name: stack
  mixer: attention
  units: 64
training:
  steps: 800
  batch_size: 32
