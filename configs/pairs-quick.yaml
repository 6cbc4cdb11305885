# A first model for a few thousand short pairs, in less than half the default's time: a short run needs
# a higher rate and less dropout. seqyard train --config pairs-quick --data PATH
task: pairs
model:
  dropout: 0.2
optimizer:
  learning_rate: 0.008
training:
  steps: 1400
  eval_every: 700
