"""The LSTM (Hochreiter and Schmidhuber 1997), with a forget gate (Gers et al. 2000).

i, f, o = sigmoid(W x[t] + U h[t-1] + b)        g = tanh(W x[t] + U h[t-1] + b)
c[t] = f c[t-1] + i g                           h[t] = o tanh(c[t])
"""

from typing import Any

from keras import ops

from seqyard.backend import Tensor
from seqyard.models.layers.core import in_float32
from seqyard.models.layers.recurrent import LSTM
from seqyard.models.mixers.base import Mixer, register_mixer


@register_mixer("lstm")
class Lstm(Mixer):
    def __init__(self, units: int) -> None:
        super().__init__(units)
        self.lstm = LSTM(units, return_sequences=True, return_state=True)

    def initial_state(self, batch_size: Tensor) -> Any:
        return [ops.zeros((batch_size, self.units))] * 2  # h and c

    def call(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        outputs, *state = in_float32(self.lstm(x, initial_state=state))
        return outputs, state
