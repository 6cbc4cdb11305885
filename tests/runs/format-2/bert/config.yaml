task: tag
data:
- train=data/train.jsonl
pretrained: tiny-bert
pretrained_revision: null
pretrained_prefix: ''
params:
  encoding: utf-8
  header: null
  separator: null
  quoting: null
  sheet: null
  vocab_size: 30000
  min_count: null
  valid_fraction: 0.2
  scheme: auto
  tag_names: null
  source: null
  target: null
  sentence: null
model:
  name: bert
  layers: 2
  units: 16
  heads: 2
  feed_forward: 24
  activation: gelu
  epsilon: 1.0e-12
  dropout: 0.1
  frozen_layers: 1
  train_embeddings: false
  positions: 48
  segments: 2
optimizer:
  name: adamw
  learning_rate: 0.00375
  schedule: linear
  warmup_fraction: 0.06
  decay_fraction: 0.94
  level_epochs: 1
  epoch_decay: 0.5
  weight_decay: 0.0
  clip_norm: 1.0
  beta_1: 0.9
  beta_2: 0.999
  momentum: 0.0
  average_decay: 0.0
training:
  steps: 60
  epochs: null
  batch_size: 32
  batch_tokens: 1024
  seed: 0
  label_smoothing: 0.0
  loss_per: token
  log_every: 50
  eval_every: 100
  eval_examples: 2000
  checkpoint_every: 500
  best_metric: loss
  best_is: lowest
  patience: 4
  init_from: null
  embeddings: {}
  jit: false
  precision: float32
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
