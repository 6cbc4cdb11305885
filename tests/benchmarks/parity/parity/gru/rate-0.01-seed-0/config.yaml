task: parity
data: []
pretrained: null
pretrained_revision: null
pretrained_prefix: ''
params:
  min_length: 1
  max_length: 3
  harder_length: 6
model:
  name: stack
  mixer: gru
  units: 6
  layers: 1
  feed_forward: 0
  dropout: 0.0
  input_dropout: 0.0
  word_dropout: 0.0
  bidirectional: null
  gru:
    defined_by: built-in
optimizer:
  name: adamw
  learning_rate: 0.01
  schedule: linear
  warmup_fraction: 0.05
  decay_fraction: 0.7
  level_epochs: 1
  epoch_decay: 0.5
  weight_decay: 0.0
  clip_norm: 1.0
  beta_1: 0.9
  beta_2: 0.99
  momentum: 0.0
  average_decay: 0.0
training:
  steps: 2
  epochs: null
  batch_size: 8
  batch_tokens: 2048
  seed: 0
  label_smoothing: 0.0
  loss_per: token
  log_every: 50
  eval_every: 500
  eval_examples: 100
  checkpoint_every: 500
  best_metric: sequence_error
  best_is: lowest
  patience: 0
  refit: false
  init_from: null
  embeddings: {}
  callbacks: {}
  jit: false
  precision: float32
  tf32: false
  deterministic: false
  accumulate: 1
  devices: null
decoding:
  beam: 4
  length_penalty: 1.0
  allow_unknown: false
board:
  show: nothing
  pictures_every: 500
  profile: 0
