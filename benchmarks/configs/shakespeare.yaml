# Shakespeare's characters: the default of `text` against a stack of as many weights.
# A step of each takes about the same processor time, so they take the same steps.
task: text
learning_rates: [0.008]
models:
  default: {name: lstm_lm}
  wide-lstm:
    mixer: lstm
    layers: 1
    lstm: {expand: 2.5}
    dropout: 0.05
    optimizer: {name: muon, weight_decay: 0.2}
    learning_rates: [0.0045, 0.008]
