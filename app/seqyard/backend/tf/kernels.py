"""The cross-entropy and a few other operations, in the forms that TensorFlow's CPU kernels run fastest.

With a large vocabulary, the loss's passes over the logits cost as much as the product that makes them. The
twins in `backend/portable.py` are slower, but can be differentiated twice.
"""

from typing import Any

import tensorflow as tf

from seqyard.backend.portable import sums_by_id as sums_by_id
from seqyard.backend.tf.core import Tensor


def reversed_rows(x: Tensor, lengths: Tensor) -> Tensor:
    return tf.reverse_sequence(x, lengths, seq_axis=1, batch_axis=0)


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
