"""LSTM and GRU over whole sequences as ONNX's own operators, which are many times faster than a loop."""

from collections.abc import Sequence

import tensorflow as tf

from seqyard.backend.tf.core import Tensor
from seqyard.backend.tf.onnx_operators import onnx_operator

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
    inputs = [tf.transpose(x, [1, 0, 2]), *matrices, bias, None, *(part[None] for part in state)]
    shapes = [(x.shape[1], 1, x.shape[0], units), *[(1, x.shape[0], units)] * len(state)]
    results = [tf.TensorSpec(shape, x.dtype) for shape in shapes]
    options = {"linear_before_reset": 1} if cell == "gru" else {}
    outputs, *last = onnx_operator(cell.upper(), inputs, results, hidden_size=units, **options)
    return tf.transpose(tf.squeeze(outputs, 1), [1, 0, 2]), [tf.squeeze(part, 0) for part in last]
