"""Reading and replacing the model's outputs within a graph that calls it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from seqyard.models.base import Features, SequenceModel
from seqyard.nests import mapped


def with_outputs(model: SequenceModel, function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of `function`'s results and the model's outputs, if it calls that once and in no loop."""

    def both(*arguments: Any) -> tuple[Any, Any]:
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

    return both


def given_outputs(model: SequenceModel, function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, with a second argument that takes the place of the model's outputs."""

    def results(features: Features, outputs: Any) -> Any:
        with _called_as(model, lambda *_, **__: (outputs, ())):
            return function(features)

    return results


@contextmanager
def _called_as(model: SequenceModel, call: Callable[..., Any]) -> Iterator[None]:
    model.__dict__["call"] = call  # Not as an attribute, which Keras would track
    try:
        yield
    finally:
        del model.__dict__["call"]
