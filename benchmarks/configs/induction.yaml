model: {layers: 1, feed_forward: 0}
training: {eval_examples: 300}
learning_rates: [0.01, 0.03]
harder_examples: 600
tasks:
  induction: {params: {harder_length: 4096}}
models: [mingru, mamba2, deltanet]
