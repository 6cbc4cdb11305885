"""The graph that answers for a task of batches."""

from __future__ import annotations

from typing import TYPE_CHECKING

from seqyard.kinds.aligned import answer_graph, input_specs
from seqyard.kinds.classify.graphs import calibrated
from seqyard.kinds.examples.preprocessor import ExamplePreprocessor
from seqyard.kinds.graphs import Graph
from seqyard.lazy import Tensor

if TYPE_CHECKING:
    from seqyard.models.base import Features, SequenceModel


def graphs(model: SequenceModel, data: ExamplePreprocessor) -> list[Graph]:
    def predicted(features: Features) -> Tensor:
        outputs = model(features)[0]
        return calibrated(model, outputs) if data.has_one_label else data.objective.decode(outputs)

    if data.target is None:
        return [answer_graph(model)]
    return [Graph("predicted", predicted, lambda _: [input_specs(model)], any_length=not model.is_user_model)]
