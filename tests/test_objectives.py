"""The CRF, CTC and the losses for floats, against sums over every path and against scikit-learn."""

from itertools import groupby, product

import numpy as np
import pytest
import tensorflow as tf
from sklearn import metrics

from seqyard import CRF, CTC, InputError, QuantileLoss
from seqyard.objectives.labels import BinaryEntropy, LabelEntropy
from seqyard.objectives.regression import AbsoluteError, SquaredError
from support import log_softmax

STEPS = np.array([4, 1, 3], np.int32)
REAL = np.arange(4) < STEPS[:, None]


def loss_of(objective, outputs, labels, mask, **targets):
    given = tf.nest.map_structure(tf.constant, (outputs, {"labels": labels, **targets}, {"labels": mask}))
    values, checks = objective(*given)
    return values.numpy(), {name for name, held in checks.items() if not held}


def normal(*shape, seed=0):
    return (2 * np.random.default_rng(seed).normal(size=shape)).astype(np.float32)


def path_scores(emissions, transitions):
    ends = len(transitions) - 1
    return {
        path: emissions[range(len(path)), path].sum() + transitions[(ends, *path), (*path, ends)].sum()
        for path in product(range(ends), repeat=len(emissions))
    }


@pytest.mark.parametrize("seed", range(3))
def test_the_crf_sums_and_searches_over_every_allowed_path(seed):
    emissions, transitions, allowed = (
        normal(3, 4, 3, seed=seed),
        normal(4, 4, seed=seed + 9),
        np.ones((4, 4), bool),
    )
    allowed[0, 2] = allowed[3, 2] = allowed[1, 3] = not seed
    emissions[~REAL] = np.nan
    labels = np.where(REAL, [[1, 2, 0, 0], [0, 0, 0, 0], [0, 1, 2, 0]], -1).astype(np.int32)
    crf = CRF(allowed)
    losses, failed = loss_of(crf, (emissions, transitions), labels, REAL.astype(np.float32), steps=STEPS)
    best = crf.best_path((tf.constant(emissions), tf.constant(transitions)), tf.constant(STEPS)).numpy()
    assert not failed and (losses >= 0).all() and (best[~REAL] == -1).all()
    for row, n in enumerate(STEPS):
        scores = path_scores(emissions[row, :n], np.where(allowed, transitions, -np.inf))
        wanted = np.logaddexp.reduce(list(scores.values())) - scores[tuple(labels[row, :n])]
        assert losses[row].sum() == pytest.approx(wanted, abs=1e-4)
        assert tuple(best[row, :n]) == max(scores, key=scores.get)


def test_ctc_sums_over_every_path_that_spells_the_target():
    logits, labels = normal(3, 4, 3), np.array([[1, 1, 0], [-1, -1, -1], [0, 1, -1]], np.int32)
    logits[~REAL] = np.nan
    losses, failed = loss_of(CTC(), logits, labels, np.ones(3, np.float32), steps=STEPS)
    assert not failed
    for row, n in enumerate(STEPS):
        logs, target = log_softmax(logits[row, :n]), labels[row][labels[row] >= 0].tolist()
        paths = [p for p in product(range(3), repeat=n) if [c for c, _ in groupby(p) if c != 2] == target]
        assert losses[row] == pytest.approx(
            -np.logaddexp.reduce([logs[range(n), p].sum() for p in paths]), abs=1e-4
        )
    assert CTC().decode(tf.one_hot([[1, 1, 2, 1, 0, 0]], 3)).numpy().tolist() == [[1, -1, -1, 1, 0, -1]]


@pytest.mark.parametrize(
    ("labels", "check"), [([[1, 1, 1]], "labels_fit"), ([[2, -1, -1]], "labels_in_range")]
)
def test_ctc_names_a_target_that_it_cannot_score(labels, check):
    assert (
        check
        in loss_of(
            CTC(), normal(1, 4, 3), np.array(labels), np.ones(1, np.float32), steps=np.array([4], np.int32)
        )[1]
    )


def pinball(y, outputs, **weights):
    return np.mean(
        [metrics.mean_pinball_loss(y, outputs[:, at], alpha=q, **weights) for at, q in enumerate((0.2, 0.9))]
    )


@pytest.mark.parametrize(
    ("objective", "axis", "labels", "oracle"),
    [
        (SquaredError(), (), normal(3, 4, seed=1), metrics.mean_squared_error),
        (AbsoluteError(), (), normal(3, 4, seed=1), metrics.mean_absolute_error),
        (QuantileLoss((0.2, 0.9)), (2,), normal(3, 4, seed=1), pinball),
        (
            BinaryEntropy(),
            (),
            np.eye(3, 4, dtype=np.int32),
            lambda y, z, **w: metrics.log_loss(y, 1 / (1 + np.exp(-z)), **w),
        ),
        (
            LabelEntropy(),
            (2,),
            np.eye(3, 4, dtype=np.int32),
            lambda y, z, **w: metrics.log_loss(y, np.exp(log_softmax(z)), **w),
        ),
    ],
)
def test_a_masked_loss_and_its_assertions(objective, axis, labels, oracle):
    outputs, mask = normal(3, 4, *axis), (REAL * [1, 2, 0.5, 1]).astype(np.float32)
    outputs[~REAL] = np.nan
    losses, failed = loss_of(objective, outputs, labels, mask)
    wanted = oracle(labels[REAL], outputs[REAL], sample_weight=mask[REAL])
    assert not failed and losses.sum() / mask.sum() == pytest.approx(wanted, rel=1e-5)
    assert "loss_finite" in loss_of(objective, outputs, labels, np.ones_like(mask))[1]
    assert "mask_non_negative" in loss_of(objective, outputs, labels, -mask)[1]
    assert "mask_sum" in loss_of(objective, outputs, labels, 0 * mask)[1]


def test_quantiles_must_rise():
    with pytest.raises(InputError, match="should rise"):
        QuantileLoss((0.9, 0.1))
