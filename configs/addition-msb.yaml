# Addition in the layout of Graves 2016: the most significant digit first, so that neither the columns
# nor the carries line up. The model is a plain Transformer over the digits of one number and of the
# total that it wrote last.
task: addition
params:
  digit_order: msb
  end_marker: true
model:
  name: column_transformer
  column_width: 10
optimizer:
  learning_rate: 0.004
  beta_2: 0.98
  weight_decay: 0.05
training:
  steps: 5000
  batch_size: 64
  eval_every: 1000
