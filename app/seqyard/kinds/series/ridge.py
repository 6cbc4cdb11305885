"""Ridge regression for more features than examples, with its penalty chosen by leaving one out.

With the Gram matrix G = X X^T = U diag(e) U^T, each penalty a costs only a few products (Rifkin and
Lippert 2007):

    A = U diag(1 / (e + a)) U^T        weights = X^T A Y
    the error of example i, if it is left out = (A Y)[i] / A[i, i]
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seqyard.data.batch import Array

PENALTIES = np.logspace(-3, 1, 9)  # For rows of length 1
_LEAST_SPREAD = 0.02  # A feature that hardly varies in training must not become huge on new data.
_INTERCEPT = 1e3  # The square of a constant feature, so large that the penalty does not reach it
_MOST_BLENDED = 1000  # Examples


class Solution(NamedTuple):
    """The outputs are `(features - center) * scale @ kernel + bias`."""

    center: Array
    scale: Array
    kernel: Array
    bias: Array
    left_out: Array  # [N, C], each example's outputs if it had been left out


def blended_ridge(
    features: Array, targets: Array, weights: Array, groups: Array, emphases: Sequence[Sequence[float]]
) -> Solution:
    """Solves for each of the `emphases`, and blends the solutions by how well each predicts what is left out.

    Args:
        features: `[N, F]`, which it overwrites.
        targets: `[N, C]`.
        weights: `[N]`, how much each example counts.
        groups: `[F]`, each feature's group.
        emphases: each has a share of the Gram matrix for each group. Many examples try only the first.
    """
    center = features.mean(axis=0)
    features -= center
    scale = 1 / (np.sqrt(np.einsum("nf,nf->f", features, features) / len(features)) + _LEAST_SPREAD)
    scale /= np.sqrt(len(scale))
    features *= scale
    grams = [(own := features[:, groups == group]) @ own.T for group in range(groups.max() + 1)]
    sizes = np.array([max(np.trace(gram) / len(gram), 1e-12) for gram in grams], np.float64)
    shares = np.array(emphases if len(features) <= _MOST_BLENDED else emphases[:1]) / sizes
    root = np.sqrt(weights / weights.mean(), dtype=np.float64)[:, None]  # [N, 1]
    solved = [
        _ridge(root * (sum(map(np.multiply, own, grams)) + _INTERCEPT) * root.T, root * targets)
        for own in shares
    ]
    duals, errors = map(np.array, zip(*solved, strict=True))  # [E, N, C]
    losses = np.square(errors).mean(axis=(1, 2)) + 1e-12
    trust = (losses / losses.min()) ** (-len(features) / 4)  # The square root of a Gaussian likelihood
    trust /= trust.sum()
    kernel = sum(
        part * own[groups, None] * (features.T @ (root * dual).astype(np.float32))
        for part, own, dual in zip(trust, shares, duals, strict=True)
    )
    bias = _INTERCEPT * (root * np.tensordot(trust, duals, 1)).sum(axis=0)
    return Solution(center, scale, np.asarray(kernel), bias, targets - np.tensordot(trust, errors, 1) / root)


def _ridge(gram: Array, targets: Array) -> tuple[Array, Array]:
    """`A Y` and the errors of what is left out, at the penalty where those are least."""
    values, vectors = np.linalg.eigh(gram)
    turned, squares = vectors.T @ targets, np.square(vectors)

    def solved(penalty: float) -> tuple[Array, Array]:
        inverse = 1 / (np.maximum(values, 0) + penalty)
        dual = vectors @ (inverse[:, None] * turned)
        return dual, dual / (squares @ inverse)[:, None]

    return min(map(solved, PENALTIES), key=lambda found: np.square(found[1]).sum())
