# The lowest perplexity that we have found within an hour on two cores: one tied LSTM layer and one head of
# attention, with the dropouts of Merity et al. 2018 at the lower rates that suit a short run.
task: ptb
model:
  name: lstm_lm
  units: 384
  embedding: 320
  context: 192
  locked_dropout: true
  input_dropout: 0.33
  dropout: 0.33
  weight_dropout: 0.2
  word_dropout: 0.05
  softmax_samples: 384
optimizer:
  learning_rate: 0.005
  decay_fraction: 0.8
  weight_decay: 0.1
  average_decay: 0.998
training:
  epochs: 16
  batch_size: 32
  eval_every: 3628  # Four epochs
  checkpoint_every: 907
