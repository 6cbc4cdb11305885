"""Turning a kind's graphs into ONNX graphs that share one file of weights."""

import hashlib
import inspect
from collections import Counter
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import onnx
import tensorflow as tf

from seqyard.backend.portable import while_set
from seqyard.backend.tf.core import FOR_ONNX
from seqyard.errors import InputError
from seqyard.export.onnx.operators import converted, subgraphs
from seqyard.export.onnx.outputs import with_outputs
from seqyard.kinds.graphs import Graph, Spec
from seqyard.models.base import SequenceModel
from seqyard.nests import mapped, named
from seqyard.serving.stored import WEIGHTS, GraphNames
from seqyard.spelling import option

_MOST_BYTES = 2**31  # Of a protocol buffer, which each graph is while it is converted
_SMALL_BYTES = 1024  # A tensor under this stays in its graph.
_ALIGNMENT = 64


class Converted(NamedTuple):
    graph: Graph
    inputs: Sequence[Any]  # Its arguments' `Spec`s
    results: Any  # Its results' `Spec`s
    names: GraphNames
    outputs: Any  # For the check, a graph of `features` alone gives the model's outputs too, by these names.
    proto: Any  # None if it has no result


def convert(model: SequenceModel, graphs: Sequence[Graph]) -> dict[str, Converted]:
    if 4 * model.count_params() >= _MOST_BYTES:
        raise InputError(
            f"an ONNX export holds at most 2 GB of weights. Use {option('format', 'savedmodel')}."
        )
    found: dict[str, Converted] = {}
    with while_set(FOR_ONNX, True):
        for graph in graphs:
            inputs = graph.inputs({name: earlier.results for name, earlier in found.items()})
            found[graph.name] = _converted(model, graph, inputs)
    return found


def _converted(model: SequenceModel, graph: Graph, inputs: Sequence[Any]) -> Converted:
    arguments = list(inspect.signature(graph.function).parameters)[: len(inputs)]
    places = (named(spec, argument) for argument, spec in zip(arguments, inputs, strict=True))
    signature = [tf.TensorSpec(spec.shape, spec.dtype, name) for found in places for name, spec in found]
    traced: list[Any] = []

    def flat(*tensors: Any) -> dict[str, Any]:
        given = iter(tensors)
        results, outputs = with_outputs(model, graph.function)(*mapped(lambda _: next(given), inputs))
        traced[:] = [results, outputs if arguments == ["features"] else ()]
        both = [*named(traced[0], "result"), *named(traced[1], "outputs")]
        return {name: tf.identity(tensor) for name, tensor in both}

    concrete = tf.function(
        flat, input_signature=signature, autograph=model.is_user_model
    ).get_concrete_function()
    results, outputs = traced
    proto = converted(concrete, type(model).__name__) if concrete.outputs else None
    names = GraphNames(arguments=arguments, results=_names(results, "result"), in_place=_caches(proto))
    return Converted(graph, inputs, mapped(_spec_of, results), names, _names(outputs, "outputs"), proto)


def _caches(proto: Any) -> dict[str, str]:
    """The results that are an input with some of its slots filled, and those inputs."""
    if proto is None:
        return {}
    inputs, results = ({one.name for one in ends} for ends in (proto.graph.input, proto.graph.output))
    uses = Counter(name for graph in subgraphs(proto.graph) for node in graph.node for name in node.input)
    return {
        after: before
        for node in proto.graph.node
        if node.op_type == "GroupQueryAttention"
        for before, after in zip(node.input[3:5], node.output[1:], strict=True)
        if before in inputs and after in results and uses[before] == 1
    }


def _names(nest: Any, name: str) -> Any:
    """`nest` with each value's place instead of it."""
    names = (place for place, _ in named(nest, name))
    return mapped(lambda _: next(names), nest)


def _spec_of(tensor: Any) -> Spec:
    """As another graph's input. Its rows may be fewer by then, and an axis that is empty may have grown."""
    sizes = (size if axis and size else None for axis, size in enumerate(tensor.shape))
    return Spec(tuple(sizes), tensor.dtype.name)


def save_graphs(protos: Mapping[str, Any], folder: Path) -> None:
    """A weight that several graphs use is stored once."""
    offsets: dict[bytes, int] = {}
    with (folder / WEIGHTS).open("wb") as weights:
        for name, original in protos.items():
            proto = deepcopy(original)  # Its weights are taken out below.
            for tensor in proto.graph.initializer:
                if len(data := tensor.raw_data) >= _SMALL_BYTES:
                    if (key := hashlib.sha256(data).digest()) not in offsets:
                        offsets[key] = weights.tell()
                        weights.write(data + bytes(-len(data) % _ALIGNMENT))
                    onnx.external_data_helper.set_external_data(tensor, WEIGHTS, offsets[key], len(data))
                    tensor.ClearField("raw_data")
            (folder / f"{name}.onnx").write_bytes(proto.SerializeToString())
