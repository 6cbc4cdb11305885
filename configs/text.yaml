# A small LSTM that trains in a few minutes on a CPU. The number of steps follows the size of the text.
task: text
model:
  name: lstm_lm
  units: 256
  embedding: 96
  input_dropout: 0.05
  dropout: 0.1
  init_scale: 0.2
optimizer:
  learning_rate: 0.008
  warmup_fraction: 0.02
  weight_decay: 0.1
training:
  patience: 4
