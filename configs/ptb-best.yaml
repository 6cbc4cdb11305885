# The lowest perplexity that half an hour on two cores buys: one tied LSTM layer, with the dropouts of
# Merity et al. 2018 at the lower rates that suit a short run.
task: ptb
model:
  name: lstm_lm
  units: 448
  embedding: 384
  locked_dropout: true
  input_dropout: 0.35
  dropout: 0.35
  weight_dropout: 0.2
  word_dropout: 0.05
  softmax_samples: 384
optimizer:
  learning_rate: 0.005
  decay_fraction: 0.8
  weight_decay: 0.1
  average_decay: 0.998
training:
  epochs: 18
  batch_size: 32
  eval_every: 2721  # Three epochs
  checkpoint_every: 907
