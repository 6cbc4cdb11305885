# Three passes over the corpus, at 907 windows each.
task: ptb
params:
  num_steps: 32
model:
  name: lstm_lm
  units: 256
  embedding: 256
  input_dropout: 0.15
  dropout: 0.2
  softmax_samples: 256
optimizer:
  learning_rate: 0.006
  warmup_fraction: 0.02
  decay_fraction: 0.7
  weight_decay: 0.1
training:
  steps: 2721
  batch_size: 32
  eval_every: 907
  checkpoint_every: 907
