"""Matrix products, in the forms that TensorFlow's CPU kernels run fastest."""

from typing import Any

import tensorflow as tf

from seqyard.ops.backend_tf import Tensor, has_gpu, in_xla

_LARGE = 10**9  # Multiplications


def affine(x: Tensor, kernel: Tensor, bias: Tensor = None, transposed: bool = False) -> Tensor:
    """`x @ kernel + bias` for a matrix `x`. A small product is fused with its bias."""
    rows, is_plain = x.shape[0], transposed or has_gpu() or in_xla()
    if not is_plain and rows and rows % 2 == 0 and rows * kernel.shape[0] * kernel.shape[1] >= _LARGE:
        product = _large_product(x, tf.convert_to_tensor(kernel))
    else:
        product = tf.matmul(x, kernel, transpose_b=transposed)
    return product if bias is None else tf.nn.bias_add(product, bias)


def unfused(x: Tensor) -> Tensor:
    """`x`, which Grappler can no longer merge into the operation that reads it. It has no gradient."""
    return tf.raw_ops.Snapshot(input=x)


@tf.custom_gradient
def _large_product(x: Tensor, kernel: Tensor) -> Any:
    """A fused product first reorders its kernel, and for `upstream @ kernel.T` the batched kernel is the
    faster one. Each is worth about a tenth of the product's time."""

    def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
        halves = tf.reshape(upstream, [2, -1, kernel.shape[1]])
        d_x = tf.reshape(tf.matmul(halves, kernel[None], transpose_b=True), x.shape)
        return d_x, tf.matmul(x, upstream, transpose_a=True)

    return unfused(tf.matmul(x, kernel)), gradient
