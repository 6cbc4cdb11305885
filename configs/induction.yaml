# Short examples get the training going. Label smoothing keeps it going once every answer is right,
# which closes the gates further, so that the token is kept for longer.
task: induction
params:
  min_length: 8
model:
  name: stack
  mixer: mingru
  units: 32
optimizer:
  learning_rate: 0.01
training:
  steps: 800
  batch_size: 16
  label_smoothing: 0.1
