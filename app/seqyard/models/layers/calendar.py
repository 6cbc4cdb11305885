"""The point of a cycle, such as the week or the year, as a model can read it."""

import math
from collections.abc import Iterable

import numpy as np
from keras import ops

from seqyard.backend import Tensor


def waves(steps: Tensor, cycles: Iterable[tuple[float, int]]) -> Tensor:
    """`[B, T]` to sines and cosines `[B, T, F]`. Each cycle is its period and its most harmonics."""
    angles = []
    for period, most in cycles:
        harmonics = np.arange(1, min(period // 2, most) + 1, dtype=np.float32)
        point = ops.mod(ops.cast(steps, "float32"), period)
        angles.append(point[..., None] * (harmonics * 2 * math.pi / period))
    both = ops.concatenate(angles, axis=-1)
    return ops.concatenate([ops.sin(both), ops.cos(both)], axis=-1)
