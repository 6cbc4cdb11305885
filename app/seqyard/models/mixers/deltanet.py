"""Gated DeltaNet (Yang et al. 2025, "Gated Delta Networks"): a memory that corrects what it holds for a key.

S_t = (I - beta_t k_t k_t^T) decay_t S_(t-1) + beta_t k_t v_t^T,    y_t = q_t^T S_t,    |k_t| = |q_t| = 1

With beta up to 2 the first factor has an eigenvalue down to -1, which parity needs (Grazzi et al. 2025).
`steps` above 1 makes that many corrections for each input, which is DeltaProduct (Siems et al. 2025).
"""

from typing import Any

import keras
import numpy as np
from keras import ops
from pydantic import NonNegativeInt, PositiveInt

from seqyard.backend import Tensor, scan
from seqyard.models.layers.core import Linear
from seqyard.models.layers.transformer import Norm
from seqyard.models.mixers.base import Mixer, register_mixer
from seqyard.models.mixers.chunks import decays, recur, transposed
from seqyard.models.mixers.parts import Decay, ShortConvolution, by_head, heads_of, joined

_CHUNK = 16  # Corrections. The inverse's work grows with the cube of this.


def step(
    state: Tensor, q: Tensor, k: Tensor, v: Tensor, beta: Tensor, log_decay: Tensor
) -> tuple[Tensor, Tensor]:
    """`state` is `[B, H, D, D]`, `q` `[B, H, 1, D]`, `k` and `v` `[B, H, 1, steps * D]`."""
    state = ops.exp(log_decay) * state
    for key, value, rate in zip(*(ops.split(x, beta.shape[-1], axis=-1) for x in (k, v, beta)), strict=True):
        state += transposed(key) @ (rate * (value - key @ state))
    return q @ state, state


def chunked(
    state: Tensor, q: Tensor, k: Tensor, v: Tensor, beta: Tensor, log_decay: Tensor
) -> tuple[Tensor, Tensor]:
    """A chunk's corrections u solve one triangular system (Yang et al. 2024). With S the state before it,

    u_i + beta_i sum_(j<i) between_ij (k_i . k_j) u_j = beta_i (v_i - from_start_i k_i^T S)
    """
    steps = beta.shape[-1]
    rows = (*ops.shape(q)[:3], ops.shape(q)[3] * steps)  # One for each correction
    log_decay = log_decay * np.eye(1, steps, dtype="float32")  # An input decays the state only once.
    k, v, beta, log_decay = (ops.reshape(x, (*rows, x.shape[-1] // steps)) for x in (k, v, beta, log_decay))
    between, from_start = decays(log_decay)
    solve = inverse(beta * between * (k @ transposed(k)), max(_CHUNK, steps)) * transposed(beta)

    def across(carry: Any, chunk: Any) -> tuple[Tensor, Tensor, Tensor]:
        before, (values, reading, writing, kept) = carry[0], chunk
        u = values - reading @ before
        return kept * before + transposed(writing) @ u, before, u

    reading, writing = (solve * transposed(from_start)) @ k, transposed(between[..., -1:, :]) * k
    chunks = solve @ v, reading, writing, from_start[..., -1:, :]
    after, before, u = scan(across, (state, state, ops.zeros_like(v[0])), chunks)
    between, from_start = (x[..., steps - 1 :: steps, :] for x in (between, from_start))
    return (q @ transposed(k) * between) @ u + from_start * (q @ before), after[-1]


def inverse(matrix: Tensor, most: int) -> Tensor:
    """The inverse of I + what `matrix` `[..., L, L]` has below its diagonal. L is at most `most`.

    Inverted blocks on the diagonal are joined in pairs, so each value on the way is part of the result. A
    series in the matrix's powers would be as short, but with repeated keys its terms swamp float32.
    """
    length, place = ops.shape(matrix)[-1], np.arange(matrix.shape[-1] or most)
    levels = np.tril(np.frexp(place[:, None] ^ place)[1])  # Two places first share a block of 2^level.
    level, fixed = ops.convert_to_tensor(levels, "int32")[:length, :length], ops.stop_gradient(matrix)
    result = ops.cast(level + transposed(level) == 0, "float32") - fixed * ops.cast(level == 1, "float32")
    for joining in range(2, levels.max() + 1):
        result -= result @ (fixed * ops.cast(level == joining, "float32")) @ result
    # This takes away zero, and gives the inverse's gradient in two products instead of two a level.
    return result - result @ ((matrix - fixed) * ops.cast(level > 0, "float32")) @ result


def _unit_length(x: Tensor) -> Tensor:
    return x * ops.rsqrt(ops.sum(ops.square(x), axis=-1, keepdims=True) + 1e-12)


@register_mixer("deltanet")
class DeltaNet(Mixer):
    def __init__(
        self,
        units: int,
        heads: PositiveInt | None = None,
        steps: PositiveInt = 1,
        negative_eigenvalues: bool = True,
        convolution: NonNegativeInt = 4,
    ) -> None:
        super().__init__(units)
        self.heads, self.size = heads_of(units, heads)
        self.steps, self.most_beta = steps, 2.0 if negative_eigenvalues else 1.0
        inner = self.heads * self.size
        self.project = Linear((1 + 2 * steps) * inner, use_bias=False)
        self.convolution = ShortConvolution((1 + 2 * steps) * inner, convolution)
        self.beta, self.decay = Linear(self.heads * steps), Decay(self.heads, 1e-4, 1e-2)
        if steps > 1 and negative_eigenvalues:
            # From beta near 2, the steps are reflections, and make rotations. From 1 they would erase.
            self.beta.bias_initializer = keras.initializers.Constant(4.0)
        self.gate, self.norm = Linear(inner, use_bias=False), Norm()
        self.out = Linear(units, use_bias=False, gain=0.5)

    def initial_state(self, batch_size: Tensor) -> Any:
        memory = ops.zeros((batch_size, self.heads, self.size, self.size))
        return memory, self.convolution.initial_state(batch_size)

    def call(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        mixed, recent = self.convolution(self.project(x), state[1])
        inner = self.heads * self.size
        q, k, v = ops.split(ops.silu(mixed), [inner, (1 + self.steps) * inner], axis=-1)
        k = joined(_unit_length(by_head(k, self.heads * self.steps)))
        q, k, v, beta = (by_head(part, self.heads) for part in (q, k, v, ops.sigmoid(self.beta(x))))
        inputs = _unit_length(q), k, v, self.most_beta * beta, self.decay(x)[1]
        y, memory = recur(step, chunked, state[0], inputs, max(_CHUNK // self.steps, 1))
        return self.out(joined(self.norm(y)) * ops.silu(self.gate(x))), (memory, recent)
