"""Connectionist temporal classification (Graves et al. 2006), for a target with no alignment.

At each step a model writes a class or a blank. Merging repeats and dropping the blanks gives the answer, and
the loss is minus the log of the total probability of the paths that give the target.
"""

from typing import Any

import numpy as np
from keras import ops

from seqyard.backend import Tensor, scan
from seqyard.data.batch import Array, Batch
from seqyard.objectives.base import Loss, Objective, Tensors, scored_only, weighed

_IMPOSSIBLE = -1e9  # A finite log(0), so that its gradient is too
_ROUNDING = 1e-3  # A probability that is 1 can come out a little above it.


class CTC(Objective):
    """Logits `[B, T, C + 1]`, the last class being the blank, and a mask `[B]`.

    The targets are `labels` `[B, U]`, with -1 after each row's end, and `steps` `[B]`, the real ones of T.
    """

    averaging = "softmax"

    def __call__(self, outputs: Tensor, targets: Tensors, weights: Tensors, training: bool = False) -> Loss:
        mask, labels, steps = weights["labels"], targets["labels"], targets["steps"]
        real = (ops.arange(ops.shape(outputs)[1], dtype="int32") < steps[:, None]) & (mask > 0)[:, None]
        logits = scored_only(ops.cast(outputs, "float32"), ops.cast(real, "float32"))
        losses = -_log_likelihood(ops.log_softmax(logits), labels, real)
        losses = ops.where((losses < 0) & (losses > -_ROUNDING), 0.0, losses)
        loss = weighed(scored_only(losses, mask), mask)
        in_range = ops.all((labels >= -1) & (labels < outputs.shape[-1] - 1), axis=1)
        checks = {
            "labels_in_range": ops.all(in_range | (mask <= 0)),
            "labels_fit": ops.all((_steps_needed(labels, ops) <= steps) | (mask <= 0)),
        }
        return loss._replace(checks={**loss.checks, **checks})

    def decode(self, outputs: Tensor) -> Tensor:
        """The likeliest path `[B, T]`, with -1 for each blank and each repeat."""
        path = ops.cast(ops.argmax(outputs, axis=-1), "int32")
        before = ops.pad(path[:, :-1], [[0, 0], [1, 0]], constant_values=-1)
        return ops.where(ops.equal(path, outputs.shape[-1] - 1) | ops.equal(path, before), -1, path)

    def invalid_labels(self, batch: Batch, model: Any) -> tuple[Array, str]:
        labels, classes, scored = batch.labels, model.shapes.classes, batch.mask[:, None] > 0
        too_long = (_steps_needed(labels, np) > batch.y["steps"])[:, None] & (labels >= 0)
        wanted = f"the classes are 0 to {classes - 1}, and each label or repeat needs a step of the input"
        return scored & ((labels < -1) | (labels >= classes) | too_long), wanted


def _steps_needed(labels: Tensor, library: Any) -> Tensor:
    """One for each label, and one for the blank between two that are the same."""
    repeats = library.equal(labels[:, 1:], labels[:, :-1]) & (labels[:, 1:] >= 0)
    return library.count_nonzero(labels >= 0, axis=1) + library.count_nonzero(repeats, axis=1)


def _log_likelihood(log_shares: Tensor, labels: Tensor, real: Tensor) -> Tensor:
    """The forward algorithm, over the S = 2U + 1 states blank, label 1, blank, label 2, ..., blank."""
    classes = log_shares.shape[-1]
    blanks = ops.full_like(labels, classes - 1)
    states = ops.reshape(ops.stack([blanks, labels], axis=2), (ops.shape(labels)[0], -1))
    states = ops.pad(states, [[0, 0], [0, 1]], constant_values=classes - 1)  # [B, S]
    emitted = ops.einsum("btc,bsc->tbs", log_shares, ops.one_hot(states, classes))
    # A path may leap over a blank, unless the labels on its two sides are the same.
    leaps = ops.where(ops.not_equal(states, _shifted(states, 2, -1)), 0.0, _IMPOSSIBLE)
    place = ops.arange(ops.shape(states)[1], dtype="int32")

    def advance(alpha: Tensor, now: Any) -> Tensor:
        ways = [alpha, _shifted(alpha, 1, _IMPOSSIBLE), _shifted(alpha, 2, _IMPOSSIBLE) + leaps]
        after = ops.logsumexp(ops.stack(ways), axis=0) + now[0]
        return ops.where(now[1][:, None], after, alpha)

    start = ops.where(ops.equal(place, 0), 0.0, _IMPOSSIBLE) + ops.zeros_like(leaps)
    alpha = scan(advance, start, (emitted, ops.transpose(real)))[-1]
    last = 2 * ops.count_nonzero(labels >= 0, axis=1)[:, None]
    return ops.logsumexp(ops.where((place <= last) & (place >= last - 1), alpha, _IMPOSSIBLE), axis=1)


def _shifted(values: Tensor, by: int, fill: float) -> Tensor:
    return ops.pad(values, [[0, 0], [by, 0]], constant_values=fill)[:, :-by]
