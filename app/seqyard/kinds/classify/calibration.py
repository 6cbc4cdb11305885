"""Making a classifier's probabilities mean what they say (Guo et al. 2017), and measuring whether they do."""

from collections.abc import Sequence

import numpy as np

from seqyard.data.batch import Array

_BINS = 15


def fitted_temperature(logits: Array, labels: Array) -> float:
    """The divisor of `logits` `[N, C]` that gives the lowest cross-entropy with the class ids `labels` `[N]`.

    As in Platt's method, the labels are taken to be wrong once in N + 2. Otherwise a few examples that are
    all right would make every answer certain.
    """
    logits = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    doubt, own = 1 / (len(labels) + 2), logits[np.arange(len(labels)), labels]
    others = (logits.sum(axis=1) - own) / (logits.shape[1] - 1)
    wanted = np.mean((1 - doubt) * own + doubt * others)
    low, high = -3.0, 3.0  # Its logarithm. The loss is convex, and least where the mean logit is as wanted.
    for _ in range(16):
        middle = (low + high) / 2
        shares = np.exp(logits / np.exp(middle))
        mean = np.mean((shares * logits).sum(axis=1) / shares.sum(axis=1))
        low, high = (middle, high) if mean > wanted else (low, middle)
    return float(np.exp((low + high) / 2))


def gaps(probabilities: Array, happened: Array) -> tuple[Array, int]:
    """In each of 15 equal bins of probability, how much more was expected than happened; and a count."""
    bins = np.clip(np.ceil(probabilities * _BINS).astype(int) - 1, 0, _BINS - 1).ravel()
    return np.bincount(bins, (probabilities - happened).ravel(), _BINS), probabilities.size


def calibration_error(totals: Sequence[tuple[Array, int]]) -> float:
    """The expected calibration error, from each batch's `gaps`."""
    by_bin, counts = zip(*totals, strict=True)
    return float(np.abs(np.sum(by_bin, axis=0)).sum() / sum(counts))
