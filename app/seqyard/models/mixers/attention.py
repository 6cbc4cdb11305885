"""Causal attention, with rotary positions (Su et al. 2021) and grouped queries (Ainslie et al. 2023).

    y[t] = W (sum over s <= t of softmax_s(R(t) q[t] . R(s) k[s] / sqrt(size)) v[s])

R(t) turns each pair of a vector's halves by t times that pair's frequency. With a `context`, a step sees
itself and that many steps before it, and their keys and values are the state. With none, the state grows.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from keras import ops
from pydantic import PositiveFloat, PositiveInt

from seqyard.backend import Tensor, matmul, scan
from seqyard.errors import InputError
from seqyard.models.layers.core import Linear, attention_weights
from seqyard.models.layers.rotary import frequencies, turned
from seqyard.models.mixers.base import Mixer, register_mixer
from seqyard.objectives.base import RULED_OUT

_USUAL_SIZE = 32  # Of a head
_BLOCK = 128  # Steps


class Cache(NamedTuple):
    keys: Tensor  # [B, S, key_heads, size], not yet turned, since a slot's position changes with each call
    values: Tensor
    filled: Tensor  # [B, S], 0 for a slot from before the first step


@register_mixer("attention")
class Attention(Mixer):
    def __init__(
        self,
        units: int,
        heads: PositiveInt | None = None,
        key_heads: PositiveInt | None = None,
        context: PositiveInt | None = None,
        theta: PositiveFloat = 10_000.0,
    ) -> None:
        super().__init__(units)
        shared = key_heads or 1
        self.heads = heads or shared * max(1, round(units / _USUAL_SIZE / shared))
        self.key_heads, self.context = key_heads or self.heads, context
        if self.heads % self.key_heads:
            raise InputError(f"heads ({self.heads}) should be a multiple of key_heads ({self.key_heads}).")
        self.size = 2 * math.ceil(units / self.heads / 2)
        self.frequencies = frequencies(self.size, theta)
        self.query = Linear(self.heads * self.size, use_bias=False)
        self.key, self.value = (Linear(self.key_heads * self.size, use_bias=False) for _ in range(2))
        self.out = Linear(units, use_bias=False, gain=0.5)

    def initial_state(self, batch_size: Tensor) -> Cache:
        return self._blank(batch_size, self.context or 0)

    def empty_state(self, batch_size: Tensor) -> Cache:
        return self._blank(batch_size, 0)

    def call(self, x: Tensor, state: Cache, training: bool = False) -> tuple[Tensor, Cache]:
        batch, steps, _ = ops.shape(x)
        queries = ops.reshape(self.query(x), (batch, steps, self.heads, self.size))
        keys, values = (
            ops.reshape(project(x), (batch, steps, self.key_heads, self.size))
            for project in (self.key, self.value)
        )
        new = keys, values, ops.ones((batch, steps))
        seen = Cache(*(ops.concatenate(both, axis=1) for both in zip(state, new, strict=True)))
        first = ops.shape(state.filled)[1]
        if training or (isinstance(steps, int) and steps <= _BLOCK):
            mixed = self._attend(queries, seen, first)
        else:
            mixed = self._attend_in_blocks(queries, seen, first)
        return self.out(mixed), Cache(*(part[:, -self.context :] for part in seen)) if self.context else seen

    def _attend(self, queries: Tensor, seen: Cache, first: Tensor) -> Tensor:
        """`[B, T, heads, size]`, of which the first is at the slot `first`, to `[B, T, heads * size]`."""
        batch, steps = ops.shape(queries)[:2]
        slots = ops.arange(ops.shape(seen.filled)[1], dtype="int32")
        now = first + ops.arange(steps, dtype="int32")
        distance = now[:, None] - slots  # [T, S]
        is_near = (distance >= 0) & (distance <= self.context) if self.context else distance >= 0
        allowed = is_near & (seen.filled[:, None, None] > 0)  # [B, 1, T, S]

        queries, keys, values = self._turned(queries, now), self._turned(seen.keys, slots), seen.values
        if self.key_heads < self.heads:
            groups = np.arange(self.heads, dtype=np.int32) // (self.heads // self.key_heads)
            keys, values = (ops.take(part, groups, axis=2) for part in (keys, values))
        scores = matmul(ops.swapaxes(queries * self.size**-0.5, 1, 2), ops.transpose(keys, (0, 2, 3, 1)))
        weights = attention_weights(scores + ops.where(allowed, 0.0, RULED_OUT))  # [B, heads, T, S]
        mixed = ops.swapaxes(matmul(weights, ops.swapaxes(values, 1, 2)), 1, 2)
        return ops.reshape(mixed, (batch, steps, self.heads * self.size))

    def _attend_in_blocks(self, queries: Tensor, seen: Cache, first: Tensor) -> Tensor:
        """The same values a block of steps at a time, so that memory grows only as the length does."""
        batch, steps = ops.shape(queries)[:2]
        least: Any = min if isinstance(first + steps, int) else ops.minimum
        size, width = least(steps, _BLOCK), self.heads * self.size

        def block(_: Tensor, start: Tensor) -> Tensor:
            own = ops.take(queries, ops.minimum(start + ops.arange(size, dtype="int32"), steps - 1), axis=1)
            if not self.context:
                return self._attend(own, seen, first + start)
            reach = least(self.context, first + (steps - 1) // _BLOCK * _BLOCK)
            slots = first + start - reach + ops.arange(reach + size, dtype="int32")
            near = Cache(*(ops.take(part, ops.clip(slots, 0, first + steps - 1), axis=1) for part in seen))
            return self._attend(own, near._replace(filled=ops.where(slots < 0, 0.0, near.filled)), reach)

        blocks = scan(block, ops.zeros((batch, size, width)), ops.arange(0, steps, _BLOCK, dtype="int32"))
        return ops.reshape(ops.swapaxes(blocks, 0, 1), (batch, -1, width))[:, :steps]

    def _turned(self, x: Tensor, positions: Tensor) -> Tensor:
        turns = ops.cast(positions, "float32")[:, None, None] * self.frequencies  # [T, 1, size / 2]
        return turned(x, ops.cos(turns), ops.sin(turns))

    def _blank(self, batch_size: Tensor, slots: int) -> Cache:
        zeros = ops.zeros((batch_size, slots, self.key_heads, self.size))
        return Cache(zeros, zeros, ops.zeros((batch_size, slots)))
