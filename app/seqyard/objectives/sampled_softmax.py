"""Choosing the classes for a sampled softmax, with shapes that do not depend on the data."""

from typing import NamedTuple

import keras
from keras import ops

from seqyard.backend import Tensor


class Candidates(NamedTuple):
    classes: Tensor  # [S] distinct class ids
    log_inclusion: Tensor  # [S] log of the chance that each was chosen; subtract it from its logit
    labels: Tensor  # the labels as places in `classes`; -1 where a label was out of range


def sample_candidates(
    labels: Tensor, weights: Tensor, samples: int, seed: Tensor, all_labels: Tensor = None
) -> Candidates:
    """Every class in `labels`, and others up to S = size(labels) + `samples`, drawn by `weights` `[V]`.

    This is priority sampling (Duffield, Lund and Thorup 2007). A class's priority is its weight over
    a uniform draw. The top S are kept, and with the next priority as threshold, min(1, weight /
    threshold) acts as the chance of inclusion. The sum of exp(logit) / chance over the kept classes is
    then an unbiased estimate of the softmax's denominator.

    Where `labels` are some rows of `all_labels`, the classes are chosen for all of those.
    """
    total = weights.shape[0]
    flat = ops.reshape(labels if all_labels is None else all_labels, (-1, 1))
    flat = ops.where(ops.logical_and(flat >= 0, flat < total), flat, 0)
    is_label = ops.scatter(flat, ops.ones_like(flat[:, 0]), (total,)) > 0  # [V]
    weights = ops.where(is_label, float("inf"), ops.convert_to_tensor(weights))
    priority = weights / keras.random.uniform((total,), 1e-9, 1.0, seed=seed)

    count = ops.shape(flat)[0] + samples
    count = min(count, total) if isinstance(count, int) else ops.minimum(count, total)
    # The added zero is the threshold when every class is kept.
    top, classes = ops.top_k(ops.concatenate([priority, ops.zeros((1,))]), count + 1)
    classes, threshold = classes[:-1], top[-1]
    inclusion = ops.minimum(1.0, ops.take(weights, classes) / threshold)

    place = ops.scatter(classes[:, None], ops.arange(count, dtype="int32"), (total,))  # [V]
    in_range = ops.logical_and(labels >= 0, labels < total)
    safe = ops.where(in_range, labels, 0)
    return Candidates(classes, ops.log(inclusion), ops.where(in_range, ops.take(place, safe), -1))
