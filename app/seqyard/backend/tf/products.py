"""Matrix products, in the forms that TensorFlow's CPU kernels run fastest.

Their twins in `backend/portable.py` say what they compute, and can be differentiated twice.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf
from keras import ops

from seqyard.backend.portable import in_bfloat16
from seqyard.backend.tf.core import FOR_ONNX, Tensor, has_gpu, in_xla, records_gradients
from seqyard.backend.tf.processor import HAS_AVX512, has_bfloat16_unit, uses_onednn

_LARGE_KERNEL, _MANY_ROWS = 2**17, 256
_WORTH_BATCHING = 256  # The width of a kernel. The batched product is compiled for each new number of rows.
_PANEL = 32 if HAS_AVX512 else 16  # Columns: two vectors
_WORTH_PANELS = 2**18  # Weights. A smaller kernel stays in a core's cache, where a copy costs little.


def matmul(a: Tensor, b: Tensor, transposed: bool = False) -> Tensor:
    return _product(a, b, transpose_b=transposed)


def affine(x: Tensor, kernel: Tensor, bias: Tensor = None, transposed: bool = False) -> Tensor:
    """One product of matrices, whatever the rank of `x`. A small one is fused with its bias."""
    if len(x.shape) > 2 and not FOR_ONNX.get():
        flat = affine(tf.reshape(x, (-1, x.shape[-1])), kernel, bias, transposed)
        return tf.reshape(flat, (*ops.shape(x)[:-1], flat.shape[-1]))
    kernel = tf.convert_to_tensor(kernel)
    if _is_large(x, kernel) and _runs_on_onednn() and not (transposed or in_bfloat16(kernel)):
        product = _large_product(x, kernel)
    else:
        product = _product(x, kernel, transpose_b=transposed)
    return product if bias is None else tf.nn.bias_add(product, bias)


def summed_outer(a: Tensor, b: Tensor) -> Tensor:
    """`[N, A]` and `[N, B]` to `[A, B]`, as a kernel's gradient is."""
    return _product(a, b, transpose_a=True)


def repeated_product(kernel: Tensor, transposed: bool = False) -> Callable[[Tensor], Tensor]:
    """A function from `x` to `x @ kernel`, for a few rows at each of many steps. It has no gradient."""
    if not in_bfloat16(kernel):
        return _prepared(kernel, transposed)
    product = _prepared(_rounded(kernel), transposed)
    return lambda x: _rounded_result(product(_rounded(x)), x.dtype)


def _prepared(kernel: Tensor, transposed: bool) -> Callable[[Tensor], Tensor]:
    """oneDNN copies a wide kernel into narrow panels at every product, which for a few rows takes as long
    as multiplying. So the kernel is cut into panels once, and those are multiplied as a batch.

    Filling up a last panel would cost as much as that saves.
    """
    depth, width = kernel.shape[::-1] if transposed else kernel.shape
    if width % _PANEL or depth * width < _WORTH_PANELS or not _runs_on_onednn():
        # Only oneDNN's kernels for AVX2 are as fast where the product itself transposes.
        if transposed and (HAS_AVX512 or not uses_onednn()):
            return partial(tf.matmul, b=_unfused(tf.transpose(kernel)))
        return partial(tf.matmul, b=kernel, transpose_b=transposed)

    if transposed:
        panels = tf.transpose(tf.reshape(kernel, [-1, _PANEL, depth]), [0, 2, 1])
    else:
        panels = tf.transpose(tf.reshape(kernel, [depth, -1, _PANEL]), [1, 0, 2])
    panels = _unfused(panels)  # [P, depth, _PANEL]

    def product(x: Tensor) -> Tensor:
        parts = tf.raw_ops.BatchMatMulV2(x=x, y=panels)  # [P, rows, _PANEL]
        return tf.reshape(tf.transpose(parts, [1, 0, 2]), [-1, width])

    return product


def _product(a: Tensor, b: Tensor, **transposes: bool) -> Tensor:
    if not in_bfloat16(b):
        return tf.matmul(a, b, **transposes)
    return _rounded_result(tf.matmul(_rounded(a), _rounded(b), **transposes), a.dtype)


def _rounded(side: Tensor) -> Tensor:
    """Without a unit for bfloat16, TensorFlow's kernel is slow, or rounds its result toward zero. There
    the rounded values are multiplied in float32, which gives what the unit would."""
    side = tf.cast(side, tf.bfloat16)
    return side if has_gpu() or has_bfloat16_unit() else tf.cast(side, tf.float32)


def _rounded_result(product: Tensor, dtype: Any) -> Tensor:
    return tf.cast(tf.cast(product, tf.bfloat16), dtype)


def _runs_on_onednn() -> bool:
    return uses_onednn() and not (has_gpu() or in_xla() or FOR_ONNX.get())


def _is_large(x: Tensor, kernel: Tensor) -> bool:
    """Where the rows vary, training has many, and answering may have one."""
    has_many_rows = records_gradients() if x.shape[0] is None else x.shape[0] >= _MANY_ROWS
    return bool(
        has_many_rows and x.dtype == tf.float32 and (kernel.shape.num_elements() or 0) >= _LARGE_KERNEL
    )


def _unfused(x: Tensor) -> Tensor:
    """`x`, which Grappler can no longer merge into the operation that reads it. It has no gradient."""
    return tf.raw_ops.Snapshot(input=x)


@tf.custom_gradient
def _large_product(x: Tensor, kernel: Tensor) -> Any:
    """A fused product first reorders its kernel, and for `upstream @ kernel.T` the batched kernel is the
    faster one, but only with AVX-512. Each is worth about a tenth of the product's time."""

    def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
        if HAS_AVX512 and min(kernel.shape) >= _WORTH_BATCHING:
            halves = tf.reshape(upstream, [2 - tf.shape(x)[0] % 2, -1, kernel.shape[1]])
            d_x = tf.reshape(tf.matmul(halves, kernel[None], transpose_b=True), tf.shape(x))
        else:
            d_x = tf.matmul(upstream, kernel, transpose_b=True)
        return d_x, tf.matmul(x, upstream, transpose_a=True)

    return _unfused(tf.matmul(x, kernel)), gradient
