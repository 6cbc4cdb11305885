"""Activations of the form x share(x), with gradients that reuse the share.

TensorFlow's CPU kernels are not fused, so each operation is a pass through memory, and these make fewer.
With no gradient to take, Keras's own run, which Grappler and onnxruntime can fuse.
"""

import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from seqyard.backend import portable
from seqyard.backend.tf.core import Tensor, records_gradients

_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR

# From x to its share, and to a function that gives x share'(x)
Share = Callable[[Tensor], tuple[Tensor, Callable[[], Tensor]]]


def gelu(x: Tensor, approximate: bool) -> Tensor:
    if not records_gradients():
        return portable.gelu(x, approximate)
    return _times(_sigmoid_of_cubic if approximate else _normal, x)


def silu(x: Tensor) -> Tensor:
    return _times(_sigmoid, x) if records_gradients() else portable.silu(x)


def _times(share_of: Share, x: Tensor) -> Tensor:
    @tf.custom_gradient
    def activation(x: Tensor) -> Any:
        share, change = share_of(x)
        return x * share, lambda upstream: upstream * (share + change())

    return activation(x)


def _normal(x: Tensor) -> Any:
    z = x * math.sqrt(0.5)
    return tf.math.erf(z) * 0.5 + 0.5, lambda: tf.exp(-tf.square(z)) * z * math.pi**-0.5


def _sigmoid_of_cubic(x: Tensor) -> Any:
    """The usual form has (1 + tanh(u / 2)) / 2, which is sigmoid(u)."""
    square = tf.square(x)
    share = tf.sigmoid((square * _CUBIC + _LINEAR) * x)
    return share, lambda: tf.raw_ops.SigmoidGrad(y=share, dy=(square * (3 * _CUBIC) + _LINEAR) * x)


def _sigmoid(x: Tensor) -> Any:
    share = tf.sigmoid(x)
    return share, lambda: tf.raw_ops.SigmoidGrad(y=share, dy=x)
