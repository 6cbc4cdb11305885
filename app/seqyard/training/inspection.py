"""Looking into a model at each evaluation, for TensorBoard. Nothing here affects training."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from statistics import fmean
from typing import Any

import keras
import numpy as np
from keras import ops

from seqyard.backend import Tensor
from seqyard.data.batch import Array, Batch
from seqyard.kinds.aligned import AlignedPredictor
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.examples.dataset import ExampleDataset
from seqyard.kinds.predictor import Predictor, WorkedExample
from seqyard.kinds.stream.dataset import StreamDataset
from seqyard.kinds.stream.predictor import LanguageModel
from seqyard.models.base import SequenceModel
from seqyard.models.compiling import compile_for
from seqyard.reporting.findings import ByDifficulty, Embeddings, Inspection
from seqyard.training.heat_maps import heat_maps
from seqyard.training.metrics import Metrics

_HARDER_EXAMPLES = 200
_SAMPLES, _SAMPLE_TOKENS = 2, 80
_MOST_EMBEDDINGS = 10_000  # The commonest tokens; the projector crawls with more.


class Inspector:
    """Make it before training starts: it draws examples, which reseeds the generators."""

    def __init__(
        self, model: SequenceModel, data: Dataset, validation: Sequence[Batch], predictor: Predictor
    ) -> None:
        self._model = model
        self._data = data
        self._validation = validation
        self._predictor = predictor
        self._harder = data.harder_batches(_HARDER_EXAMPLES) if isinstance(data, ExampleDataset) else []
        self._measure = compile_for(model, model.measures)
        self._names = dict(_names(model, ""))
        self._broken: set[str] = set()

    def __call__(
        self, metrics: Metrics, examples: Sequence[WorkedExample], gradients: Sequence[Array], pictures: bool
    ) -> Inspection:
        model, weights = self._model, self._model.trainable_variables
        names = [self._names[id(weight)] for weight in weights]
        makers: dict[str, Callable[[], Any]] = {"samples": self._samples, "embeddings": self._embeddings}
        if pictures:
            makers["heat_maps"] = partial(
                heat_maps, model, self._data, self._validation, self._predictor, examples
            )
            makers["by_difficulty"] = partial(self._by_difficulty, metrics)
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
            gradients=dict(zip(names, gradients, strict=True)),
            **found,
        )

    def _by_difficulty(self, metrics: Metrics) -> dict[str, ByDifficulty]:
        if not (isinstance(self._data, ExampleDataset) and "by_difficulty" in metrics):
            return {}
        known = {
            key.removesuffix("by_difficulty").rstrip("_") or "error": levels
            for key, levels in metrics.items()
            if key.endswith("by_difficulty")
        }
        harder: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
        for name, level, value in self._harder_results(len(known) > 1):
            harder[name][level].append(value)
        return {
            name: ByDifficulty(
                {level: fmean(values) for level, values in harder[name].items()}
                | {float(level): value for level, value in levels.items()},
                self._data.trained_range,
            )
            for name, levels in known.items()
        }

    def _harder_results(self, has_measures: bool) -> Iterator[tuple[str, float, float]]:
        assert isinstance(self._predictor, AlignedPredictor)
        for batch in self._harder:
            try:
                self._model.require(batch)
                answers = self._predictor.choose(batch.features())
                measures = self._measure(batch.features()) if has_measures else {}
            except Exception:  # A model may take only its trained sizes, and fail in any way on others.
                self._harder = []
                return
            scored = batch.mask > 0
            found = {"error": (scored & (answers != batch.labels)).any(axis=(1, 2)), **measures}
            assert batch.difficulty is not None, "the harder batches have no difficulty"
            for row in np.flatnonzero(scored.any(axis=(1, 2))):
                for name, values in found.items():
                    yield name, float(batch.difficulty[row]), float(values[row])

    def _samples(self) -> list[str]:
        """With the same seeds each time, so that only the model's learning changes them."""
        if not isinstance(self._data, StreamDataset):
            return []
        return [self._writer.generate("", _SAMPLE_TOKENS, 1.0, 0.95, seed) for seed in range(_SAMPLES)]

    @cached_property
    def _writer(self) -> LanguageModel:
        assert isinstance(self._data, StreamDataset)
        return LanguageModel(self._model, self._data)

    def _embeddings(self) -> dict[str, Embeddings]:
        found = {}
        for name, table in self._model.embedding_tables().items():
            vectors, tokenizer = table.numpy()[:_MOST_EMBEDDINGS], self._data.tokenizers.get(name)
            tokens = list(tokenizer.vocabulary.tokens if tokenizer else map(str, range(len(vectors))))
            found[name] = Embeddings(vectors[: len(tokens)], tokens[: len(vectors)])
        return found


def _names(value: Any, prefix: str, above: tuple[int, ...] = ()) -> Iterator[tuple[int, str]]:
    """Each weight's id with its path of attributes, the best name last.

    Keras's own paths number the layers across the whole process, so they differ from run to run.
    """
    if id(value) in above:
        return
    above += (id(value),)
    if isinstance(value, keras.Layer):
        yield from ((id(weight), prefix + weight.name) for weight in value.trainable_variables)
        yield from _names(getattr(value, "layers", ()), prefix, above)
        yield from _names({key: part for key, part in vars(value).items() if key[0] != "_"}, prefix, above)
    elif isinstance(value, Mapping | list | tuple):
        for key, part in value.items() if isinstance(value, Mapping) else enumerate(value):
            yield from _names(part, f"{prefix}{key}/", above)


_VALUES_EACH = 1024


class GradientSample:
    def __init__(self, weights: Sequence[Any]) -> None:
        rng, sizes = np.random.default_rng(0), (int(np.prod(weight.shape)) for weight in weights)
        self._places = [rng.choice(size, min(size, _VALUES_EACH), replace=False) for size in sizes]

    def take(self, gradients: Sequence[Tensor], wanted: Tensor) -> Tensor:
        """One vector. Unless it is `wanted` it is zeros, and costs next to nothing."""

        def values() -> Tensor:
            flat = (
                ops.reshape(ops.convert_to_tensor(gradient, sparse=False), (-1,)) for gradient in gradients
            )
            return ops.concatenate([ops.take(*both) for both in zip(flat, self._places, strict=True)])

        return ops.cond(wanted, values, lambda: ops.zeros((sum(map(len, self._places)),)))

    def by_weight(self, vector: Array) -> list[Array]:
        return np.split(vector, np.cumsum(list(map(len, self._places)))[:-1])
