"""The gradient of the loss on a batch, or on one micro-batch of it."""

from collections.abc import Sequence
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np
from keras import ops

from seqyard.backend import Tensor, bfloat16_products, gradients_of, losses_by_layer
from seqyard.config.schema import TrainingSettings
from seqyard.data.batch import Batch
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.names import attribute_paths
from seqyard.models.protocols import ReadsWholeBatch
from seqyard.objectives.base import Objective, Tensors
from seqyard.objectives.checks import Checks


class MicroBatch(NamedTuple):
    """Some rows of a batch, or all. The losses of a batch's micro-batches add up to the loss of the whole."""

    features: Features
    targets: Tensors
    weights: Tensors
    state: State
    scales: Tensor  # [3]: of the objective's sum, of the model's own losses, and its share of the batch


class Forward(NamedTuple):
    """What the forward pass gives, beside the gradient."""

    losses: Tensor  # Weighted, and shaped as the mask
    checks: Checks
    state: State  # After the last step, where it is carried on
    added: Tensors  # The model's own losses, by where they come from


class Gradients:
    def __init__(self, model: SequenceModel, objective: Objective, training: TrainingSettings) -> None:
        self._model = model
        self._objective = objective
        self._paths = attribute_paths(model)
        self._per_sequence = training.loss_per == "sequence"
        self._in_bfloat16 = training.precision in ("bfloat16_products", "mixed_bfloat16")

    def micro_batches(
        self, batches: Sequence[Batch], states: Sequence[State], scale: float = 1.0
    ) -> list[MicroBatch]:
        """Each of `batches`, weighed against all of them together."""
        asked = np.array([np.count_nonzero(batch.asked) for batch in batches])
        shares = asked / (asked.sum() or 1)
        weight = sum(map(self._objective.weight, batches))
        count = sum(int(batch.scored_rows().sum()) for batch in batches) if self._per_sequence else weight
        scale /= count or 1  # With nothing to score, an assertion is about to fail.
        return [
            MicroBatch(
                b.features(),
                b.y,
                b.weights,
                state,
                np.array([scale, scale * weight * share, share], np.float32),
            )
            for b, state, share in zip(batches, states, shares, strict=True)
        ]

    def __call__(self, batch: MicroBatch, all_labels: Tensor = None) -> tuple[list[Tensor], Forward]:
        """`all_labels` are the whole batch's, where this is only some of its rows."""
        model, features, given = self._model, batch.features, batch.targets["labels"]

        def total() -> tuple[Tensor, Forward]:
            if all_labels is not None and isinstance(model, ReadsWholeBatch):
                outputs, labels, state = model.for_part(features, given, batch.state, all_labels)
            else:
                outputs, labels, state = model.for_loss(features, given, batch.state, training=True)
            loss = self._objective(outputs, {**batch.targets, "labels": labels}, batch.weights, training=True)
            terms = [ops.sum(ops.cast(term, "float32")) for term in model.losses]
            own = sum(terms)
            added = {name: term * batch.scales[2] for name, term in self._named(terms).items()}
            forward = Forward(loss.values, loss.checks, state if model.shapes.carries_state else (), added)
            return ops.sum(loss.values) * batch.scales[0] + own * batch.scales[1], forward

        with bfloat16_products(self._in_bfloat16):
            return gradients_of(total, model)

    def _named(self, terms: Sequence[Tensor]) -> dict[str, Tensor]:
        """The sum of each layer's `add_loss` terms under its path, and that of all regularizers."""
        names = [
            self._paths.get(id(layer), layer.name) or "model"
            for layer, count in losses_by_layer(self._model)
            for _ in range(count)
        ]
        sums: dict[str, Tensor] = {}
        for name, term in zip(chain(names, repeat("regularizers")), terms, strict=False):
            sums[name] = sums.get(name, 0.0) + term
        return sums
