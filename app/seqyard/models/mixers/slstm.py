"""sLSTM (Beck et al. 2024, "xLSTM"): an LSTM with an exponential input gate, and a normaliser n.

c_t = sigmoid(f_t) c_(t-1) + exp(i_t) tanh(z_t),    n_t = sigmoid(f_t) n_(t-1) + exp(i_t),
h_t = sigmoid(o_t) c_t / n_t,    (i, f, z, o)_t = W x_t + R h_(t-1) + b,    R having one block a head

The gates read h, so it has no chunked form. It keeps c / n and log n, which cannot overflow as c and n do.
That takes the place of the paper's stabiliser, and gives the same h.
"""

from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops
from pydantic import PositiveInt

from seqyard.backend import Tensor, scan
from seqyard.models.layers.core import Linear
from seqyard.models.layers.transformer import Norm
from seqyard.models.mixers.base import Mixer, register_mixer
from seqyard.models.mixers.parts import by_head, heads_of, joined

_LOG_OF_ZERO = -1e9


def step(recurrent: Tensor, state: Any, read: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """`recurrent` is `[H, D, 4D]`, each part of `state` `[H, B, D]`, and `read` `[H, B, 4D]` is W x + b."""
    h, mean, log_n = state
    i, f, z, o = ops.split(read + h @ recurrent, 4, axis=-1)
    odds = log_n - ops.softplus(-f) - i  # The logarithm of the past's weight over this step's
    mean += ops.sigmoid(-odds) * (ops.tanh(z) - mean)
    return ops.sigmoid(o) * mean, mean, i + ops.softplus(odds)


@register_mixer("slstm")
class SLSTM(Mixer):
    def __init__(self, units: int, heads: PositiveInt | None = None) -> None:
        super().__init__(units)
        self.heads, self.size = heads_of(units, heads)
        self.project = Linear(4 * self.heads * self.size, use_bias=False)
        shape, spread = (self.heads, self.size, 4 * self.size), self.size**-0.5
        self.recurrent = self.add_weight(
            shape=shape, initializer=keras.initializers.RandomNormal(stddev=spread), name="recurrent"
        )
        bias = np.zeros((self.heads, 4, self.size))
        bias[:, 1] = np.linspace(-3, 5, self.size)  # Each head starts with short memories and long ones.
        self.bias = self.add_weight(
            shape=(bias.size,), initializer=keras.initializers.Constant(bias.ravel()), name="bias"
        )
        self.norm, self.out = Norm(), Linear(units, use_bias=False, gain=0.5)

    def initial_state(self, batch_size: Tensor) -> Any:
        zeros = ops.zeros((batch_size, self.heads, self.size))
        return zeros, zeros, zeros + _LOG_OF_ZERO

    def call(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        read = ops.transpose(by_head(self.project(x) + self.bias, self.heads), (1, 2, 0, 3))  # [T, H, B, 4D]
        advance = partial(step, ops.convert_to_tensor(self.recurrent))
        first = tuple(ops.swapaxes(part, 0, 1) for part in state)
        states = (
            [part[None] for part in advance(first, read[0])]
            if x.shape[1] == 1
            else scan(advance, first, read)
        )
        y = joined(self.norm(ops.transpose(states[0], (2, 0, 1, 3))))
        return self.out(y), tuple(ops.swapaxes(part[-1], 0, 1) for part in states)
