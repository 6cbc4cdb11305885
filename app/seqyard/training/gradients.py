"""The gradient of the loss on a batch, or on one part of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from seqyard.backend import Tensor, gradients_of, sparse_cross_entropy
from seqyard.config.schema import TrainingSettings
from seqyard.data.batch import Batch
from seqyard.models.base import Features, SequenceModel, State
from seqyard.objectives.checks import Checks
from seqyard.objectives.cross_entropy import checked_loss


class MicroBatch(NamedTuple):
    """Some rows of a batch. The losses of its parts add up to the loss of the whole."""

    features: Features
    labels: Tensor
    mask: Tensor
    state: State
    weights: Tensor  # [2], of the summed cross-entropy and of the model's own losses


class Found(NamedTuple):
    losses: Tensor  # [B, T, K] mask * cross-entropy
    checks: Checks
    state: State  # For a stream, after the last step


class Objective:
    def __init__(self, model: SequenceModel, training: TrainingSettings) -> None:
        self._model = model
        self._per_sequence = training.loss_per == "sequence"
        self._smoothing = training.label_smoothing

    def parts(
        self, batches: Sequence[Batch], states: Sequence[State], scale: float = 1.0
    ) -> list[MicroBatch]:
        """Each of `batches`, weighed against all of them together."""
        features = [batch.features() for batch in batches]
        asked = np.array([np.count_nonzero(own["asked"]) for own in features])
        shares = asked / (asked.sum() or 1)
        weight = sum(float(batch.mask.sum(dtype=np.float64)) for batch in batches)
        count = (
            sum(np.count_nonzero(b.mask.any(axis=(1, 2))) for b in batches) if self._per_sequence else weight
        )
        scale /= count or 1  # With nothing to score, an assertion is about to fail.
        return [
            MicroBatch(
                own, batch.labels, batch.mask, state, np.array([scale, scale * weight * share], np.float32)
            )
            for own, batch, state, share in zip(features, batches, states, shares, strict=True)
        ]

    def gradients(self, part: MicroBatch, all_labels: Tensor = None) -> tuple[list[Tensor], Found]:
        """`all_labels` are the whole batch's, where `part` is less than that."""
        model = self._model

        def loss() -> tuple[Tensor, Found]:
            if all_labels is None:
                logits, labels, state = model.for_loss(part.features, part.labels, part.state, training=True)
            else:
                logits, labels, state = model.for_part(part.features, part.labels, part.state, all_labels)
            losses, checks = checked_loss(sparse_cross_entropy, logits, labels, part.mask, self._smoothing)
            own = sum(ops.cast(term, "float32") for term in model.losses)  # With the layers' regularizers
            found = Found(losses, checks, state if model.shapes.kind == "stream" else ())
            return ops.sum(losses) * part.weights[0] + own * part.weights[1], found

        return gradients_of(loss, model)
