"""Operators of ONNX and onnxruntime that TensorFlow lacks.

A graph that is traced for ONNX holds a marker in the place of each, which is never run.
"""

import json
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from seqyard.backend.tf.core import FOR_ONNX, Tensor

MARKER = "PyFuncStateless"


def onnx_operator(
    name: str, inputs: Sequence[Tensor | None], results: Sequence[Any], **attributes: Any
) -> list[Tensor]:
    """`name` may begin with a domain, and None leaves an input out. `results` give shapes and types."""
    domain, _, operator = name.rpartition(".")
    token = json.dumps([domain, operator, [one is not None for one in inputs], attributes])
    given = [tf.convert_to_tensor(one) for one in inputs if one is not None]
    found = tf.raw_ops.PyFuncStateless(input=given, token=token, Tout=[one.dtype for one in results])
    # Freezing the graph would lose a shape that was only set, and tf2onnx fails on some unknown ranks.
    return [tf.ensure_shape(new, like.shape) for new, like in zip(found, results, strict=True)]


def fused(name: str, inputs: Sequence[Tensor | None], results: Sequence[Tensor], **attributes: Any) -> Any:
    """`results`, which an ONNX export gets from the one operator `name`. The two must compute the same."""
    return onnx_operator(name, inputs, results, **attributes) if FOR_ONNX.get() else results


def convert_marker(graph: Any, node: Any, *_: Any) -> Any:
    """tf2onnx's handler for `MARKER`."""
    node.domain, node.type, are_given, attributes = json.loads(node.get_attr_str("token"))
    node.attr.clear()
    for name, value in attributes.items():
        node.set_attr(name, value)
    inputs = iter(node.input)
    graph.replace_inputs(node, [next(inputs) if is_given else "" for is_given in are_given])
    return node
