"""The gated recurrent unit (Cho et al. 2014), with the reset gate after the product, as cuDNN has it.

z, r = sigmoid(W x[t] + U h[t-1] + b)        n = tanh(W x[t] + b + r (U h[t-1] + c))
h[t] = z h[t-1] + (1 - z) n
"""

from keras import ops

from seqyard.backend import Tensor
from seqyard.models.layers.core import in_float32
from seqyard.models.layers.recurrent import GRU
from seqyard.models.mixers.base import Mixer, register_mixer


@register_mixer("gru")
class Gru(Mixer):
    def __init__(self, units: int) -> None:
        super().__init__(units)
        self.gru = GRU(units, return_sequences=True, return_state=True)

    def initial_state(self, batch_size: Tensor) -> Tensor:
        return ops.zeros((batch_size, self.units))

    def call(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        outputs, state = in_float32(self.gru(x, initial_state=[state]))
        return outputs, state
