# The least significant digit comes first, so a carry runs the same way as the model's RNN.
# The few units and strong weight decay keep its state from drifting on numbers far longer than
# those it was trained on.
task: addition
params:
  digit_order: lsb
  end_marker: true
model:
  name: columns
  column_width: 10
  units: 32
optimizer:
  learning_rate: 0.02
  weight_decay: 0.2
training:
  steps: 2000
  batch_size: 64
