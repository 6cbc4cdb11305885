task: classify
data:
- train=/tmp/sensors3/rocket/data/train.jsonl
pretrained: null
pretrained_revision: null
pretrained_prefix: ''
params:
  encoding: utf-8
  header: null
  separator: null
  quoting: null
  sheet: null
  label_type: auto
  label_separator: null
  case_sensitive_labels: false
  decimal: null
  valid_fraction: 0.2
  balance: false
  shape: null
  target: null
  id: null
  time: null
  channels: null
  channel: null
  steps_first: null
model:
  name: rocket
  dilations: 2
  kernels: 16
  thresholds: 2
optimizer:
  name: adamw
  learning_rate: 0.004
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
  steps: 1
  epochs: null
  batch_size: 32
  batch_tokens: 4096
  seed: 0
  label_smoothing: 0.1
  loss_per: token
  log_every: 50
  eval_every: 100
  eval_examples: 2000
  checkpoint_every: 500
  best_metric: accuracy
  best_is: highest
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
  min_probability: null
board:
  show: nothing
  pictures_every: 500
  profile: 0
