"""Output layers: scoring tokens with their embeddings (Press and Wolf 2017), and copying from the source."""

import numpy as np
from keras import ops

from seqyard.backend import Tensor, affine, sums_by_id
from seqyard.data.batch import Array
from seqyard.data.shapes import Shapes
from seqyard.models.outputs import why_not_step_classes
from seqyard.objectives.base import RULED_OUT


def output_sizes(shapes: Shapes) -> tuple[int, ...]:
    """Of one step's outputs, or a whole sequence's if they are pooled."""
    return (shapes.outputs, shapes.classes) if shapes.output is None else shapes.output


def shaped_outputs(shapes: Shapes, flat: Tensor) -> Tensor:
    """A dense layer's values in the shape and the units of the target of a task of batches."""
    sizes = output_sizes(shapes)
    outputs = ops.reshape(flat, (*ops.shape(flat)[:-1], *sizes))
    if "center" not in shapes.more:
        return outputs
    # Float targets may be in any units, so the layer works in their z-scores.
    center, spread = (np.array(shapes.more[name], np.float32) for name in ("center", "spread"))
    widened = (..., *[None] * (len(sizes) - center.ndim))
    return outputs * spread[widened] + center[widened]


def tied_logits(hidden: Tensor, rows: Tensor, bias: Tensor, dtype: str = "float32") -> Tensor:
    """`[B, T, E]` against `[S, E]`, as one matrix product in `dtype`, to `[B, T, 1, S]`."""
    batch, steps, width = ops.shape(hidden)
    flat = ops.cast(ops.reshape(hidden, (batch * steps, width)), dtype)
    if dtype == "float32":
        flat = affine(flat, rows, bias, transposed=True)
    else:
        flat = ops.cast(affine(flat, ops.cast(rows, dtype), transposed=True), "float32")
        flat = flat if bias is None else ops.add(flat, bias)
    return ops.reshape(flat, (batch, steps, 1, ops.shape(rows)[0]))


def unigram_bias(class_counts: Array) -> Array:
    """The output bias with which a model starts as a unigram model."""
    counts = np.maximum(class_counts, 1)
    return np.asarray(np.log(counts / counts.sum()))


def why_not_language_model(shapes: Shapes) -> str | None:
    """Why a language model cannot serve a task of these shapes, if it cannot."""
    if shapes.output is None and (shapes.tokens is None or shapes.outputs != 1):
        return "it reads token ids [B, T] and names one token a step"
    return why_not_step_classes(shapes)


def with_copies(logits: Tensor, copy_scores: Tensor, copy_ids: Tensor) -> Tensor:
    """Log-probabilities `[B, T, V + S]`, from one softmax over `logits` and `copy_scores` `[B, T, S]`.

    The probability of source position i goes to the class `copy_ids[:, i]`. Of the S classes past the
    vocabulary, those that no position names are ruled out.
    """
    batch, _, known = ops.shape(logits)
    positions = ops.shape(copy_ids)[1]
    shares = ops.softmax(ops.concatenate([logits, copy_scores], axis=-1))
    copied = sums_by_id(
        ops.swapaxes(shares[..., known:], 1, 2), ops.cast(copy_ids, "int32"), known + positions
    )
    total = ops.pad(shares[..., :known], [[0, 0], [0, 0], [0, positions]]) + ops.swapaxes(copied, 1, 2)
    named = ops.equal(copy_ids, known + ops.arange(positions, dtype="int32"))  # [B, S]
    exists = ops.concatenate([ops.ones((batch, known), "bool"), named], axis=1)
    return ops.where(exists[:, None], ops.log(total + 1e-20), RULED_OUT)
