"""LSTM and GRU over whole sequences on a CPU, with Keras's weight layout and a hand-written gradient.

Differentiating a loop step by step multiplies and adds up a weight-sized gradient at every step.
Here the loops hold only what has to be sequential, one product with the recurrent kernel a step.
The inputs are projected before the forward loop, and each weight's gradient is one product after the
backward loop.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import tensorflow as tf

from seqyard.backend.tf.core import FOR_ONNX, Tensor, records_gradients
from seqyard.backend.tf.onnx_recurrent import onnx_layer
from seqyard.backend.tf.packing import Steps
from seqyard.backend.tf.products import affine, repeated_product, summed_outer

Tensors = Sequence[Tensor]


class Cell(NamedTuple):
    """The element-wise part of a step. `read` and `recalled` `[B, gates * H]` are the products of the
    input and of the last output with their kernels."""

    # (read, recalled, state) -> the next state, and what `backward` needs
    forward: Callable[[Tensor, Tensor, Tensors], tuple[Tensors, Tensors]]
    # (d next state, saved) -> (d read[, d recalled]), d state but for the path by `recalled`
    backward: Callable[[Tensors, Tensors], tuple[Tensors, Tensors]]


def _through_sigmoid(y: Tensor, dy: Tensor) -> Tensor:
    return tf.raw_ops.SigmoidGrad(y=y, dy=dy)


def _through_tanh(y: Tensor, dy: Tensor) -> Tensor:
    return tf.raw_ops.TanhGrad(y=y, dy=dy)


def _lstm_forward(read: Tensor, recalled: Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
    """c' = f c + i g,  h' = o tanh(c')"""
    i, f, g, o = tf.split(recalled + read, 4, axis=1)
    i, f, g, o = tf.sigmoid(i), tf.sigmoid(f), tf.tanh(g), tf.sigmoid(o)
    c = f * state[1] + i * g
    squashed = tf.tanh(c)
    return (o * squashed, c), (i, f, g, o, squashed, state[1])


def _lstm_backward(d_state: Tensors, saved: Tensors) -> tuple[Tensors, Tensors]:
    (dh, dc), (i, f, g, o, squashed, c_before) = d_state, saved
    dc += _through_tanh(squashed, dh * o)
    gates = [
        _through_sigmoid(i, dc * g),
        _through_sigmoid(f, dc * c_before),
        _through_tanh(g, dc * i),
        _through_sigmoid(o, dh * squashed),
    ]
    return (tf.concat(gates, axis=1),), (None, dc * f)


def _gru_forward(read: Tensor, recalled: Tensor, state: Tensors) -> tuple[Tensors, Tensors]:
    """n = tanh(read_n + r recalled_n),  h' = z h + (1 - z) n"""
    (xz, xr, xn), (hz, hr, hn) = tf.split(read, 3, axis=1), tf.split(recalled, 3, axis=1)
    z, r = tf.sigmoid(xz + hz), tf.sigmoid(xr + hr)
    n = tf.tanh(xn + r * hn)
    gap = state[0] - n
    return (n + z * gap,), (z, r, n, hn, gap)


def _gru_backward(d_state: Tensors, saved: Tensors) -> tuple[Tensors, Tensors]:
    (dh,), (z, r, n, hn, gap) = d_state, saved
    kept = dh * z
    dn = _through_tanh(n, dh - kept)
    dz, dr = _through_sigmoid(z, dh * gap), _through_sigmoid(r, dn * hn)
    return (tf.concat([dz, dr, dn], axis=1), tf.concat([dz, dr, dn * r], axis=1)), (kept,)


CELLS = {"lstm": Cell(_lstm_forward, _lstm_backward), "gru": Cell(_gru_forward, _gru_backward)}


@tf.autograph.experimental.do_not_convert
def run_layer(
    cell: str, x: Tensor, state: Tensors, weights: Tensors, mask: Tensor = None
) -> tuple[Tensor, list[Tensor]]:
    """`x` `[B, T, F]` to the outputs `[B, T, H]` and the last state.

    `weights` are a Keras cell's kernel, recurrent kernel and bias. A step where `mask` `[B, T]` is false
    is not computed. Its output is that of the last real step, or zero before the first.
    """
    kernel, recurrent, bias = map(tf.convert_to_tensor, weights)
    if FOR_ONNX.get():
        return onnx_layer(cell, x, state, (kernel, recurrent, bias))
    bias, *recurrent_bias = tf.unstack(bias) if cell == "gru" else [bias]
    steps = Steps(x, mask, recurrent.shape[0])
    read = affine(steps.pack(x), kernel, bias)  # [N, gates * H]
    first = [steps.in_order(part) for part in state]
    states = _recurrence(CELLS[cell], steps, len(state))(read, recurrent, *first, *recurrent_bias)
    return steps.unpack(states[0]), [steps.last(*both) for both in zip(states, state, strict=True)]


def _recurrence(cell: Cell, steps: Steps, parts: int) -> Any:
    """A function to each part of the state after every step, `[N, H]`."""
    training = records_gradients()

    @tf.custom_gradient
    def run(*arguments: Tensor) -> Any:
        read, recurrent, *rest = map(tf.stop_gradient, arguments)
        first, bias = rest[:parts], rest[parts:]
        # Answering may take one step a call, which would not repay preparing the kernel.
        recall = repeated_product(recurrent) if training else partial(tf.matmul, b=recurrent)

        def forward(state: Tensors, now: Tensors) -> tuple[Tensors, Tensors]:
            recalled = recall(state[0])
            after, saved = cell.forward(now[0], tf.nn.bias_add(recalled, *bias) if bias else recalled, state)
            return after, [*after, state[0], *saved]

        _, results = steps.sweep(forward, first, [read])
        states, before, saved = results[:parts], results[parts], results[parts + 1 :]

        def gradient(*d_states: Tensor) -> Tensors:
            through_recall = repeated_product(recurrent, transposed=True)

            def backward(d_state: Tensors, now: Tensors) -> tuple[Tensors, Tensors]:
                d_after = [later + own for later, own in zip(d_state, now[:parts], strict=True)]
                d_products, (direct, *others) = cell.backward(d_after, now[parts:])
                dh = through_recall(d_products[-1])
                return [dh if direct is None else dh + direct, *others], d_products

            inputs = [*map(tf.convert_to_tensor, d_states), *saved]
            d_first, d_steps = steps.sweep(backward, list(map(tf.zeros_like, first)), inputs, reverse=True)
            d_products = [steps.join(part) for part in d_steps]
            d_recurrent = summed_outer(steps.join(before), d_products[-1])
            d_bias = [tf.reduce_sum(d_products[-1], axis=0)] if bias else []
            return [d_products[0], d_recurrent, *map(steps.all_rows, d_first), *d_bias]

        return [steps.join(part) for part in states], gradient

    return run
