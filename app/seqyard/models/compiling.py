"""Compiling a function that runs a model."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.lazy import backend, ops, tree

if TYPE_CHECKING:
    from seqyard.backend import Compiled
    from seqyard.models.base import SequenceModel

_FEW_STEPS = 32  # A loop of more is quicker as a graph, with its trace.
BatchT = TypeVar("BatchT", bound=Batch)


def compile_for(
    model: "SequenceModel", function: Callable[..., Any], jit: bool = False, any_length: bool = False
) -> "Compiled":
    # AutoGraph rewrites Python's `if` and `for` on tensors. Built-in models have none, and skip that delay.
    compiled: Compiled = backend.Compiled(function, jit, any_length, model.is_user_model, model.variables)
    return compiled


def first_calls_untraced() -> Callable[..., Any]:
    """A way to call a run's graphs, for a command that may answer one short line and end.

    A graph's first call runs eagerly if it is small, which takes a fraction of the time of a trace.
    """
    called = set()

    def call(graph: Any, *arguments: Any) -> Any:
        if isinstance(graph, backend.Compiled) and graph not in called:
            called.add(graph)
            if all(math.prod(np.shape(array)[:2]) <= _FEW_STEPS for array in tree.flatten(arguments)):
                return graph.once(*arguments)
        return graph(*arguments)

    return call


def to_compile(model: "SequenceModel", batch: BatchT) -> BatchT:
    """JAX compiles each shape anew, so there a batch is padded to one of a few. `batch.cut` undoes that."""
    return batch if model.free_shapes else batch.bucketed()


def heat_map_weights(model: "SequenceModel", batch: Batch) -> dict[str, Array]:
    found: dict[str, Array] = _run_once(model, model.heat_maps, to_compile(model, batch))
    return found


def outputs_of(model: "SequenceModel", batch: Batch) -> Array:
    """What the objective would be given in evaluation: the first tensor, if there are several."""

    def outputs(features: Any, labels: Any) -> Any:
        return model.for_loss(features, labels, model.initial_state(len(batch)), training=False)[0]

    return np.asarray(tree.flatten(_run_once(model, outputs, batch))[0])


def _run_once(model: "SequenceModel", function: Callable[..., Any], batch: Batch) -> Any:
    """On TensorFlow, running a few rows eagerly is quicker than tracing a graph."""
    run = function if model.free_shapes else compile_for(model, function)
    found = run(*tree.map_structure(ops.convert_to_tensor, (batch.features(), batch.labels)))
    return tree.map_structure(lambda tensor: np.asarray(tensor, np.float32), found)
