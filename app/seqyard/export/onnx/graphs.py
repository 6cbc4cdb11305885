"""Turning a kind's graphs into ONNX graphs that share one file of weights."""

import hashlib
import inspect
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import onnx
import tensorflow as tf

from seqyard.backend import all_layers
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
_LARGE_MATRIX = 2**17  # Weights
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
    large = _large_matrices(model)
    if 4 * (model.count_params() - sum(math.prod(one.shape) for one in large.values())) >= _MOST_BYTES:
        raise InputError(
            "an ONNX export holds at most 2 GB of weights outside large dense layers and embeddings. "
            f"Use {option('format', 'savedmodel')}."
        )
    found: dict[str, Converted] = {}
    with while_set(FOR_ONNX, True):
        for graph in graphs:
            inputs = graph.inputs({name: earlier.results for name, earlier in found.items()})
            found[graph.name] = _converted(model, graph, inputs, large)
    return found


def _large_matrices(model: SequenceModel) -> dict[str, Any]:
    """They pass through the conversion as inputs, since it takes twenty times the memory of its constants."""
    layers = [
        one for one in all_layers(model) if isinstance(one, keras.layers.Dense | keras.layers.Embedding)
    ]
    matrices = {id(one): one for layer in layers for one in layer.weights if len(one.shape) == 2}
    large = [one for one in matrices.values() if math.prod(one.shape) >= _LARGE_MATRIX]
    return {f"weight_{number}": one for number, one in enumerate(large)}


def _converted(
    model: SequenceModel, graph: Graph, inputs: Sequence[Any], large: Mapping[str, Any]
) -> Converted:
    arguments = list(inspect.signature(graph.function).parameters)[: len(inputs)]
    places = (named(spec, argument) for argument, spec in zip(arguments, inputs, strict=True))
    signature = [tf.TensorSpec(spec.shape, spec.dtype, name) for found in places for name, spec in found]
    signature += [tf.TensorSpec(one.shape, one.dtype, name) for name, one in large.items()]
    traced: list[Any] = []

    def flat(*tensors: Any) -> dict[str, Any]:
        given = iter(tensors)
        own = mapped(lambda _: next(given), inputs)
        with keras.StatelessScope(list(zip(large.values(), given, strict=True))):
            results, outputs = with_outputs(model, graph.function)(*own)
        traced[:] = [results, outputs if arguments == ["features"] else ()]
        both = [*named(traced[0], "result"), *named(traced[1], "outputs")]
        return {name: tf.identity(tensor) for name, tensor in both}

    concrete = tf.function(
        flat, input_signature=signature, autograph=model.is_user_model
    ).get_concrete_function()
    results, outputs = traced
    proto = converted(concrete, type(model).__name__) if concrete.outputs else None
    if proto:
        _store(large, proto.graph)
    names = GraphNames(arguments=arguments, results=_names(results, "result"), in_place=_caches(proto))
    return Converted(graph, inputs, mapped(_spec_of, results), names, _names(outputs, "outputs"), proto)


def _store(weights: Mapping[str, Any], graph: Any) -> None:
    """Makes constants of the inputs that stand for `weights`."""
    others = [one for one in graph.input if one.name not in weights]
    graph.ClearField("input")
    graph.input.extend(others)
    uses = _uses(graph)
    for name in filter(uses.__contains__, weights):
        graph.initializer.append(onnx.numpy_helper.from_array(weights[name].numpy(), name))


def _uses(graph: Any) -> Counter[str]:
    return Counter(name for part in subgraphs(graph) for node in part.node for name in node.input)


def _caches(proto: Any) -> dict[str, str]:
    """The results that are an input with some of its slots filled, and those inputs."""
    if proto is None:
        return {}
    inputs, results = ({one.name for one in ends} for ends in (proto.graph.input, proto.graph.output))
    uses = _uses(proto.graph)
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

        def outside(tensor: Any) -> Any:
            if len(data := tensor.raw_data) < _SMALL_BYTES:
                return tensor
            if (key := hashlib.sha256(data).digest()) not in offsets:
                offsets[key] = weights.tell()
                weights.writelines([data, bytes(-len(data) % _ALIGNMENT)])
            place = {"location": WEIGHTS, "offset": offsets[key], "length": len(data)}
            return onnx.TensorProto(
                name=tensor.name,
                dims=tensor.dims,
                data_type=tensor.data_type,
                data_location=onnx.TensorProto.EXTERNAL,
                external_data=[{"key": field, "value": str(value)} for field, value in place.items()],
            )

        for name, proto in protos.items():
            whole, stored = proto.graph, list(map(outside, proto.graph.initializer))
            graph = onnx.helper.make_graph(whole.node, whole.name, whole.input, whole.output, stored)
            bare = onnx.helper.make_model(
                graph, ir_version=proto.ir_version, opset_imports=proto.opset_import
            )
            (folder / f"{name}.onnx").write_bytes(bare.SerializeToString())
