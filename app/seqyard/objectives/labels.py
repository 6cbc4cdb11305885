"""Losses for labels of any shape, such as one for a whole sequence. Their predictions are the logits."""

from typing import Any

from keras import ops

from seqyard.backend import Tensor
from seqyard.data.batch import Array, Batch
from seqyard.objectives.base import Loss, Objective, Tensors
from seqyard.objectives.cross_entropy import CrossEntropy


class LabelEntropy(CrossEntropy):
    """The cross-entropy of class ids `[B, ...]`, from logits `[B, ..., C]`."""

    def __call__(self, outputs: Tensor, targets: Tensors, weights: Tensors, training: bool = False) -> Loss:
        mask = weights["labels"]
        rows = ops.shape(mask)[0]
        loss = super().__call__(
            ops.reshape(outputs, (rows, -1, outputs.shape[-1])),
            {"labels": ops.reshape(targets["labels"], (rows, -1))},
            {"labels": ops.reshape(mask, (rows, -1))},
            training,
        )
        return loss._replace(values=ops.reshape(loss.values, ops.shape(mask)))

    def decode(self, outputs: Tensor) -> Tensor:
        return outputs


class BinaryEntropy(Objective):
    """A yes or no for each label: `labels` of 0 and 1, and logits of the same shape."""

    averaging = "sigmoid"

    def losses(self, outputs: Tensor, targets: Tensors) -> Tensor:
        return ops.softplus(outputs * (1 - 2 * ops.cast(targets["labels"], "float32")))

    def invalid_labels(self, batch: Batch, model: Any) -> tuple[Array, str]:
        return (batch.mask > 0) & (batch.labels != 0) & (batch.labels != 1), "each label is 0 or 1"
