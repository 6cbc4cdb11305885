# The running product in S3, by one layer, tested up to four times the trained length (Siems et al. 2025)
model: {layers: 1, units: 32}
training: {batch_size: 32, eval_examples: 500}
learning_rates: [0.005]
harder_examples: 500
tasks:
  s3: {task: permutations, params: {group: S3, max_length: 16}}
models:
  deltaproduct: {mixer: deltanet, deltanet: {steps: 2, heads: 4, convolution: 0}}
  deltanet: {deltanet: {heads: 4, convolution: 0}}
