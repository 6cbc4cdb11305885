"""Turning a predictor's functions of tensors into ONNX graphs that share one file of weights."""

import hashlib
import inspect
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import onnx
import tensorflow as tf

from seqyard.backend import without_cudnn
from seqyard.backend.tf.core import FOR_ONNX
from seqyard.errors import InputError
from seqyard.export.edge_cases.tensors import Traced
from seqyard.export.onnx.operators import converted
from seqyard.export.onnx.watched import Watched, with_outputs
from seqyard.kinds.graphs import Spec
from seqyard.kinds.predictor import Predictor
from seqyard.models.base import SequenceModel
from seqyard.nests import mapped, named
from seqyard.serving.stored import WEIGHTS, Graph

_MOST_BYTES = 2**31  # Of a protocol buffer, which each graph is while it is converted
_SMALL_BYTES = 1024  # A tensor under this stays in its graph.
_ALIGNMENT = 64


class Converter:
    """The `graph` that `Predictor.trace` is given.

    Attributes:
        graphs: how to call each function.
        protos: the graph of each that has a result.
        functions: each function, with its arguments' `Spec`s.
        watched: those graphs that also give the model's outputs, for the check.
    """

    def __init__(self, predictor: Predictor) -> None:
        self.graphs: dict[str, Graph] = {}
        self.protos: dict[str, Any] = {}
        self.functions: list[Traced] = []
        self.watched: dict[str, Watched] = {}
        self._model: SequenceModel = predictor.model
        if 4 * self._model.count_params() >= _MOST_BYTES:
            raise InputError("an ONNX export holds at most 2 GB of weights. Use --format savedmodel.")
        before = FOR_ONNX.set(True)
        try:
            with without_cudnn(self._model):
                predictor.trace(self)
        finally:
            FOR_ONNX.reset(before)

    def __call__(self, function: Callable[..., Any], *specs: Any) -> Any:
        arguments = list(inspect.signature(function).parameters)[: len(specs)]
        places = (named(spec, argument) for argument, spec in zip(arguments, specs, strict=True))
        signature = [tf.TensorSpec(spec.shape, spec.dtype, name) for found in places for name, spec in found]
        traced: list[Any] = []

        def flat(*tensors: Any) -> dict[str, Any]:
            given = iter(tensors)
            results, outputs = with_outputs(self._model, function, *mapped(lambda _: next(given), specs))
            traced[:] = [results, outputs if arguments == ["features"] else ()]
            both = [*named(traced[0], "result"), *named(traced[1], "outputs")]
            return {name: tf.identity(tensor) for name, tensor in both}

        graph = tf.function(flat, input_signature=signature, autograph=self._model.autograph)
        concrete = graph.get_concrete_function()
        if list(named(traced[0], "")):
            self.protos[function.__name__] = converted(concrete, type(self._model).__name__)
        self.graphs[function.__name__] = Graph(arguments=arguments, results=_names(traced[0], "result"))
        self.functions.append((function, specs))
        if list(named(traced[1], "")):
            self.watched[function.__name__] = Watched(self._model, function, _names(traced[1], "outputs"))
        return mapped(_spec_of, traced[0])


def _names(nest: Any, name: str) -> Any:
    """`nest` with each value's place instead of it."""
    names = (place for place, _ in named(nest, name))
    return mapped(lambda _: next(names), nest)


def _spec_of(tensor: Any) -> Spec:
    """As another graph's input. Its rows may be fewer by then, and an axis that is empty may have grown."""
    sizes = (size if axis and size else None for axis, size in enumerate(tensor.shape))
    return Spec(tuple(sizes), tensor.dtype.name)


def save_graphs(protos: dict[str, Any], folder: Path) -> None:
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
