"""The LSTM (Hochreiter and Schmidhuber 1997), with a forget gate (Gers et al. 2000).

i, f, o = sigmoid(W x[t] + U h[t-1] + b)        g = tanh(W x[t] + U h[t-1] + b)
c[t] = f c[t-1] + i g                           h[t] = o tanh(c[t])

h is `expand` times as wide as x. Unless that is 1, a dense layer takes it back to the width of x.
"""

import math
from typing import Any

from keras import ops
from pydantic import PositiveFloat

from seqyard.backend import Tensor
from seqyard.models.layers.core import Linear, in_float32
from seqyard.models.layers.recurrent import LSTM
from seqyard.models.mixers.base import Mixer, register_mixer


@register_mixer("lstm")
class Lstm(Mixer):
    def __init__(self, units: int, expand: PositiveFloat = 1.0) -> None:
        super().__init__(units)
        self.lstm = LSTM(math.ceil(expand * units), return_sequences=True, return_state=True)
        self.out = None if expand == 1 else Linear(units, use_bias=False)

    def initial_state(self, batch_size: Tensor) -> Any:
        return [ops.zeros((batch_size, self.lstm.units))] * 2  # h and c

    def call(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        h, *state = in_float32(self.lstm(x, initial_state=state))
        return h if self.out is None else self.out(h), state
