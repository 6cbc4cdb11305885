"""Letting a decoder copy from its source."""

from keras import ops

from seqyard.ops.backend import Tensor
from seqyard.ops.loss import RULED_OUT


def with_copies(logits: Tensor, copy_scores: Tensor, copy_ids: Tensor) -> Tensor:
    """Log-probabilities `[B, T, V + S]`, from one softmax over `logits` and `copy_scores` `[B, T, S]`.

    The probability of source position i goes to the class `copy_ids[:, i]`. Of the S classes past the
    vocabulary, those that no position names are ruled out.
    """
    batch, steps, known = ops.shape(logits)
    positions = ops.shape(copy_ids)[1]
    shares = ops.softmax(ops.concatenate([logits, copy_scores], axis=-1))
    rows = ops.broadcast_to(ops.arange(batch, dtype="int32")[:, None], (batch, positions))
    places = ops.stack([rows, ops.cast(copy_ids, "int32")], axis=-1)  # [B, S, 2]
    copied = ops.scatter(places, ops.swapaxes(shares[..., known:], 1, 2), (batch, known + positions, steps))
    total = ops.pad(shares[..., :known], [[0, 0], [0, 0], [0, positions]]) + ops.swapaxes(copied, 1, 2)
    named = ops.equal(copy_ids, known + ops.arange(positions, dtype="int32"))  # [B, S]
    exists = ops.concatenate([ops.ones((batch, known), "bool"), named], axis=1)
    return ops.where(exists[:, None], ops.log(total + 1e-20), RULED_OUT)
