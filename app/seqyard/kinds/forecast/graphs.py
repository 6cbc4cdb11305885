"""From a model's outputs to its forecasts, as functions of tensors."""

from typing import TYPE_CHECKING, Any

from seqyard.kinds.forecast.preprocessor import ForecastPreprocessor
from seqyard.kinds.graphs import Graph, Spec
from seqyard.lazy import Tensor, ops

if TYPE_CHECKING:
    from seqyard.models.base import Features, SequenceModel


def graphs(model: "SequenceModel", data: ForecastPreprocessor) -> list[Graph]:
    def predicted(features: "Features") -> Tensor:
        return finished(model, data, features, model(features)[0])

    def inputs(_: Any) -> list[Any]:
        features, _ = model.blank_batch(data.sizes.context)
        specs = {name: Spec.like(values, free=1) for name, values in features.items() if name != "asked"}
        return [{**specs, "floor": Spec((None, len(data.roles.targets)), "float32")}]

    return [Graph("predicted", predicted, inputs)]


def finished(
    model: "SequenceModel", data: ForecastPreprocessor, features: "Features", outputs: Tensor
) -> Tensor:
    """`[B, H, C, Q + 1]`, widened by the model's `temperature`, and with nothing under the floor."""
    quantiles, at = _sorted_quantiles(data, outputs), data.quantiles.index(0.5)
    median = quantiles[..., at : at + 1]
    found = median + (quantiles - median) * model.temperature
    if data.method.has_mean:
        found = ops.concatenate([found, ops.cast(outputs[..., -1:], "float32")], axis=-1)
    return ops.maximum(found, features["floor"][:, None, :, None])


def unfinished(model: "SequenceModel", data: ForecastPreprocessor, features: "Features") -> Tensor:
    """The quantiles `[B, H, C, Q]`, neither widened nor floored."""
    return _sorted_quantiles(data, model(features)[0])


def _sorted_quantiles(data: ForecastPreprocessor, outputs: Tensor) -> Tensor:
    return ops.sort(ops.cast(outputs[..., : len(data.quantiles)], "float32"), axis=-1)
