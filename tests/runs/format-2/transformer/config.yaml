task: pairs
data:
- train=words.tsv
params:
  encoding: utf-8
  normalization: auto
  vocab_size: 30
  source_unit: subword
  target_unit: subword
  source_delimiter: null
  target_delimiter: null
  min_count: null
  max_length: 256
  valid_fraction: 0.1
  length_ratio: 1.5
  length_slack: 6
  bleu_tokenizer: 13a
  source: null
  target: null
  header: null
  separator: null
model:
  name: transformer
  units: 16
  heads: 2
  feed_forward: 16
  dropout: 0.1
  encoder_layers: 1
  decoder_layers: 1
optimizer:
  name: adamw
  learning_rate: 0.004
  schedule: linear
  warmup_fraction: 0.05
  decay_fraction: 0.7
  level_epochs: 1
  epoch_decay: 0.5
  weight_decay: 0.3
  clip_norm: 1.0
  beta_1: 0.9
  beta_2: 0.99
  momentum: 0.0
  average_decay: 0.995
training:
  steps: 150
  epochs: null
  batch_size: 64
  batch_tokens: 2048
  seed: 0
  label_smoothing: 0.1
  loss_per: token
  log_every: 50
  eval_every: 150
  eval_examples: 2000
  checkpoint_every: 500
  best_metric: chrf
  best_is: highest
  patience: 4
  init_from: null
  embeddings: {}
  jit: false
decoding:
  beam: 4
  length_penalty: 1.0
  allow_unknown: false
