"""Mamba-2 (Dao and Gu 2024, "Transformers are SSMs"): linear attention whose input sets its decay.

S_t = exp(-rate dt_t) S_(t-1) + k_t (dt_t v_t)^T,    y_t = q_t^T S_t + skip v_t

The paper calls k, q and v by the names B, C and x. All heads share k and q.
"""

from typing import Any

from keras import ops
from pydantic import NonNegativeInt, PositiveInt

from seqyard.backend import Tensor, scan
from seqyard.models.layers.core import Linear
from seqyard.models.layers.transformer import Norm
from seqyard.models.mixers.base import Mixer, register_mixer
from seqyard.models.mixers.chunks import decays, recur, transposed
from seqyard.models.mixers.parts import Decay, ShortConvolution, by_head, heads_of, joined


def step(state: Tensor, q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor) -> tuple[Tensor, Tensor]:
    """`state` is `[B, H, K, V]`, `q` and `k` `[B, 1, 1, K]`, `v` `[B, H, 1, V]`."""
    state = ops.exp(log_decay) * state + transposed(k) @ v
    return q @ state, state


def chunked(state: Tensor, q: Tensor, k: Tensor, v: Tensor, log_decay: Tensor) -> tuple[Tensor, Tensor]:
    """Within a chunk it is attention, with decays in place of the softmax."""
    between, from_start = decays(log_decay)

    def across(carry: Any, chunk: Any) -> tuple[Tensor, Tensor]:
        before, (queries, keys, values, kept) = carry[0], chunk
        return kept * before + transposed(keys) @ values, queries @ before

    chunks = q, k, transposed(between[..., -1:, :]) * v, from_start[..., -1:, :]
    state = ops.reshape(state, (*ops.shape(v)[1:3], *state.shape[2:]))  # A graph may not know its H.
    after, read = scan(across, (state, ops.zeros_like(v[0])), chunks)
    return (q @ transposed(k) * between) @ v + from_start * read, after[-1]


@register_mixer("mamba2")
class Mamba2(Mixer):
    def __init__(
        self,
        units: int,
        heads: PositiveInt | None = None,
        expand: PositiveInt = 2,
        state_size: PositiveInt | None = None,
        convolution: NonNegativeInt = 4,
    ) -> None:
        super().__init__(units)
        self.heads, self.size = heads_of(expand * units, heads)
        self.key_size, inner = state_size or min(units, 64), self.heads * self.size
        self.project = Linear(2 * self.key_size + inner, use_bias=False)
        self.convolution = ShortConvolution(2 * self.key_size + inner, convolution)
        self.decay = Decay(self.heads, 1e-3, 0.1)
        self.skip = self.add_weight(shape=(self.heads,), initializer="ones", name="skip")
        self.gate, self.norm = Linear(inner, use_bias=False), Norm()
        self.out = Linear(units, use_bias=False, gain=0.5)

    def initial_state(self, batch_size: Tensor) -> Any:
        memory = ops.zeros((batch_size, self.heads, self.key_size, self.size))
        return memory, self.convolution.initial_state(batch_size)

    def call(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        mixed, recent = self.convolution(self.project(x), state[1])
        q, k, v = ops.split(ops.silu(mixed), [self.key_size, 2 * self.key_size], axis=-1)
        size, log_decay = self.decay(x)
        inputs = by_head(q, 1), by_head(k, 1), size * by_head(v, self.heads), log_decay
        y, memory = recur(step, chunked, state[0], inputs)
        y = joined(y) + ops.repeat(self.skip, self.size) * v
        return self.out(self.norm(y * ops.silu(self.gate(x)))), (memory, recent)
