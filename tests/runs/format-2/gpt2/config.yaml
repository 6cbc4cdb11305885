task: text
data:
- train=book.txt
pretrained: tiny-gpt2
pretrained_revision: null
pretrained_prefix: ''
params:
  encoding: utf-8
  normalization: auto
  vocab_size: null
  unit: subword
  num_steps: 32
  eval_rows: 4
  valid_fraction: 0.1
  pattern: '*'
  column: null
  table: null
  header: null
  separator: null
  quoting: null
  sheet: null
model:
  name: gpt2
  layers: 2
  units: 16
  heads: 2
  feed_forward: 24
  activation: gelu_new
  epsilon: 1.0e-05
  dropout: 0.1
  frozen_layers: 1
  train_embeddings: false
  positions: 32
optimizer:
  name: adamw
  learning_rate: 0.009375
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
  batch_size: 4
  batch_tokens: 2048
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
