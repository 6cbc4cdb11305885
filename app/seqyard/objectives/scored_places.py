"""The cross-entropy for a model that computes logits only where a token is scored."""

from typing import NamedTuple

from keras import ops

from seqyard.backend import Tensor
from seqyard.objectives.base import Loss, Tensors
from seqyard.objectives.cross_entropy import CrossEntropy


class ScoredLogits(NamedTuple):
    logits: Tensor  # [N, C]
    places: Tensor  # [N], where each stands in the flattened mask. No scored place is missing.
    asked: Tensor  # Shaped as the mask

    def spread(self, values: Tensor) -> Tensor:
        """N values, each at its place in the mask's shape, with 0 at the others."""
        flat = ops.scatter(self.places[:, None], ops.reshape(values, (-1,)), (ops.size(self.asked),))
        return ops.reshape(flat, ops.shape(self.asked))


class ScoredCrossEntropy(CrossEntropy):
    def __call__(
        self, outputs: ScoredLogits, targets: Tensors, weights: Tensors, training: bool = False
    ) -> Loss:
        labels, mask = (
            {"labels": ops.take(ops.reshape(one["labels"], (-1,)), outputs.places)[:, None]}
            for one in (targets, weights)
        )
        loss = super().__call__(ops.expand_dims(outputs.logits, 1), labels, mask, training)
        return Loss(outputs.spread(loss.values), loss.checks)

    def decode(self, outputs: ScoredLogits) -> Tensor:
        return outputs.spread(ops.cast(ops.argmax(outputs.logits, axis=-1), "int32"))
