"""From a batch of sentences to the ids of their likeliest tags, and the scores behind them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqyard.kinds.graphs import Graph
from seqyard.kinds.tag.preprocessor import TagPreprocessor
from seqyard.kinds.words.graphs import predicted_graph
from seqyard.lazy import ops

if TYPE_CHECKING:
    from seqyard.models.base import Features, SequenceModel
    from seqyard.objectives.crf import CRF


def graphs(model: SequenceModel, data: TagPreprocessor) -> list[Graph]:
    return [predicted_graph(lambda features: tagged(model, data, features, model(features)[0]), data)]


def crf(preprocessor: TagPreprocessor) -> CRF:
    from seqyard.objectives.crf import CRF

    return CRF(preprocessor.allowed if preprocessor.scheme else None)


def tagged(model: SequenceModel, data: TagPreprocessor, features: Features, outputs: Any) -> Any:
    """The tags `[B, T]`, with -1 after a sentence's last word. If they mark spans, the parts of `Scores`."""
    steps = features.get("words", features["seq_length"])  # A pretrained encoder has more steps than words.
    tags = crf(data).best_path(outputs, steps)
    if not data.scheme:
        return tags
    emissions, *learnt = outputs if isinstance(outputs, tuple | list) else [outputs]
    each_row = ops.ones_like(steps, "float32")[:, None]
    temperature = each_row * model.temperature if model.shapes.calibrated else each_row
    transitions = (each_row[..., None, None] * ops.cast(one, "float32") for one in learnt)
    return tags, ops.cast(emissions, "float32"), temperature, *transitions
