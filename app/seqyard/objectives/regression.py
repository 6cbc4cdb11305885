"""Losses for float targets."""

from collections.abc import Sequence

import numpy as np

from seqyard.data.batch import Array
from seqyard.errors import InputError
from seqyard.lazy import Tensor, ops
from seqyard.objectives.base import Objective, Tensors


class SquaredError(Objective):
    """Its best output is the mean."""

    def losses(self, outputs: Tensor, targets: Tensors) -> Tensor:
        return ops.square(outputs - targets["labels"])


class AbsoluteError(Objective):
    """Its best output is the median, so a few wild targets move it less."""

    def losses(self, outputs: Tensor, targets: Tensors) -> Tensor:
        return ops.abs(outputs - targets["labels"])


class QuantileLoss(Objective):
    """The pinball loss, max(q e, (q - 1) e) for the error e = y - output, as a mean over the quantiles q.

    The outputs have one more axis than the labels, with a value for each quantile.
    """

    def __init__(self, quantiles: Sequence[float] = (0.1, 0.5, 0.9)) -> None:
        if not quantiles or not all(0 < q < 1 for q in quantiles) or sorted(quantiles) != list(quantiles):
            raise InputError(f"the quantiles should rise, between 0 and 1; found {list(quantiles)}.")
        self.quantiles = np.array(quantiles, np.float32)
        self.width = len(quantiles)

    def losses(self, outputs: Tensor, targets: Tensors) -> Tensor:
        errors = targets["labels"][..., None] - outputs
        return ops.mean(ops.maximum(errors * self.quantiles, errors * (self.quantiles - 1)), axis=-1)

    def decode(self, outputs: Tensor) -> Tensor:
        """Sorted, as quantiles that were learnt apart may cross."""
        return ops.sort(outputs, axis=-1)

    def point(self, predictions: Array) -> Array:
        return predictions[..., np.abs(self.quantiles - 0.5).argmin()]
