# The large model of Zaremba, Sutskever and Vinyals 2014. Their perplexities: 82.2 and 78.4
# (validation and test). This recipe has not been run to its end.
task: ptb
params:
  num_steps: 35
model:
  name: rnn
  layers: 2
  units: 1500
  embedding: 1500
  input_dropout: 0.65
  dropout: 0.65
  init_scale: 0.04
optimizer:
  name: sgd
  learning_rate: 1.0
  clip_norm: 10
  weight_decay: 0
  warmup_fraction: 0
  schedule: by_epoch
  level_epochs: 14
  epoch_decay: 0.8695652174  # 1 / 1.15
training:
  epochs: 55
  batch_size: 20
  loss_per: sequence
  eval_every: 1327  # One epoch
  checkpoint_every: 1327
