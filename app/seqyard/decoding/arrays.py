"""The operations of a beam search, on tensors and on NumPy's arrays.

A search's own operations are tiny and many, and each costs less in NumPy than in an ONNX graph.
"""

from typing import Any

import numpy as np

from seqyard.data.batch import Array
from seqyard.lazy import Tensor, backend, ops


class _Tensors:
    def __getattr__(self, name: str) -> Any:
        return getattr(ops, name)

    def may_hold(self, condition: Tensor) -> bool:
        """False where it is sure that `condition` holds nowhere, so that work can be skipped."""
        return True

    def up_to(self, count: Tensor) -> Tensor:
        return ops.arange(count, dtype="int32")

    def picked(self, values: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        shape = ops.shape(values)
        return backend.gather(ops.reshape(values, (-1, *shape[2:])), rows * shape[1] + columns)


class _Arrays:
    def __init__(self) -> None:
        self.concatenate, self.equal, self.full, self.maximum = np.concatenate, np.equal, np.full, np.maximum
        self.reshape, self.shape, self.where = np.ndarray.reshape, np.shape, np.where
        self.cast, self.may_hold, self.up_to = np.asarray, np.count_nonzero, np.arange

    def picked(self, values: Array, rows: Array, columns: Array) -> Any:
        return values[rows, columns]

    def top_k(self, values: Array, count: int) -> tuple[Array, Array]:
        """Along the second axis. Of equal values the earlier comes first, as with tensors."""
        places = (-values).argsort(kind="stable")[:, :count]
        return values[np.arange(len(values))[:, None], places], places


Tensors, Arrays = _Tensors(), _Arrays()
