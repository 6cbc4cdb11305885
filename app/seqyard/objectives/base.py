"""What Seqyard asks of a loss. Masking, the assertions and splitting over replicas come with it."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.lazy import Tensor, ops

Tensors = Mapping[str, Tensor]
Averaging = Literal["softmax", "sigmoid", "plain"]

# The logit of a class that may not be chosen. It is finite so that a row of them is not NaN.
RULED_OUT = -1e30


class Loss(NamedTuple):
    values: Tensor  # Shaped as the mask: each place's weight times its loss
    checks: Tensors  # As in `checks.py`


class Objective:
    """A subclass gives `losses`, and `decode` unless the model's outputs are its predictions.

    Attributes:
        width: how many outputs it needs for each float target, on a last axis. None is one, with no axis.
        averaging: what turns outputs into the probabilities that an ensemble averages, if anything does.
    """

    width: int | None = None
    averaging: Averaging = "plain"

    def losses(self, outputs: Tensor, targets: Tensors) -> Tensor:
        """The loss at each place, shaped as the mask, and never negative."""
        raise NotImplementedError

    def decode(self, outputs: Tensor) -> Tensor:
        """The predictions that metrics are given."""
        return outputs

    def point(self, predictions: Array) -> Array:
        """The one value for each float target that is its answer: of several outputs, the first."""
        return predictions[..., 0] if self.width else predictions

    def __call__(self, outputs: Tensor, targets: Tensors, weights: Tensors, training: bool = False) -> Loss:
        """Nothing at an unscored place, not even NaN, changes the loss or its gradient.

        The outputs and the labels begin with the mask's axes. An objective for which they do not, or which
        has checks of its own, overrides this and ends with `weighed`.
        """
        mask = weights["labels"]
        labels = scored_only(targets["labels"], mask)
        losses = self.losses(scored_only(ops.cast(outputs, "float32"), mask), {**targets, "labels": labels})
        return weighed(scored_only(losses, mask), mask)

    def weight(self, batch: Batch) -> float:
        """What the sum of the loss's values is divided by.

        It follows from the batch alone, so each replica knows its share before the step.
        """
        return float(batch.mask.sum(dtype=np.float64))

    def invalid_labels(self, batch: Batch, model: Any) -> tuple[Array, str]:
        """Which labels the model cannot be scored on, and a clause that says what is valid."""
        unscored = batch.mask.reshape(batch.mask.shape + (1,) * (batch.labels.ndim - batch.mask.ndim)) == 0
        return ~(np.isfinite(batch.labels) | unscored), "labels should be finite"


def weighed(losses: Tensor, mask: Tensor) -> Loss:
    """`losses` times `mask`, with the assertions that hold for every objective."""
    values = mask * losses
    total = ops.sum(values)
    return Loss(
        values,
        {
            "mask_non_negative": ops.all(mask >= 0),
            "mask_sum": ops.sum(mask) > 0,
            "loss_finite": ops.isfinite(total),
            "loss_non_negative": total >= 0,
        },
    )


def scored_only(values: Tensor, mask: Tensor) -> Tensor:
    """Zero where `mask` is. Selecting, unlike multiplying, keeps NaN out of the result and the gradient."""
    scored = (mask > 0)[(..., *[None] * (ops.ndim(values) - ops.ndim(mask)))]
    return ops.where(scored, values, ops.zeros_like(values))
