task: classify
data:
- train=data/train.jsonl
params:
  encoding: utf-8
  header: null
  separator: null
  quoting: null
  sheet: null
  vocab_size: 30000
  min_count: null
  valid_fraction: 0.2
  label_type: auto
  label_separator: null
  max_length: 512
  balance: false
  source: null
  target: null
model:
  name: classifier
  embedding: 4
  units: 4
  window: 3
  dropout: 0.4
  input_dropout: 0.3
  word_dropout: 0.15
optimizer:
  name: adamw
  learning_rate: 0.03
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
  steps: 80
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
