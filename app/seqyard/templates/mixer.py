"""NAME: a recurrent cell whose gate reads only the input.

z = sigmoid(U x[t])        h[t] = (1 - z) h[t-1] + z tanh(W x[t])
"""

import keras

from seqyard import register_mixer


@register_mixer("NAME")
class Cell(keras.layers.Layer):
    def __init__(self, units, gate_bias=-1.0):  # Change a setting with --set model.NAME.gate_bias=0
        super().__init__()
        self.state_size = units
        self.gate = keras.layers.Dense(
            units, "sigmoid", bias_initializer=keras.initializers.Constant(gate_bias)
        )
        self.candidate = keras.layers.Dense(units, "tanh")

    def call(self, x, states):
        """One step: `x` is `[B, units]`. To read whole sequences at once, subclass `seqyard.Mixer`."""
        z = self.gate(x)
        h = (1 - z) * states[0] + z * self.candidate(x)
        return h, [h]
