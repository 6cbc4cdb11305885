"""The layers that several linear mixers share."""

import keras
import numpy as np
from keras import ops

from seqyard.backend import Tensor
from seqyard.errors import InputError
from seqyard.models.layers.core import Linear
from seqyard.models.mixers.base import Mixer


class ShortConvolution(Mixer):
    """y_t = sum_i w_i x_(t-i) over the last `width` steps, each channel by itself. A width of 0 leaves x.

    Its state is the inputs that the next step will still need.
    """

    def __init__(self, units: int, width: int) -> None:
        super().__init__(units)
        self.kept = max(width - 1, 0)
        if self.kept:
            initializer = keras.initializers.RandomUniform(-(width**-0.5), width**-0.5)
            self.kernel = self.add_weight(shape=(width, units), initializer=initializer, name="kernel")

    def initial_state(self, batch_size: Tensor) -> tuple[Tensor, ...]:
        return (ops.zeros((batch_size, self.kept, self.units)),) if self.kept else ()

    def call(self, x: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, tuple[Tensor, ...]]:
        if not self.kept:
            return x, state
        x = ops.concatenate([*state, x], axis=1)
        last = ops.reshape(x[:, -self.kept :], (-1, self.kept, self.units))  # So that a graph knows its size
        return ops.depthwise_conv(x, ops.expand_dims(self.kernel, -1)), (last,)


class Decay(keras.layers.Layer):
    """Each head's step size dt = softplus(w x + b), and the logarithm of its decay, -rate dt.

    At first the heads' step sizes are spread evenly in their logarithms, from `least` to `most`.
    """

    def __init__(self, heads: int, least: float, most: float) -> None:
        super().__init__(dtype="float32")
        self.project = Linear(heads, use_bias=False, gain=0.5)
        first = keras.initializers.Constant(np.log(np.expm1(np.geomspace(least, most, heads))))
        self.bias = self.add_weight(shape=(heads,), initializer=first, name="bias")
        self.log_rate = self.add_weight(shape=(heads,), initializer="zeros", name="log_rate")

    def build(self, *_: object) -> None:
        """Its layer is built as it is first used."""

    def call(self, x: Tensor) -> tuple[Tensor, Tensor]:
        size = ops.softplus(self.project(x) + self.bias)
        return size[..., None], (-ops.exp(self.log_rate) * size)[..., None]  # [B, T, H, 1] each


def heads_of(width: int, heads: int | None) -> tuple[int, int]:
    """How many heads, and how wide each is. By default there are two, or more once each can be 64 wide."""
    if heads and width % heads:
        raise InputError(f"heads should divide the mixer's width of {width}; found {heads}.")
    heads = heads or max(width // 64, min(width, 2))
    return heads, width // heads


def by_head(x: Tensor, heads: int) -> Tensor:
    """`[B, T, H * D]` to `[B, T, H, D]`."""
    return ops.reshape(x, (*ops.shape(x)[:2], heads, x.shape[-1] // heads))


def joined(x: Tensor) -> Tensor:
    """`[B, T, H, D]` to `[B, T, H * D]`."""
    return ops.reshape(x, (*ops.shape(x)[:2], x.shape[2] * x.shape[3]))
