task: same
data: []
pretrained: null
pretrained_revision: null
pretrained_prefix: ''
params: {}
model:
  name: table
optimizer:
  name: nadam
  learning_rate: 0.1
  schedule: linear
  warmup_fraction: 0.05
  decay_fraction: 0.7
  level_epochs: 1
  epoch_decay: 0.5
  weight_decay: 0.0
  clip_norm: 1.0
  beta_1: 0.9
  beta_2: 0.999
  momentum: 0.0
  average_decay: 0.0
training:
  steps: 8
  epochs: null
  batch_size: 64
  batch_tokens: 2048
  seed: 0
  label_smoothing: 0.0
  loss_per: token
  log_every: 1
  eval_every: 2
  eval_examples: 8
  checkpoint_every: 3
  best_metric: loss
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
