"""The matrix product and the cross-entropy, in the forms that TensorFlow's CPU kernels run fastest.

With a large vocabulary, the loss's passes over the logits cost as much as the product that makes them. The
twins in `backend/portable.py` are slower, but can be differentiated twice.
"""

import os
from typing import Any

import numpy as np
import tensorflow as tf
from keras import ops

from seqyard.backend.portable import sums_by_id as sums_by_id
from seqyard.backend.tf.core import FOR_ONNX, Tensor, has_gpu, in_xla

_LARGE = 10**9  # Multiplications
_HAS_AVX512 = not {"AVX512F", "X86_V4"}.isdisjoint(
    np.show_config("dicts")["SIMD Extensions"].get("found", ())
)


def matmul(a: Tensor, b: Tensor, transposed: bool = False) -> Tensor:
    """`a @ b` over the last two axes, which `transposed` swaps in `b`."""
    return tf.matmul(a, b, transpose_b=transposed)


def affine(x: Tensor, kernel: Tensor, bias: Tensor = None, transposed: bool = False) -> Tensor:
    """`x @ kernel + bias` as one product of matrices. A small one is fused with its bias."""
    if len(x.shape) > 2 and not FOR_ONNX.get():
        flat = affine(tf.reshape(x, (-1, x.shape[-1])), kernel, bias, transposed)
        return tf.reshape(flat, (*ops.shape(x)[:-1], flat.shape[-1]))
    rows, is_plain = x.shape[0], transposed or has_gpu() or in_xla() or FOR_ONNX.get()
    if not is_plain and rows and rows % 2 == 0 and rows * kernel.shape[0] * kernel.shape[1] >= _LARGE:
        product = _large_product(x, tf.convert_to_tensor(kernel))
    else:
        product = tf.matmul(x, kernel, transpose_b=transposed)
    return product if bias is None else tf.nn.bias_add(product, bias)


def reversed_rows(x: Tensor, lengths: Tensor) -> Tensor:
    return tf.reverse_sequence(x, lengths, seq_axis=1, batch_axis=0)


def unfused(x: Tensor) -> Tensor:
    """`x`, which Grappler can no longer merge into the operation that reads it. It has no gradient."""
    return tf.raw_ops.Snapshot(input=x)


def transposed_for_products(kernel: Tensor) -> Tensor:
    """Grappler merges a transposition into each product that reads it, which can make those several times
    slower. Only oneDNN's kernels for AVX2 are faster that way."""
    merges = os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1" and not _HAS_AVX512
    return tf.transpose(kernel) if merges else unfused(tf.transpose(kernel))


@tf.custom_gradient
def _large_product(x: Tensor, kernel: Tensor) -> Any:
    """A fused product first reorders its kernel, and for `upstream @ kernel.T` the batched kernel is the
    faster one, but only with AVX-512. Each is worth about a tenth of the product's time."""

    def gradient(upstream: Tensor) -> tuple[Tensor, Tensor]:
        if _HAS_AVX512:
            halves = tf.reshape(upstream, [2, -1, kernel.shape[1]])
            d_x = tf.reshape(tf.matmul(halves, kernel[None], transpose_b=True), x.shape)
        else:
            d_x = tf.matmul(upstream, kernel, transpose_b=True)
        return d_x, tf.matmul(x, upstream, transpose_a=True)

    return unfused(tf.matmul(x, kernel)), gradient


_WORTH_COMPILING = 1_000_000  # Logits, of a fixed shape


@tf.function(jit_compile=True, autograph=False)
def _in_one_pass(shares: Tensor, ids: Tensor, upstream: Tensor) -> Tensor:
    is_label = tf.cast(tf.range(tf.shape(shares)[1]) == ids[:, None], shares.dtype)
    return tf.where(upstream[:, None] == 0, 0.0, (shares - is_label) * upstream[:, None])


@tf.autograph.experimental.do_not_convert
def sparse_cross_entropy(logits: Tensor, ids: Tensor, scored: Tensor) -> Tensor:
    """`logits` `[..., C]` and valid `ids` `[...]` to `[...]`; 0, with no gradient, where not `scored`."""
    flat_ids, flat_scored = tf.reshape(ids, [-1]), tf.reshape(scored, [-1])
    places = tf.stack([tf.range(tf.size(flat_ids)), flat_ids], axis=1)  # [N, 2]

    @tf.custom_gradient
    def entropy(flat: Tensor) -> Any:
        flat = tf.stop_gradient(flat)  # [N, C]
        shares = tf.nn.softmax(flat)
        chosen = tf.where(flat_scored, tf.gather_nd(shares, places), 1.0)

        def from_logits() -> Tensor:
            return tf.where(flat_scored, -tf.gather_nd(tf.nn.log_softmax(flat), places), 0.0)

        def gradient(upstream: Tensor) -> Tensor:
            upstream = tf.where(flat_scored, upstream, 0.0)
            if (logits.shape.num_elements() or 0) >= _WORTH_COMPILING:
                return _in_one_pass(shares, flat_ids, upstream)
            return tf.tensor_scatter_nd_sub(
                tf.math.multiply_no_nan(shares, upstream[:, None]), places, upstream
            )

        # A probability too small for float32 has lost its logarithm.
        return tf.cond(tf.reduce_all(chosen > 1e-30), lambda: 0 - tf.math.log(chosen), from_logits), gradient

    result = tf.reshape(entropy(tf.reshape(logits, [-1, tf.shape(logits)[-1]])), tf.shape(ids))
    result.set_shape(ids.shape)
    return result
