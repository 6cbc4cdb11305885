# Parity, trained to length 40 and tested from 41 to 256, as in Grazzi et al. 2025
model: {layers: 1}
training: {batch_size: 32, eval_examples: 500}
learning_rates: [0.01, 0.03]
harder_examples: 500
tasks:
  parity: {params: {max_length: 40, harder_length: 256}}
models:
  lstm:
  slstm:
  deltanet:
  deltanet-positive: {mixer: deltanet, deltanet: {negative_eigenvalues: false}}
  mamba2:
  attention:
