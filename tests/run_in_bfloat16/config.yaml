task: parity
data: []
pretrained: null
pretrained_revision: null
pretrained_prefix: ''
params:
  min_length: 1
  max_length: 3
  harder_length: null
model:
  name: rnn
  cell: gru
  units: 64
  layers: 1
  dropout: 0.0
  embedding: 2
  input_dropout: 0.0
  init_scale: null
  bidirectional: null
optimizer:
  name: sgd
  learning_rate: 0.005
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
  batch_size: 4
  batch_tokens: 2048
  seed: 0
  label_smoothing: 0.0
  loss_per: token
  log_every: 50
  eval_every: 500
  eval_examples: 4
  checkpoint_every: 500
  best_metric: sequence_error
  best_is: lowest
  patience: 0
  refit: false
  init_from: null
  rehearse: true
  embeddings: {}
  callbacks: {}
  jit: false
  precision: bfloat16_products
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
