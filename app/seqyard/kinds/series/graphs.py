"""From a batch of numeric sequences to their calibrated logits, or to numbers as z-scores."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqyard.kinds.aligned import input_specs
from seqyard.kinds.classify.graphs import calibrated
from seqyard.kinds.graphs import Graph
from seqyard.lazy import Tensor

if TYPE_CHECKING:
    from seqyard.models.base import Features, SequenceModel


def graphs(model: SequenceModel, data: Any) -> list[Graph]:
    def predicted(features: Features) -> Tensor:
        return calibrated(model, model(features)[0])

    return [Graph("predicted", predicted, lambda _: [input_specs(model)], any_length=True)]
