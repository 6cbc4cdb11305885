task: addition
data: []
params:
  min_difficulty: 1
  max_difficulty: 5
  min_digits: 1
  num_digits: 5
  digit_order: lsb
  end_marker: true
  num_classes: null
model:
  name: column_transformer
  units: 16
  heads: 2
  feed_forward: 16
  dropout: 0.0
  layers: 1
  column_width: 10
optimizer:
  name: adamw
  learning_rate: 0.02
  schedule: linear
  warmup_fraction: 0.05
  decay_fraction: 0.7
  level_epochs: 1
  epoch_decay: 0.5
  weight_decay: 0.2
  clip_norm: 1.0
  beta_1: 0.9
  beta_2: 0.99
  momentum: 0.0
  average_decay: 0.0
training:
  steps: 60
  epochs: null
  batch_size: 64
  batch_tokens: 2048
  seed: 0
  label_smoothing: 0.0
  loss_per: token
  log_every: 50
  eval_every: 60
  eval_examples: 100
  checkpoint_every: 500
  best_metric: sequence_error
  best_is: lowest
  patience: 0
  init_from: null
  embeddings: {}
  jit: false
decoding:
  beam: 4
  length_penalty: 1.0
  allow_unknown: false
