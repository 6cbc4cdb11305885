"""How far a figure would move on other examples like these: the bootstrap (Efron 1979; Koehn 2004)."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import chain, count, islice
from typing import Any, NamedTuple

import numpy as np

from seqyard.data.batch import Array
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.metrics import Metric, Results, Tally
from seqyard.kinds.predictor import Outcome
from seqyard.kinds.protocols import GeneratesText, HasUnits

FEWEST_UNITS = 10
FEWEST_SEEDS = 3  # Where a run either learns or fails, two seeds of each part by chance one time in eight.
_DRAWS = 2000
_MOST_GROUPS = 2000  # More units than this are merged at random, which keeps the variance and saves time.

Interval = tuple[float, float]
Entries = dict[Hashable, list[Any]]  # A metric's, for each unit


class Difference(NamedTuple):
    interval: Interval  # 95%
    p_value: float  # Two-sided


class Breakdown:
    """One metric's entries for each unit of a split, gathered while that is evaluated.

    Attributes:
        outcomes: if it `keeps_outcomes`, each example's, under its unit and its line.
    """

    def __init__(self, metric: Metric, data: Dataset, batches: Sequence[Any], keeps_outcomes: bool) -> None:
        self.metric = metric
        self.entries: Entries = defaultdict(list)
        self.outcomes: dict[Hashable, Outcome] = {}
        self._units = iter(data.units_of(batches) if isinstance(data, HasUnits) else _each_row(batches))
        self._weight_of = data.task.kind.objective(data).weight
        self._keeps_outcomes = keeps_outcomes

    def add(self, results: Results) -> None:
        rows = defaultdict(list)
        for row, unit in enumerate(next(self._units)):
            rows[unit].append(row)
        for unit, which in rows.items():
            part = results.rows(np.array(which), self._weight_of)
            self.entries[unit] += self.metric.totals(part)
            if self._keeps_outcomes and not isinstance(results.predictor, GeneratesText):
                self.outcomes |= {(unit, outcome.line): outcome for outcome in part.outcomes}


def _each_row(batches: Sequence[Any]) -> Iterator[list[int]]:
    numbers = count()
    return (list(islice(numbers, len(batch))) for batch in batches)


def interval(metric: Metric, entries: Entries) -> Interval | None:
    """The 95% interval of a metric, unless there are too few units to tell."""
    if (found := _redrawn(metric, [entries])) is None:
        return None
    low, high = np.quantile(found[0], [0.025, 0.975]).tolist()
    if not metric.style.endswith("%"):
        return low, high
    if low == high and low in (0, 1):  # All went one way. This is Clopper and Pearson's bound for that.
        reach = 1 - 0.025 ** (1 / len(entries))
        return (0.0, reach) if low == 0 else (1 - reach, 1.0)
    return max(low, 0.0), high if found[0].mean() > 1 else min(high, 1.0)


def difference(metric: Metric, first: Entries, other: Entries) -> Difference | None:
    """Of `other`'s figure less `first`'s, each on the same draws of the units."""
    if (found := _redrawn(metric, [first, other])) is None:
        return None
    gains = found[1] - found[0]
    low, high = np.quantile(gains, [0.025, 0.975]).tolist()
    against = int(min((gains <= 1e-12).sum(), (gains >= -1e-12).sum()))
    return Difference((low, high), min(1.0, 2 * (against + 1) / (_DRAWS + 1)))


def difference_of_means(
    metric: Metric, first: Sequence[Entries], other: Sequence[Entries]
) -> Difference | None:
    """The same for the means of two groups of seeds, by Welch's t-test.

    The variance that comes from the choice of examples is added to that of the seeds. Without it, two groups
    whose seeds all agree would differ clearly by one example.
    """
    if (found := _redrawn(metric, [*first, *other])) is None:
        return None
    groups = [
        np.array([metric.value(list(chain.from_iterable(entries.values()))) for entries in group])
        for group in (first, other)
    ]
    gain = float(groups[1].mean() - groups[0].mean())
    # Each part of the variance, with its degrees of freedom
    parts: list[tuple[float, float]] = [
        (values.var(ddof=1) / len(values), len(values) - 1) for values in groups
    ]
    gains = found[len(first) :].mean(axis=0) - found[: len(first)].mean(axis=0)
    parts.append((gains.var(), math.inf))  # The draws have been widened for few units.
    if (error := math.sqrt(sum(variance for variance, _ in parts))) < 1e-12:
        return Difference((gain, gain), float(abs(gain) < 1e-12))
    freedom = 1 / max(1e-4, sum((variance / error**2) ** 2 / degrees for variance, degrees in parts))
    reach = error * 1e-6 * bisect_left(range(10**7), True, key=lambda t: _t_tails(t * 1e-6, freedom) < 0.05)
    return Difference((gain - reach, gain + reach), _t_tails(gain / error, freedom))


def _t_tails(t: float, freedom: float) -> float:
    """The chance that Student's t is further from 0. As an angle, its density is cos ** (freedom - 1)."""

    def area(start: float) -> float:
        angles = np.linspace(start, math.pi / 2, 4001)
        return float(np.trapezoid(np.cos(angles) ** (freedom - 1), angles))

    return area(math.atan(abs(t) / math.sqrt(freedom))) / area(0)


def _redrawn(metric: Metric, systems: Sequence[Entries]) -> Array | None:
    """`[systems, draws]`: each one's figure on units that are drawn with replacement."""
    units = sorted({unit for entries in systems for unit, found in entries.items() if found}, key=repr)
    if len(units) < FEWEST_UNITS:
        return None
    rng, size = np.random.default_rng(0), min(len(units), _MOST_GROUPS)
    groups = np.array_split(rng.permutation(len(units)), size)
    draws = rng.multinomial(size, np.full(size, 1 / size), _DRAWS).astype(np.float64)
    # With few units a bootstrap is too narrow, by about Student's t over z (Hesterberg 2015).
    widening = math.sqrt(size / (size - 1)) * (1 + 1.21 / (size - 1) + 1.44 / (size - 1) ** 2)
    figures = []
    for entries in systems:
        grouped = [[entry for at in group for entry in entries.get(units[at], ())] for group in groups]
        counts, value = metric.tally(grouped) if metric.tally else _tally(metric, grouped)
        whole = value(counts.sum(axis=0))
        figures.append(whole + widening * (np.array(list(map(value, draws @ counts))) - whole))
    return np.array(figures) if np.isfinite(figures).all() else None


def _tally(metric: Metric, groups: Sequence[Sequence[Any]]) -> Tally:
    """Pairs of numbers are summed, if the metric is the same for their sum. Otherwise groups are counted."""
    entries = list(chain.from_iterable(groups))
    if all(
        isinstance(entry, tuple) and len(entry) == 2 and all(map(np.isscalar, entry)) for entry in entries
    ):
        counts = np.array([np.array(group, np.float64).reshape(-1, 2).sum(axis=0) for group in groups])
        if np.isclose(metric.value([tuple(counts.sum(axis=0))]), metric.value(entries)):
            return Tally(counts, lambda sums: metric.value([tuple(sums)]))

    def value(times: Array) -> float:
        drawn = np.repeat(np.arange(len(groups)), times.astype(int))
        found = metric.value([entry for at in drawn.tolist() for entry in groups[at]])
        return math.nan if found is None else float(found)

    return Tally(np.eye(len(groups)), value)
