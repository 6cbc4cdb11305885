# The small model of Zaremba, Sutskever and Vinyals 2014. Their perplexities: 120.7 and 114.5
# (validation and test).
task: ptb
params:
  num_steps: 20
model:
  name: rnn
  layers: 2
  units: 200
  embedding: 200
  input_dropout: 0
  dropout: 0
  init_scale: 0.1
optimizer:
  name: sgd
  learning_rate: 1.0
  clip_norm: 5
  weight_decay: 0
  warmup_fraction: 0
  schedule: by_epoch
  level_epochs: 4
  epoch_decay: 0.5
training:
  epochs: 13
  batch_size: 20
  loss_per: sequence
  eval_every: 2323  # One epoch
  checkpoint_every: 2323
