"""The parts that several models share.

Under mixed precision only `Linear` and the recurrent layers compute in 16 bits. They give float32, so
states, softmaxes and sums over layers never lose digits.
"""

from typing import Any

import keras
from keras import ops

from seqyard.backend import Tensor, affine, random_shorts, rows_of
from seqyard.data.shapes import Shapes


class Dropout(keras.layers.Dropout):
    """Draws 16 random bits a value, which halves its cost on a CPU. The rate is rounded down to suit."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **{"dtype": "float32", **options})

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        if not (training and self.rate) or self.noise_shape:
            return super().call(x, training=training)
        dropped = int(self.rate * 2**16)
        kept = random_shorts(ops.shape(x), self.seed_generator.next()) >= dropped - 2**15
        return x * (ops.cast(kept, x.dtype) * (2**16 / (2**16 - dropped)))


def attention_weights(scores: Tensor) -> Tensor:
    """The softmax over the last axis. Keras would warn of a source of one token as a likely mistake."""
    return ops.ones_like(scores) if scores.shape[-1] == 1 else ops.softmax(scores)


def in_float32(tensors: Any) -> Any:
    return keras.tree.map_structure(lambda tensor: ops.cast(tensor, "float32"), tensors)


class Linear(keras.layers.Dense):
    """A dense layer that is one matrix product whatever its input's rank, which is faster on a CPU."""

    def __init__(self, units: int, use_bias: bool = True, gain: float = 1.0) -> None:
        initializer = keras.initializers.VarianceScaling(gain**2, "fan_avg", "uniform")
        super().__init__(units, use_bias=use_bias, kernel_initializer=initializer)

    def call(self, x: Tensor) -> Tensor:
        return in_float32(affine(x, self.kernel, self.bias))


class Embedding(keras.layers.Embedding):
    """Reads only the rows that it needs, so that plain SGD can update only those."""

    def call(self, ids: Tensor) -> Tensor:
        return rows_of(self.embeddings, ops.cast(ids, "int32"))


def real_steps(x: Tensor, lengths: Tensor) -> Tensor:
    """`[B, T]`, true where `x` `[B, T, ...]` is not padding."""
    return ops.arange(ops.shape(x)[1], dtype="int32") < lengths[:, None]


def pooled(x: Tensor, real: Tensor) -> Tensor:
    """`[B, T, H]` to the maximum and the mean of its `real` steps, `[B, 2H]`. An empty row gives zeros."""
    real = real[..., None]
    count = ops.sum(ops.cast(real, x.dtype), axis=1)
    highest = ops.where(count > 0, ops.max(ops.where(real, x, -1e30), axis=1), 0.0)
    return ops.concatenate([highest, ops.sum(ops.where(real, x, 0.0), axis=1) / ops.maximum(count, 1)], -1)


def input_embedding(shapes: Shapes, width: int, use_bias: bool = True) -> Any:
    """A layer from either kind of input to `[B, T, width]`."""
    if shapes.tokens:
        return Embedding(shapes.tokens, width, keras.initializers.RandomNormal(stddev=0.5), dtype="float32")
    return keras.layers.Dense(width, use_bias=use_bias, dtype="float32")
