"""Looking into a model at each evaluation, for TensorBoard. Nothing here affects training."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from keras import ops

from seqyard.backend import Tensor, dense
from seqyard.data.batch import Array, Batch
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.metrics import Values
from seqyard.kinds.predictor import Predictor, WorkedExample
from seqyard.kinds.protocols import (
    GeneratesText,
    HasHarderExamples,
    HeatMap,
    ShowsCharts,
    ShowsDifficulty,
    ShowsHeatMaps,
)
from seqyard.models.base import SequenceModel
from seqyard.models.names import attribute_paths
from seqyard.models.protocols import embedding_tables
from seqyard.reporting.reporter import Embeddings, Inspection

_HARDER_EXAMPLES = 200
_MOST_EMBEDDINGS = 10_000  # The commonest tokens; the projector crawls with more.
_MOST_MAP_TOKENS = 60  # Of each side of a heat map; a longer example is cropped.


class Inspector:
    """Make it before training starts: it draws examples, and the generators serve one thread at a time."""

    def __init__(self, predictor: Predictor, data: Dataset, validation: Sequence[Batch]) -> None:
        self._predictor = predictor
        self._model = predictor.model
        self._validation = validation
        self._harder = data.harder_batches(_HARDER_EXAMPLES) if isinstance(data, HasHarderExamples) else []
        self._names = attribute_paths(self._model)
        self._broken: set[str] = set()

    def __call__(
        self, values: Values, examples: Sequence[WorkedExample], gradients: Sequence[Array], pictures: bool
    ) -> Inspection:
        weights = self._model.trainable_variables
        names = [self._names[id(weight)] for weight in weights]
        predictor = self._predictor
        makers: dict[str, Callable[[], Any]] = {"embeddings": self._embeddings}
        if isinstance(predictor, GeneratesText):
            makers["samples"] = predictor.samples
        if pictures and isinstance(predictor, ShowsHeatMaps):
            makers["heat_maps"] = partial(self._heat_maps, predictor, examples)
        if pictures and isinstance(predictor, ShowsCharts):
            makers["charts"] = partial(predictor.charts, values, self._validation)
        if pictures and isinstance(predictor, ShowsDifficulty):
            makers["by_difficulty"] = partial(predictor.by_difficulty, values, self._harder)
        found: dict[str, Any] = {}
        for name in makers.keys() - self._broken:
            try:
                found[name] = makers[name]()
            except Exception as error:  # A plugin's model may train well and yet lack what these need.
                self._broken.add(name)
                cause = f"{type(error).__name__}: {error}".strip().splitlines()[0]
                warnings.warn(f"TensorBoard will show no {name.replace('_', ' ')}: {cause}", stacklevel=1)
        return Inspection(
            weights=dict(zip(names, (weight.numpy() for weight in weights), strict=True)),
            gradients=dict(zip(names, gradients, strict=False)),  # There are none before the first step.
            **found,
        )

    def _heat_maps(self, predictor: ShowsHeatMaps, examples: Sequence[WorkedExample]) -> dict[str, HeatMap]:
        if type(self._model).heat_maps is SequenceModel.heat_maps:  # It has none, so no answers are needed.
            return {}
        maps, most = predictor.heat_maps(self._validation, examples), slice(_MOST_MAP_TOKENS)
        return {
            tag: HeatMap(m.weights[most, most], m.outputs[most], m.inputs[most]) for tag, m in maps.items()
        }

    def _embeddings(self) -> dict[str, Embeddings]:
        found = {}
        for name, table in embedding_tables(self._model).items():
            vectors, tokenizer = table.numpy()[:_MOST_EMBEDDINGS], self._predictor.data.tokenizers.get(name)
            tokens = list(tokenizer.tokens if tokenizer else map(str, range(len(vectors))))
            found[name] = Embeddings(vectors[: len(tokens)], tokens[: len(vectors)])
        return found


_VALUES_EACH = 1024


class GradientSample:
    """A few values of each gradient, for histograms."""

    def __init__(self, weights: Sequence[Any]) -> None:
        rng, sizes = np.random.default_rng(0), (int(np.prod(weight.shape)) for weight in weights)
        self._places = [rng.choice(size, min(size, _VALUES_EACH), replace=False) for size in sizes]

    def take(self, gradients: Sequence[Tensor], wanted: Tensor) -> Tensor:
        """One vector. Unless it is `wanted` it is zeros, and costs next to nothing."""

        def values() -> Tensor:
            flat = (ops.reshape(dense(gradient), (-1,)) for gradient in gradients)
            return ops.concatenate([ops.take(*both) for both in zip(flat, self._places, strict=True)])

        return ops.cond(wanted, values, lambda: ops.zeros((sum(map(len, self._places)),)))

    def by_weight(self, vector: Array) -> list[Array]:
        return np.split(vector, np.cumsum(list(map(len, self._places)))[:-1])
