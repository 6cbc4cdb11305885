"""Rotary positions (Su et al. 2021): each pair of a vector's halves is turned by its position's angle."""

import numpy as np
from keras import ops

from seqyard.backend import Tensor
from seqyard.data.batch import Array


def frequencies(size: int, theta: float) -> Array:
    """`[size / 2]`, in radians a step."""
    return (theta ** -np.linspace(0, 1, size // 2, endpoint=False)).astype(np.float32)


def turned(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = ops.split(x, 2, axis=-1)
    return ops.concatenate([first * cos - second * sin, first * sin + second * cos], axis=-1)
