"""The model's outputs within a graph. They show a faulty conversion even where no answer has changed yet."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from seqyard.data.batch import Array
from seqyard.models.base import Features, SequenceModel
from seqyard.nests import mapped, named
from seqyard.serving.model import ExportedModel
from seqyard.serving.stored import ExportManifest


def with_outputs(model: SequenceModel, function: Callable[..., Any], *arguments: Any) -> tuple[Any, Any]:
    """While tracing, `function`'s results, and the model's outputs if it calls that once and in no loop."""
    call, graph, found = model.call, tf.compat.v1.get_default_graph(), []

    def recording(*given: Any, **options: Any) -> Any:
        found.append(call(*given, **options))
        return found[-1]

    with _called_as(model, recording):
        results = function(*arguments)
    is_plain = len(found) == 1 and all(
        getattr(tensor, "graph", graph) is graph for tensor in tf.nest.flatten(found[0][0])
    )
    return results, mapped(tf.convert_to_tensor, found[0][0]) if is_plain else ()


@contextmanager
def _called_as(model: SequenceModel, call: Callable[..., Any]) -> Iterator[None]:
    model.__dict__["call"] = call  # Not as an attribute, which Keras would track
    try:
        yield
    finally:
        del model.__dict__["call"]


class Watched:
    """A graph of one batch of features, which also gives the model's outputs.

    Attributes:
        outputs: their names in the graph.
        run_outputs: from the features to the run's own outputs.
        run_results: from the features and any outputs to what the run makes of those.
    """

    def __init__(self, model: SequenceModel, function: Callable[..., Any], outputs: Any) -> None:
        def run_outputs(features: Features) -> Any:
            return with_outputs(model, function, features)[1]

        def run_results(features: Features, outputs: Any) -> Any:
            def call(*_: Any, **__: Any) -> Any:
                return outputs, ()

            with _called_as(model, call):
                return function(features)

        self.outputs = outputs
        self.run_outputs = model.graph_of(run_outputs, any_length=not model.autograph)
        self.run_results = model.graph_of(run_results)


class _Call(NamedTuple):
    graph: Watched
    features: Mapping[str, Array]
    results: Any
    outputs: Any


class WatchedModel(ExportedModel):
    """An export that keeps the `calls` of its `watched` graphs, to compare them with the run's."""

    def __init__(self, version: Path, manifest: ExportManifest, watched: Mapping[str, Watched]) -> None:
        graphs = dict(manifest.graphs)
        for name, one in watched.items():
            graphs[name] = graphs[name].model_copy(update={"results": (graphs[name].results, one.outputs)})
        super().__init__(version, manifest.model_copy(update={"graphs": graphs}))
        self.calls: list[_Call] = []
        self._watched = watched

    def graph_of(self, function: Callable[..., Any], any_length: bool = False) -> Callable[..., Any]:
        stored = super().graph_of(function, any_length)

        def watching(features: Mapping[str, Array]) -> Any:
            results, outputs = stored(features)
            self.calls.append(_Call(self._watched[function.__name__], features, results, outputs))
            return results

        return watching if function.__name__ in self._watched else stored

    def outputs(self) -> list[tuple[Array, Array]]:
        """For each tensor of the calls' outputs, the run's and the export's."""
        return [
            (ours, theirs)
            for call in self.calls
            for ours, theirs in zip(
                _flat(call.graph.run_outputs(call.features)), _flat(call.outputs), strict=True
            )
        ]

    def chose_as_its_run(self) -> bool:
        """Whether the run, given the export's outputs, chooses as the export did."""
        pairs = (
            zip(_flat(call.graph.run_results(call.features, call.outputs)), _flat(call.results), strict=True)
            for call in self.calls
        )
        return bool(self.calls) and all(np.array_equal(*pair) for some in pairs for pair in some)


def _flat(nest: Any) -> list[Array]:
    return [np.asarray(values) for _, values in named(nest, "")]
