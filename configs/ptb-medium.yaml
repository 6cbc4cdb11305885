# The medium model of Zaremba, Sutskever and Vinyals 2014. Their perplexities: 86.2 and 82.7
# (validation and test). This recipe has not been run to its end.
task: ptb
params:
  num_steps: 35
model:
  name: rnn
  layers: 2
  units: 650
  embedding: 650
  input_dropout: 0.5
  dropout: 0.5
  init_scale: 0.05
optimizer:
  name: sgd
  learning_rate: 1.0
  clip_norm: 5
  weight_decay: 0
  warmup_fraction: 0
  schedule: by_epoch
  level_epochs: 6
  epoch_decay: 0.8333333333  # 1 / 1.2
training:
  epochs: 39
  batch_size: 20
  loss_per: sequence
  eval_every: 1327  # One epoch
  checkpoint_every: 1327
