"""One head of attention over a language model's last inputs, in the manner of Merity 2019.

    a[t] = softmax over s from t - context to t of (q(h[t]) . k(h[s], e[s]) / sqrt(size) + bias[t - s])
    y[t] = g(h[t]) * sum over s of a[t, s] e[s]

The values are the embeddings e themselves. So a model with tied embeddings can favour a recent word from the
first step of training.
"""

from typing import Any

import keras
from keras import ops

from seqyard.backend import Tensor, matmul
from seqyard.models.layers.core import Linear
from seqyard.objectives.base import RULED_OUT

_SIZE = 64  # Of a key
_BIAS_SCALE = 4.0  # It lets the bias learn faster than the rate of the other weights would.


class RecentInputs(keras.layers.Layer):
    """Its state is the last `context` keys and values. Before the first step, those are zeros."""

    def __init__(self, embedding: int, context: int) -> None:
        super().__init__(dtype="float32")
        self.embedding, self.context = embedding, context
        self.query, self.key, self.gate = (Linear(width, gain=0.5) for width in (_SIZE, _SIZE, embedding))
        self.bias = self.add_weight(shape=(context + 1,), initializer="zeros", name="bias")

    def build(self, *_: Any) -> None:
        """Its layers are built as they are first used."""

    def initial_state(self, batch_size: Tensor) -> tuple[Tensor, ...]:
        return tuple(ops.zeros((batch_size, self.context, width)) for width in (_SIZE, self.embedding))

    def call(self, hidden: Tensor, embedded: Tensor, state: tuple[Tensor, ...]) -> Any:
        """`[B, T, H]` and `[B, T, E]` to `[B, T, E]` and the next state."""
        new = self.key(ops.concatenate([hidden, embedded], axis=-1)), embedded
        keys, values = (ops.concatenate(both, axis=1) for both in zip(state, new, strict=True))  # [B, S, ...]
        slots = ops.arange(ops.shape(keys)[1], dtype="int32")
        distance = slots[self.context :, None] - slots  # [T, S]
        near = ops.clip(distance, 0, self.context)
        bias = ops.where(ops.equal(near, distance), _BIAS_SCALE * ops.take(self.bias, near), RULED_OUT)
        scores = matmul(self.query(hidden) * _SIZE**-0.5, keys, transposed=True) + bias
        read = matmul(ops.softmax(scores), values)
        return self.gate(hidden) * read, (keys[:, -self.context :], values[:, -self.context :])
