model: {feed_forward: 0}
training: {steps: 700, eval_examples: 500}
learning_rates: [0.004, 0.012]
harder_examples: 300
tasks: [recall]
models:
  attention:
  deltanet:
  one-layer deltanet: {mixer: deltanet, layers: 1}
  lstm:
