"""Answering validation examples with a run and with its export, and comparing the two."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqyard.kinds.metrics import Metric
from seqyard.kinds.predictor import Choice, Predictor

# Rounding differs between the engines, so of two answers that nearly tie, each may choose another.
LEAST_SHARE = 0.995
_TOLERANCE = 2e-3
_ENOUGH_ANSWERS, _ENOUGH_BATCHES = 1000, 8


@dataclass(frozen=True)
class Agreement:
    """Attributes:
    answers: how many were compared.
    same: how many of them are the same. In a float export, so must be the numbers behind them.
    metrics: on those examples, each metric's value for the run and for the export.
    """

    answers: int
    same: int
    metrics: dict[str, tuple[float, float]]

    @property
    def share(self) -> float:
        return self.same / self.answers

    def __str__(self) -> str:
        return f"{self.same:,} of {self.answers:,} validation answers are the run's ({self.share:.2%})"


def agreement(run: Predictor, export: Predictor, batches: Sequence[Any], is_float: bool) -> Agreement:
    """On enough of `batches`, which are drawn at random as they may stand in order of length."""
    metrics = _metrics(run)
    totals: dict[tuple[str, int], list[Any]] = defaultdict(list)
    alike: list[bool] = []
    for number, at in enumerate(random.Random(0).sample(range(len(batches)), len(batches)), 1):
        both = [predictor.replay(batches[at]) for predictor in (run, export)]
        alike += (
            _is_same(ours, theirs, is_float) for ours, theirs in zip(*map(run.choices, both), strict=True)
        )
        for metric in metrics:
            for side, results in enumerate(both):
                totals[metric.name, side] += metric.totals(results)
        if len(alike) >= _ENOUGH_ANSWERS and number >= _ENOUGH_BATCHES:
            break
    values = {
        metric.name: (metric.value(totals[metric.name, 0]), metric.value(totals[metric.name, 1]))
        for metric in metrics
        if totals[metric.name, 0]
    }
    return Agreement(
        len(alike), sum(alike), {name: both for name, both in values.items() if None not in both}
    )


def _metrics(predictor: Predictor) -> list[Metric]:
    task = predictor.data.task
    every = list(task.kind.metrics_for(task, predictor.data))
    return [metric for metric in every if metric.name in predictor.replayed_metrics] or every[:1]


def _is_same(ours: Choice, theirs: Choice, is_float: bool) -> bool:
    (chosen, numbers), (other, other_numbers) = ours, theirs
    if chosen is not None and not is_float:
        return bool(chosen == other)
    # Within a share of their size: 0.2% for a float export, and 5% for int8.
    reach = (_TOLERANCE if is_float else 0.05) * max(1.0, float(np.max(np.abs(numbers), initial=0)))
    return bool(chosen == other) and np.allclose(numbers, other_numbers, 0, reach, equal_nan=True)
