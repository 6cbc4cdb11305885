"""A few values of each gradient, for histograms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from seqyard.ops.backend import Tensor
from seqyard.tasks.batch import Array

_VALUES_EACH = 1024


class GradientSample:
    def __init__(self, weights: Sequence[Any]) -> None:
        rng, sizes = np.random.default_rng(0), (int(np.prod(weight.shape)) for weight in weights)
        self._places = [rng.choice(size, min(size, _VALUES_EACH), replace=False) for size in sizes]

    def take(self, gradients: Sequence[Tensor], wanted: Tensor) -> Tensor:
        """One vector. Unless it is `wanted` it is zeros, and costs next to nothing."""

        def values() -> Tensor:
            flat = (
                ops.reshape(ops.convert_to_tensor(gradient, sparse=False), (-1,)) for gradient in gradients
            )
            return ops.concatenate([ops.take(*both) for both in zip(flat, self._places, strict=True)])

        return ops.cond(wanted, values, lambda: ops.zeros((sum(map(len, self._places)),)))

    def by_weight(self, vector: Array) -> list[Array]:
        return np.split(vector, np.cumsum(list(map(len, self._places)))[:-1])
