"""The parts of a pre-norm Transformer (Vaswani et al. 2017; Xiong et al. 2020)."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import keras
import numpy as np
from keras import ops
from pydantic import PositiveInt, model_validator

from seqyard.backend import Tensor, free_shapes, fused, matmul
from seqyard.config.schema import Options, Rate
from seqyard.models.layers.core import Dropout, Linear, attention_weights
from seqyard.objectives.base import RULED_OUT

_ATTENTION = "com.microsoft.MultiHeadAttention"


class BlockSettings(Options):
    units: PositiveInt = 128
    heads: PositiveInt = 4
    feed_forward: PositiveInt = 512
    dropout: Rate = 0.1

    @model_validator(mode="after")
    def _heads_divide_units(self) -> Self:
        if self.units % (2 * self.heads):
            raise ValueError(f"units ({self.units}) should be a multiple of twice the heads ({self.heads})")
        return self


class Norm(keras.layers.Layer):
    """x / rms(x) * gain (Zhang and Sennrich 2019): fewer passes over x than a layer norm."""

    def __init__(self, epsilon: float = 1e-6, **options: Any) -> None:
        super().__init__(**{"dtype": "float32", **options})
        self.epsilon = epsilon

    def build(self, shape: Any) -> None:
        self.gain = self.add_weight(shape=(shape[-1],), initializer="ones", name="gain")

    def call(self, x: Tensor) -> Tensor:
        normed = x * ops.rsqrt(ops.mean(ops.square(x), axis=-1, keepdims=True) + self.epsilon) * self.gain
        return fused("SimplifiedLayerNormalization", [x, self.gain], [normed], epsilon=self.epsilon)[0]


class Heads(keras.layers.Layer):
    """Multi-head attention. Keys and values are made apart from its call, so that they can be cached."""

    def __init__(self, settings: BlockSettings) -> None:
        super().__init__(dtype="float32")
        self.heads, self.size = settings.heads, settings.units // settings.heads
        self.norm = Norm()
        self.query, self.key, self.value = (Linear(settings.units, use_bias=False) for _ in range(3))
        self.out = Linear(settings.units, use_bias=False, gain=0.5)
        self.dropout = Dropout(settings.dropout)

    def build(self, *_: Any) -> None:
        """Its layers are built as they are first used."""

    def queries(self, normed: Tensor) -> Tensor:
        return self._split(self.query(normed))

    def keys_and_values(self, normed: Tensor) -> tuple[Tensor, Tensor]:
        return self._split(self.key(normed)), self._split(self.value(normed))

    def call(
        self, queries: Tensor, keys: Tensor, values: Tensor, allowed: Tensor = None, training: bool = False
    ) -> Tensor:
        """`[B, heads, T or S, size]` and `allowed` `[B or 1, T or 1, S]` to `[B, T, units]`."""
        return self.dropout(self.out(self._mixed(queries, keys, values, allowed)), training=training)

    def read(self, normed: Tensor, keys: Tensor, values: Tensor, real: Tensor, training: bool) -> Tensor:
        """`call` for the queries of `normed` `[B, T, units]`, which all see the `real` `[B, S]` keys."""
        queries = self.query(normed)
        (mixed,) = fused(
            _ATTENTION,
            [queries, keys, values, None, ops.cast(real, "int32")],
            [self._mixed(self._split(queries), keys, values, real[:, None])],
            num_heads=self.heads,
            mask_filter_value=RULED_OUT,
        )
        return self.dropout(self.out(mixed), training=training)

    def step(self, normed: Tensor, cache: Sequence[Tensor], t: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        """`call` for step `t` `[B, 1, units]`, which sees itself and `cache`. Also gives the next cache."""
        queries, *new = given = self.query(normed), self.key(normed), self.value(normed)
        keys, values = cached(cache, [self._split(part) for part in new], t)
        allowed = None if free_shapes() else (ops.arange(ops.shape(keys)[2], dtype="int32") <= t)[None, None]
        results = self._mixed(self._split(queries), keys, values, allowed), keys, values
        mixed, *seen = fused(_ATTENTION, [*given, None, None, None, *cache], results, num_heads=self.heads)
        return self.out(mixed), tuple(seen)

    def attention(self, queries: Tensor, keys: Tensor, allowed: Tensor = None) -> Tensor:
        """`[B, heads, T, S]`."""
        scores = matmul(queries, keys, transposed=True) * self.size**-0.5
        return attention_weights(
            scores if allowed is None else scores + ops.where(allowed[:, None], 0.0, RULED_OUT)
        )

    def empty_cache(self, batch: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        return (ops.zeros((batch, self.heads, steps, self.size)),) * 2

    def _mixed(self, queries: Tensor, keys: Tensor, values: Tensor, allowed: Tensor) -> Tensor:
        batch, _, steps, _ = ops.shape(queries)
        mixed = matmul(self.attention(queries, keys, allowed), values)
        return ops.reshape(ops.swapaxes(mixed, 1, 2), (batch, steps, self.heads * self.size))

    def _split(self, x: Tensor) -> Tensor:
        batch, steps, _ = ops.shape(x)
        return ops.swapaxes(ops.reshape(x, (batch, steps, self.heads, self.size)), 1, 2)


class FeedForward(keras.layers.Layer):
    def __init__(self, settings: BlockSettings) -> None:
        super().__init__(dtype="float32")
        self.norm = Norm()
        self.up, self.down = Linear(settings.feed_forward), Linear(settings.units, use_bias=False, gain=0.5)
        self.dropout = Dropout(settings.dropout)

    def build(self, *_: Any) -> None:
        """Its layers are built as they are first used."""

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        return x + self.dropout(self.down(ops.relu(self.up(self.norm(x)))), training=training)


def first_cache(features: Mapping[str, Tensor], heads: int, size: int) -> tuple[Tensor, Tensor]:
    """The keys and values `[B, heads, slots, size]` before a decoder's first step.

    Where shapes are free it has no slot and grows. Otherwise it has one for each step that may be taken.
    """
    batch, steps, _ = ops.shape(features["asked"])
    # A constant 0 would fix the size for the whole of a loop.
    slots = 0 * ops.min(ops.cast(features["seq_length"], "int32")) if free_shapes() else steps
    return (ops.zeros((batch, heads, slots, size)),) * 2


def cached(cache: Sequence[Tensor], new: Sequence[Tensor], t: Tensor) -> tuple[Tensor, ...]:
    """`cache` with the keys and values of step `t`."""
    return tuple(
        ops.concatenate(both, axis=2) if free_shapes() else ops.slice_update(both[0], (0, 0, t, 0), both[1])
        for both in zip(cache, new, strict=True)
    )


def angles(positions: Tensor, width: int) -> Tensor:
    """`[T]` to `[T, width / 2]`: each position at a geometric series of frequencies."""
    return ops.cast(positions, "float32")[:, None] * 10_000.0 ** -np.linspace(
        0, 1, width // 2, False, dtype="float32"
    )
