"""Adaptive Computation Time (Graves 2016) round any Keras cell, and fixed repeats (Fojo et al. 2018).

The cell reads each input several times, with a flag that is 1 only the first time. Each update n gives a
halting probability h[n] = sigmoid(w . output[n] + b). With N the first update at which their sum
reaches 1 - epsilon, or else the cap:

    R = 1 - (h[1] + ... + h[N-1])        state = h[1] state[1] + ... + h[N-1] state[N-1] + R state[N]

The output is averaged in the same way. N + R is the step's ponder cost, whose gradient comes from R.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from seqyard.backend import Tensor, differentiable_while, scan


class Pondered(NamedTuple):
    output: Tensor  # [B, H], or for sequences [B, T, H]
    state: tuple[Tensor, ...]  # Each [B, size], after the last step
    updates: Tensor  # N, [B] or [B, T]
    remainder: Tensor  # R, [B] or [B, T]


class Pondering(keras.layers.Layer):
    """Runs `cell` over `[B, T, F]` with up to `max_updates` updates a step, and returns a `Pondered`.

    With `adaptive=False` there are always that many, and the last one's state and output are passed on.
    """

    def __init__(
        self, cell: Any, max_updates: int = 100, epsilon: float = 0.01, adaptive: bool = True, **options: Any
    ) -> None:
        super().__init__(**{"dtype": "float32", **options})
        self.cell = cell
        self.max_updates = max_updates
        self.epsilon = epsilon
        self.sizes = keras.tree.flatten(cell.state_size)
        self.width = getattr(cell, "output_size", self.sizes[0])
        # The bias makes the first steps of training short.
        self.halting = (
            keras.layers.Dense(1, "sigmoid", bias_initializer="ones", dtype=self.dtype_policy)
            if adaptive
            else None
        )

    def build(self, shape: Any) -> None:
        self.cell.build((None, shape[-1] + 1))
        if self.halting is not None:
            self.halting.build((None, self.width))

    def initial_state(self, batch_size: Tensor) -> tuple[Tensor, ...]:
        return tuple(ops.zeros((batch_size, size)) for size in self.sizes)

    def call(self, x: Tensor, state: Sequence[Tensor] = (), real: Tensor = None) -> Pondered:
        """Where `real` `[B, T]` is false there is one update, so that padding keeps no batch waiting."""
        batch = ops.shape(x)[0]
        real = ops.ones(ops.shape(x)[:2], "bool") if real is None else ops.cast(real, "bool")
        blank = ops.zeros((batch,))
        first = Pondered(
            ops.zeros((batch, self.width)), tuple(state) or self.initial_state(batch), blank, blank
        )
        by_step = ops.swapaxes(x, 0, 1), ops.transpose(real)
        found = scan(lambda before, now: self.step(now[0], before.state, now[1]), first, by_step)
        output, updates, remainder = (
            ops.swapaxes(p, 0, 1) for p in (found.output, found.updates, found.remainder)
        )
        return Pondered(output, tuple(part[-1] for part in found.state), updates, remainder)

    def step(self, x: Tensor, state: Sequence[Tensor], real: Tensor) -> Pondered:
        """One input `[B, F]`."""
        zero = ops.zeros_like(x[:, 0])

        def update(n: Tensor, going: Tensor, spent: Tensor, state: Any, sums: Pondered) -> Any:
            flag = zero[:, None] + ops.cast(ops.equal(n, 1), x.dtype)
            found = self.cell(ops.concatenate([x, flag], axis=-1), list(state))
            output, *parts = (ops.cast(part, x.dtype) for part in keras.tree.flatten(found))
            state = tuple(parts)
            halt = zero if self.halting is None else self.halting(output)[:, 0]
            goes_on = going & real & (spent + halt < 1 - self.epsilon) & (n < self.max_updates)
            remainder = ops.where(going & ~goes_on, 1 - spent, 0.0)
            share = ops.where(goes_on, halt, remainder)
            sums = Pondered(
                sums.output + share[:, None] * output,
                tuple(total + share[:, None] * part for total, part in zip(sums.state, state, strict=True)),
                sums.updates + ops.cast(going, x.dtype),
                sums.remainder + remainder,
            )
            return n + 1, goes_on, spent + share, state, sums

        nothing = Pondered(
            zero[:, None] * ops.zeros((self.width,)), tuple(map(ops.zeros_like, state)), zero, zero
        )
        start = ops.convert_to_tensor(1, "int32"), ops.ones_like(real), zero, tuple(state), nothing
        last = differentiable_while(lambda _, going, *__: ops.any(going), update, start, self.max_updates)
        return Pondered(*last[-1])
