"""Matrix products, in the forms that TensorFlow's CPU kernels run fastest.

Their twins in `backend/portable.py` say what they compute, and can be differentiated twice.
"""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from keras import ops

from seqyard.backend.portable import rounded
from seqyard.backend.tf.core import FOR_ONNX, Tensor, has_gpu, in_xla
from seqyard.backend.tf.processor import HAS_AVX512, uses_onednn

_LARGE_KERNEL, _MANY_ROWS = 2**17, 256
_PANEL = 32  # Columns
_WORTH_PANELS = 2**18  # Weights. A smaller kernel stays in a core's cache, where a copy costs little.


def matmul(a: Tensor, b: Tensor, transposed: bool = False) -> Tensor:
    return tf.cast(tf.matmul(*rounded(a, b), transpose_b=transposed), a.dtype)


def affine(x: Tensor, kernel: Tensor, bias: Tensor = None, transposed: bool = False) -> Tensor:
    """One product of matrices, whatever the rank of `x`. A small one is fused with its bias."""
    if len(x.shape) > 2 and not FOR_ONNX.get():
        flat = affine(tf.reshape(x, (-1, x.shape[-1])), kernel, bias, transposed)
        return tf.reshape(flat, (*ops.shape(x)[:-1], flat.shape[-1]))
    a, b = rounded(x, tf.convert_to_tensor(kernel))
    if not transposed and a.dtype == tf.float32 and _is_large(a, b) and _runs_on_onednn():
        product = _large_product(a, b)
    else:
        product = tf.cast(tf.matmul(a, b, transpose_b=transposed), x.dtype)
    return product if bias is None else tf.nn.bias_add(product, bias)


def summed_outer(a: Tensor, b: Tensor) -> Tensor:
    """`[N, A]` and `[N, B]` to `[A, B]`, as a kernel's gradient is."""
    return tf.cast(tf.matmul(*rounded(a, b), transpose_a=True), a.dtype)


def repeated_product(kernel: Tensor, transposed: bool = False) -> Callable[[Tensor], Tensor]:
    """A function from `x` to `x @ kernel`, for a few rows at each of many steps. It has no gradient.

    oneDNN copies a wide kernel into narrow panels at every product, which for a few rows takes as long as
    multiplying. So the kernel is rounded and cut into panels once, and those are multiplied as a batch.
    """
    (kernel,) = rounded(kernel)
    depth, width = kernel.shape[::-1] if transposed else kernel.shape
    if depth * width < _WORTH_PANELS or not _runs_on_onednn():
        # With AVX-512, a product that transposes its kernel can be several times slower.
        if transposed and (HAS_AVX512 or not uses_onednn()):
            kernel, transposed = _unfused(tf.transpose(kernel)), False
        return lambda x: tf.cast(tf.matmul(tf.cast(x, kernel.dtype), kernel, transpose_b=transposed), x.dtype)

    spare = -width % _PANEL
    if transposed:
        cut, axes = tf.reshape(tf.pad(kernel, [[0, spare], [0, 0]]), [-1, _PANEL, depth]), [0, 2, 1]
    else:
        cut, axes = tf.reshape(tf.pad(kernel, [[0, 0], [0, spare]]), [depth, -1, _PANEL]), [1, 0, 2]
    panels = _unfused(tf.transpose(cut, axes))  # [P, depth, _PANEL]

    def product(x: Tensor) -> Tensor:
        parts = tf.raw_ops.BatchMatMulV2(x=tf.cast(x, panels.dtype), y=panels)  # [P, rows, _PANEL]
        whole = tf.reshape(tf.transpose(parts, [1, 0, 2]), [-1, width + spare])
        return tf.cast(whole[:, :width] if spare else whole, x.dtype)

    return product


def _runs_on_onednn() -> bool:
    return uses_onednn() and not (has_gpu() or in_xla() or FOR_ONNX.get())


def _is_large(x: Tensor, kernel: Tensor) -> bool:
    rows = x.shape[0]
    return bool((kernel.shape.num_elements() or 0) >= _LARGE_KERNEL and (rows is None or rows >= _MANY_ROWS))


def _unfused(x: Tensor) -> Tensor:
    """`x`, which Grappler can no longer merge into the operation that reads it. It has no gradient."""
    return tf.raw_ops.Snapshot(input=x)


@tf.custom_gradient
def _large_product(x: Tensor, kernel: Tensor) -> Any:
    """A fused product first reorders its kernel, and for `upstream @ kernel.T` the batched kernel is the
    faster one, but only with AVX-512. Each is worth about a tenth of the product's time."""

    def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
        if HAS_AVX512:
            halves = tf.reshape(upstream, [2 - tf.shape(x)[0] % 2, -1, kernel.shape[1]])
            d_x = tf.reshape(tf.matmul(halves, kernel[None], transpose_b=True), tf.shape(x))
        else:
            d_x = tf.matmul(upstream, kernel, transpose_b=True)
        return d_x, tf.matmul(x, upstream, transpose_a=True)

    return _unfused(tf.matmul(x, kernel)), gradient
