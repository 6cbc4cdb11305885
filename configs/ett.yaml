# The usual protocol for any ETT file (Zhou et al. 2021): 12, 4 and 4 months of 30 days, and all seven columns.
# That is 8,640, 2,880 and 2,880 rows of an hourly file. seqyard train --config ett --data ETTh1.csv
task: forecast
params:
  split: [360d, 120d, 120d]
  horizon: 96
model:
  name: forecaster
optimizer:
  learning_rate: 0.003
training:
  batch_size: 32
  eval_every: 100
  refit: false  # The protocol trains on the first 12 months alone.
