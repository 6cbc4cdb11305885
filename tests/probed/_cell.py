import keras
from keras import ops


class LeakyCell(keras.layers.Layer):
    def __init__(self, units):
        super().__init__()
        self.state_size = units
        self.mix = keras.layers.Dense(units)

    def build(self, shape):
        self.mix.build((None, shape[-1] + self.state_size))

    def call(self, x, states):
        h = 0.5 * states[0] + ops.tanh(self.mix(ops.concatenate([x, states[0]], axis=-1)))
        return h, [h]
