"""From a batch of texts to their calibrated logits, or to numbers as z-scores."""

from __future__ import annotations

from typing import TYPE_CHECKING

from seqyard.kinds.classify.preprocessor import ClassifyPreprocessor
from seqyard.kinds.graphs import Graph
from seqyard.kinds.words.graphs import predicted_graph
from seqyard.lazy import Tensor, ops

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel


def graphs(model: SequenceModel, data: ClassifyPreprocessor) -> list[Graph]:
    return [predicted_graph(lambda features: calibrated(model, model(features)[0]), data)]


def calibrated(model: SequenceModel, outputs: Tensor) -> Tensor:
    outputs = ops.cast(outputs, "float32")
    return outputs / model.temperature if model.shapes.calibrated else outputs
