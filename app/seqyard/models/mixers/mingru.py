"""minGRU (Feng et al. 2024, "Were RNNs All We Needed?"): a GRU whose gate does not read its state.

h_t = (1 - z_t) h_(t-1) + z_t c_t,    z_t = sigmoid(W x_t + b),    c_t = U x_t
"""

from typing import Any

from keras import ops
from pydantic import NonNegativeInt

from seqyard.backend import Tensor, scan
from seqyard.models.layers.core import Linear
from seqyard.models.mixers.base import Mixer, register_mixer
from seqyard.models.mixers.chunks import recur
from seqyard.models.mixers.parts import ShortConvolution


def step(state: Tensor, gate: Tensor, candidate: Tensor) -> tuple[Tensor, Tensor]:
    """`state` is `[B, D]`, and the others `[B, 1, D]`."""
    outputs = (1 - gate) * state[:, None] + gate * candidate
    return outputs, outputs[:, 0]


def chunked(state: Tensor, gate: Tensor, candidate: Tensor) -> tuple[Tensor, Tensor]:
    """Any span of steps is a map h -> kept h + added. One scan runs within all chunks, and one across."""

    def then(earlier: Any, later: Any) -> tuple[Tensor, Tensor]:
        return later[0] * earlier[0], later[0] * earlier[1] + later[1]

    maps = tuple(ops.moveaxis(x, 2, 0) for x in (1 - gate, gate * candidate))  # [L, N, B, D] each
    kept, added = scan(then, (ops.ones_like(maps[0][0]), ops.zeros_like(maps[1][0])), maps)
    after = scan(lambda h, chunk: chunk[0] * h + chunk[1], state, (kept[-1], added[-1]))  # [N, B, D]
    before = ops.concatenate([state[None], after[:-1]])
    return ops.moveaxis(kept * before + added, 0, 2), after[-1]


@register_mixer("mingru")
class MinGRU(Mixer):
    def __init__(self, units: int, convolution: NonNegativeInt = 4) -> None:
        super().__init__(units)
        self.convolution = ShortConvolution(units, convolution)
        self.gate, self.candidate = Linear(units), Linear(units, use_bias=False)
        self.out = Linear(units, use_bias=False, gain=0.5)

    def initial_state(self, batch_size: Tensor) -> Any:
        return ops.zeros((batch_size, self.units)), self.convolution.initial_state(batch_size)

    def call(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        x, recent = self.convolution(x, state[1])
        y, memory = recur(step, chunked, state[0], (ops.sigmoid(self.gate(x)), self.candidate(x)))
        return self.out(y), (memory, recent)
