tasks: [parity]
models: [gru]
params: {max_length: 3, harder_length: 6}
model: {layers: 1, feed_forward: 0}
training: {eval_examples: 100, batch_size: 8}
board: {show: nothing}
learning_rates: [0.01]
harder_examples: 100
