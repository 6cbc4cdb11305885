"""Scoring tokens with the table that embeds them (Press and Wolf 2017)."""

from keras import ops

from seqyard.ops.backend import Tensor
from seqyard.ops.kernels import affine
from seqyard.tasks.shapes import Shapes


def tied_logits(hidden: Tensor, rows: Tensor, bias: Tensor, dtype: str = "float32") -> Tensor:
    """`[B, T, E]` against `[S, E]`, as one matrix product in `dtype`, to `[B, T, 1, S]`."""
    batch, steps, width = ops.shape(hidden)
    flat = ops.cast(ops.reshape(hidden, (batch * steps, width)), dtype)
    if dtype == "float32":
        flat = affine(flat, rows, bias, transposed=True)
    else:
        flat = ops.add(ops.cast(affine(flat, ops.cast(rows, dtype), transposed=True), "float32"), bias)
    return ops.reshape(flat, (batch, steps, 1, ops.shape(rows)[0]))


def tied_misfit(shapes: Shapes) -> str | None:
    """Why a language model cannot serve a task of these shapes, if it cannot."""
    if shapes.tokens is None or shapes.outputs != 1:
        return "it reads token ids [B, T] and names one token a step"
    return None
