"""The intervals and p-values, by simulation and against other statistics."""

import math
from functools import partial

import numpy as np
import pytest
import sacrebleu
from scipy import stats
from sklearn.metrics import f1_score

from seqyard.kinds.classify.metrics import METRICS as CLASSIFY
from seqyard.kinds.metrics import Metric, MetricSet
from seqyard.kinds.pairs.metrics import METRICS as PAIRS
from seqyard.kinds.pairs.metrics import _Texts
from seqyard.kinds.words.classes import hits
from seqyard.training import bootstrap
from seqyard.training.bootstrap import difference, difference_of_means, interval
from support import slow

MEAN, SHARE = Metric("mean"), Metric("share", style=".2%")


def by_unit(values):
    return {unit: [(value, 1)] for unit, value in enumerate(values.tolist())}


@pytest.mark.parametrize("size", [12, 100])
def test_equal_systems_differ_about_one_time_in_twenty_and_intervals_cover(size, monkeypatch):
    monkeypatch.setattr(bootstrap, "_DRAWS", 300)
    rng, differ, covered = np.random.default_rng(0), [], []
    for _ in range(400):
        hardness = rng.random(size)  # Both find the same examples hard.
        ours, theirs = rng.normal(hardness, 0.3, (2, size)) if size < 50 else rng.random((2, size)) < hardness
        differ.append(difference(MEAN, by_unit(ours), by_unit(theirs)).p_value < 0.05)
        low, high = interval(MEAN, by_unit(ours))
        covered.append(low <= 0.5 <= high)
    assert 0.02 < np.mean(differ) < 0.08
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.parametrize("size", [500, 20_000], ids=["each its own", "merged"])
def test_a_paired_difference_is_near_the_normal_one(size):
    rng = np.random.default_rng(0)
    ours = rng.normal(0, 10, size)
    gains = rng.normal(size=size)
    gains += 2 * (error := gains.std() / math.sqrt(size)) - gains.mean()
    found = difference(MEAN, by_unit(ours), by_unit(ours + gains))
    assert found.interval == pytest.approx((0.04 * error, 3.96 * error), abs=0.2 * error)
    assert found.p_value == pytest.approx(math.erfc(math.sqrt(2)), abs=0.02)


def test_the_edges():
    same = by_unit(np.arange(50.0))
    assert difference(MEAN, same, same) == ((0, 0), 1)
    assert interval(MEAN, by_unit(np.arange(9.0))) is None
    low, high = interval(SHARE, by_unit(np.zeros(100)))
    assert (low, (1 - high) ** 100) == (0, pytest.approx(0.025))


def test_a_metric_that_is_no_ratio_is_redrawn_whole():
    rng = np.random.default_rng(0)
    x = rng.normal(size=150)
    y = x + rng.normal(size=150)
    found = interval(
        MetricSet(CLASSIFY).of("correlation"), {at: [pair] for at, pair in enumerate(zip(x, y, strict=True))}
    )
    fisher = np.tanh(np.arctanh(np.corrcoef(x, y)[0, 1]) + np.array([-1.96, 1.96]) / math.sqrt(147))
    assert found == pytest.approx(fisher, abs=0.03)


def test_tallies_give_their_libraries_figures_on_a_redrawn_sample():
    rng = np.random.default_rng(0)
    times = rng.multinomial(30, np.full(30, 1 / 30))
    drawn = partial(np.repeat, repeats=times, axis=0)

    def tallied(metric, groups):
        counts, value = metric.tally(list(map(list, groups)))
        return value(times @ counts)

    answers, wanted = rng.choice(list("abcdefgh"), (2, 30))
    found = tallied(
        MetricSet(CLASSIFY).of("macro_f1"), (hits({a}, {b}) for a, b in zip(answers, wanted, strict=True))
    )
    assert found == pytest.approx(f1_score(drawn(wanted), drawn(answers), average="macro"))

    answers, wanted = ([" ".join(rng.choice(["a", "b"], 9)) for _ in range(30)] for _ in range(2))
    groups = [[_Texts(answer, (text,), "13a")] for answer, text in zip(answers, wanted, strict=True)]
    both = drawn(answers).tolist(), [drawn(wanted).tolist()]
    for name, oracle in (("bleu", sacrebleu.corpus_bleu), ("chrf", sacrebleu.corpus_chrf)):
        assert tallied(MetricSet(PAIRS).of(name), groups) == pytest.approx(oracle(*both).score)


@pytest.mark.parametrize("seeds", [(3, 3), (3, 8), (20, 20)])
def test_groups_of_seeds_get_welchs_test_where_the_examples_do_not_matter(seeds):
    rng = np.random.default_rng(0)
    first, other = rng.normal(0, 1, seeds[0]), rng.normal(1, 2, seeds[1])
    found = difference_of_means(
        MEAN, *([by_unit(np.full(10, run)) for run in group] for group in (first, other))
    )
    wanted = stats.ttest_ind(other, first, equal_var=False)
    assert found.p_value == pytest.approx(wanted.pvalue, rel=1e-4)
    assert found.interval == pytest.approx(tuple(wanted.confidence_interval()), abs=1e-4)


def test_groups_whose_seeds_agree_get_the_paired_test_of_the_examples():
    first, other = np.random.default_rng(0).normal(0, 1, (2, 200)) + np.array([[0], [0.15]])
    found = difference_of_means(MEAN, [by_unit(first)] * 3, [by_unit(other)] * 3)
    assert found.interval == pytest.approx(
        tuple(stats.ttest_rel(other, first).confidence_interval()), abs=0.01
    )
    assert difference_of_means(MEAN, [by_unit(first)] * 3, [by_unit(first)] * 3).p_value == 1


@pytest.mark.parametrize("luck", ["graded", slow("all or nothing")])
def test_seeds_of_one_model_seldom_differ_as_groups_though_they_often_do_alone(luck, monkeypatch):
    monkeypatch.setattr(bootstrap, "_DRAWS", 50)
    rng, alone, together, truly = np.random.default_rng(0), [], [], []
    for _ in range(200):
        levels = rng.normal(0, 1, (6, 1)) if luck == "graded" else rng.integers(0, 2, (6, 1))
        figures = levels + rng.normal(0, 1, 12) + rng.normal(0, 0.1, (6, 12))
        runs, better = list(map(by_unit, figures)), list(map(by_unit, figures[3:] + 5))
        alone.append(difference(MEAN, runs[0], runs[3]).p_value < 0.05)
        together.append(difference_of_means(MEAN, runs[:3], runs[3:]).p_value < 0.05)
        truly.append(difference_of_means(MEAN, runs[:3], better).p_value < 0.05)
    assert (np.mean(alone) > 0.4, np.mean(together) < 0.07, np.mean(truly) > 0.9) == (True, True, True)
