task: forecast
data:
- train=data/train.jsonl
pretrained: null
pretrained_revision: null
pretrained_prefix: ''
params:
  encoding: utf-8
  header: null
  separator: null
  quoting: null
  sheet: null
  time: null
  target: null
  id: null
  covariates: fair
  past_covariates: visits
  static_covariates: region
  absent: null
  quantiles:
  - 0.025
  - 0.1
  - 0.9
  horizon: 7
  context: 56
  season: 7
  split:
  - 0.7
  - 0.15
  - 0.15
  leave_out: 0
  version: 3
  day_first: null
  decimal: null
model:
  name: hybrid
  units: 8
  dropout: 0.2
  flexibility: 0.042
optimizer:
  name: adamw
  learning_rate: 0.015
  schedule: linear
  warmup_fraction: 0.05
  decay_fraction: 0.7
  level_epochs: 1
  epoch_decay: 0.5
  weight_decay: 0.1
  clip_norm: 1.0
  beta_1: 0.9
  beta_2: 0.99
  momentum: 0.0
  average_decay: 0.0
training:
  steps: 200
  epochs: null
  batch_size: 32
  batch_tokens: 512
  seed: 0
  label_smoothing: 0.0
  loss_per: token
  log_every: 50
  eval_every: 250
  eval_examples: 2000
  checkpoint_every: 500
  best_metric: loss
  best_is: lowest
  patience: 4
  refit: true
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
