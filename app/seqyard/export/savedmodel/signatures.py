"""What a SavedModel serves, for each kind of task."""

from collections.abc import Callable
from typing import Any

from seqyard.config.schema import DecodingSettings
from seqyard.errors import InputError
from seqyard.export.savedmodel import classify, examples, forecast, pairs, series, stream, tag
from seqyard.export.savedmodel.base import Signature
from seqyard.kinds.base import Kind
from seqyard.kinds.chat import Chat
from seqyard.kinds.classify import Classify
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.examples import Examples
from seqyard.kinds.forecast import Forecast
from seqyard.kinds.pairs import Pairs
from seqyard.kinds.series import SeriesKind
from seqyard.kinds.stream import Stream
from seqyard.kinds.tag import Tag
from seqyard.models.base import SequenceModel
from seqyard.objectives.base import Objective
from seqyard.spelling import option

# Each takes the model, the preprocessor and the decoding settings.
_BY_KIND: dict[type[Kind], Callable[[Any, Any, DecodingSettings], Signature]] = {
    SeriesKind: series.signature,  # Before its base class
    Classify: classify.signature,
    Tag: tag.signature,
    Examples: examples.signature,
    Stream: stream.signature,
    Pairs: pairs.signature,
    Forecast: forecast.signature,
}


def signature_of(model: SequenceModel, data: Dataset, decoding: DecodingSettings) -> Signature:
    kind = data.task.kind
    if isinstance(kind, Chat):
        raise InputError(
            "a SavedModel cannot hold a chat template. "
            f"Use {option('format', 'onnx')} or {option('format', 'transformers')}."
        )
    for built_in, signature in _BY_KIND.items():
        if isinstance(kind, built_in):
            return signature(model, data.preprocessor, decoding)
    return _of_tensors(model, kind.objective(data))


def _of_tensors(model: SequenceModel, objective: Objective) -> Signature:
    """For a plugin's kind: the model's predictions for its input tensors."""

    def predictions(inputs: Any, seq_length: Any) -> dict[str, Any]:
        return {"predictions": objective.decode(model({"inputs": inputs, "seq_length": seq_length})[0])}

    shapes = model.shapes
    inputs = ([None, None], "int32") if shapes.tokens else ([None, None, shapes.features], "float32")
    return Signature(predictions, {"inputs": inputs, "seq_length": ([None], "int32")})
