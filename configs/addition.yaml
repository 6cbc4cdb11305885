# The least significant digit comes first, so a carry runs the same way as the model's RNN.
# Dropping recurrent weights makes it hold a carry firmly, so that its state does not drift on numbers far
# longer than those it was trained on.
task: addition
params:
  digit_order: lsb
  end_marker: true
model:
  name: columns
  column_width: 10
  units: 32
  weight_dropout: 0.3
optimizer:
  learning_rate: 0.02
  weight_decay: 0.01
training:
  steps: 2000
  batch_size: 64
