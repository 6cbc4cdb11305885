"""Scoring tokens with the table that embeds them (Press and Wolf 2017)."""

from keras import ops

from seqyard.ops.backend import Tensor
from seqyard.ops.products_tf import affine
from seqyard.tasks.shapes import Shapes


def tied_logits(hidden: Tensor, rows: Tensor, bias: Tensor) -> Tensor:
    """`[B, T, E]` against `[S, E]`, as one matrix product, to `[B, T, 1, S]`."""
    batch, steps, width = ops.shape(hidden)
    flat = affine(ops.reshape(hidden, (batch * steps, width)), rows, bias, transposed=True)
    return ops.reshape(flat, (batch, steps, 1, ops.shape(rows)[0]))


def tied_misfit(shapes: Shapes) -> str | None:
    """Why a language model cannot serve a task of these shapes, if it cannot."""
    if shapes.tokens is None or shapes.outputs != 1:
        return "it reads token ids [B, T] and names one token a step"
    return None
