# Adaptive Computation Time with the layout, cell, cap and batch of Graves 2016. The paper trains for
# millions of updates at a rate of 0.0001; only the start of this shorter recipe has been run.
# Set model.repeats for a fixed number of updates a step: 1 is a plain LSTM.
task: addition
params:
  digit_order: msb
  end_marker: true
model:
  name: act
  units: 512
  max_updates: 20
  time_penalty: 0.001
optimizer:
  learning_rate: 0.002
  weight_decay: 0
training:
  steps: 200000
  batch_size: 32
  eval_every: 2000
