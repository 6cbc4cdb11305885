"""LSTM and GRU over whole sequences as ONNX's own operators, which are many times faster than a loop.

TensorFlow has no such operator, so a graph that is traced for ONNX holds a marker, which is never run.
"""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from seqyard.backend.tf.core import Tensor

MARKER = "PyFuncStateless"
# Keras has the gates i, f, c, o and ONNX i, o, f, c. A GRU's z, r, h are the same in both.
_GATES = {"lstm": [0, 3, 1, 2], "gru": [0, 1, 2]}


def onnx_layer(
    cell: str, x: Tensor, state: Sequence[Tensor], weights: Sequence[Tensor]
) -> tuple[Tensor, list[Tensor]]:
    """`run_layer`, with no mask."""
    units = weights[1].shape[0]
    columns = [gate * units + unit for gate in _GATES[cell] for unit in range(units)]
    kernel, recurrent, bias = (tf.gather(part, columns, axis=-1) for part in weights)
    bias = tf.reshape(bias if cell == "gru" else tf.stack([bias, tf.zeros_like(bias)]), [1, -1])
    matrices = [tf.transpose(part)[None] for part in (kernel, recurrent)]
    inputs = [tf.transpose(x, [1, 0, 2]), *matrices, bias, *(part[None] for part in state)]
    outputs, *last = tf.raw_ops.PyFuncStateless(input=inputs, token=cell, Tout=[x.dtype] * (1 + len(state)))
    outputs.set_shape([x.shape[1], 1, x.shape[0], units])
    for part in last:
        part.set_shape([1, x.shape[0], units])
    return tf.transpose(tf.squeeze(outputs, 1), [1, 0, 2]), [tf.squeeze(part, 0) for part in last]


def convert_marker(graph: Any, node: Any, *_: Any) -> Any:
    """tf2onnx's handler for `MARKER`."""
    cell, (x, kernel, recurrent, bias, *state) = node.get_attr_str("token"), node.input
    node.type = cell.upper()
    node.attr.clear()
    node.set_attr("hidden_size", graph.get_shape(recurrent)[-1])
    if cell == "gru":
        node.set_attr("linear_before_reset", 1)
    graph.replace_inputs(node, [x, kernel, recurrent, bias, "", *state])
    return node
