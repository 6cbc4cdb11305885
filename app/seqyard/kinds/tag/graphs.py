"""From a batch of sentences to the ids of their likeliest tags."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqyard.kinds.graphs import Graph
from seqyard.kinds.tag.preprocessor import TagPreprocessor
from seqyard.kinds.words.graphs import predicted_graph
from seqyard.lazy import Tensor

if TYPE_CHECKING:
    from seqyard.models.base import Features, SequenceModel
    from seqyard.objectives.crf import CRF


def graphs(model: SequenceModel, data: TagPreprocessor) -> list[Graph]:
    def predicted(features: Features) -> Tensor:
        return best_tags(crf(data), features, model(features)[0])

    return [predicted_graph(predicted, data)]


def crf(preprocessor: TagPreprocessor) -> CRF:
    from seqyard.objectives.crf import CRF

    return CRF(preprocessor.allowed if preprocessor.scheme else None)


def best_tags(objective: CRF, features: Features, outputs: Any) -> Tensor:
    """`[B, T]`, with -1 after a sentence's last word. A pretrained encoder has more steps than `words`."""
    return objective.best_path(outputs, features.get("words", features["seq_length"]))
