"""The gated recurrent unit (Cho et al. 2014), with the reset gate after the product, as cuDNN has it.

z, r = sigmoid(W x[t] + U h[t-1] + b)        n = tanh(W x[t] + b + r (U h[t-1] + c))
h[t] = z h[t-1] + (1 - z) n

h is `expand` times as wide as x. Unless that is 1, a dense layer takes it back to the width of x.
"""

import math

from keras import ops
from pydantic import PositiveFloat

from seqyard.backend import Tensor
from seqyard.models.layers.core import Linear, in_float32
from seqyard.models.layers.recurrent import GRU
from seqyard.models.mixers.base import Mixer, register_mixer


@register_mixer("gru")
class Gru(Mixer):
    def __init__(self, units: int, expand: PositiveFloat = 1.0) -> None:
        super().__init__(units)
        self.gru = GRU(math.ceil(expand * units), return_sequences=True, return_state=True)
        self.out = None if expand == 1 else Linear(units, use_bias=False)

    def initial_state(self, batch_size: Tensor) -> Tensor:
        return ops.zeros((batch_size, self.gru.units))

    def call(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        h, state = in_float32(self.gru(x, initial_state=[state]))
        return h if self.out is None else self.out(h), state
