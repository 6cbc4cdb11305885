"""Answering validation examples with a run and with its export, and comparing the two."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from seqyard.kinds.dataset import Dataset
from seqyard.kinds.metrics import Metric
from seqyard.kinds.predictor import Predictor
from seqyard.kinds.protocols import Choice
from seqyard.objectives.base import RULED_OUT

# Rounding differs between the engines, so of two answers that nearly tie, each may choose another.
LEAST_SHARE = 0.995
_TOLERANCE = 2e-3
_ENOUGH_ANSWERS, _ENOUGH_BATCHES = 1000, 8


@dataclass(frozen=True)
class Agreement:
    """Attributes:
    edge_answers: how many answers to made-up inputs were compared.
    edge_same: how many of those are the same, which is all unless the export is int8.
    answers: how many validation answers were compared.
    same: how many of those are the same. In a float export, so must be the numbers behind them.
    metrics: on the validation examples, each metric's value for the run and for the export.
    """

    edge_answers: int
    edge_same: int
    answers: int = 0
    same: int = 0
    metrics: dict[str, tuple[float, float]] = field(default_factory=dict)

    @property
    def share(self) -> float:
        """Of the validation answers, or with none, of those to made-up inputs."""
        return self.same / self.answers if self.answers else self.edge_same / self.edge_answers

    def __str__(self) -> str:
        made_up = f"{self.edge_same:,} of {self.edge_answers:,} answers to made-up inputs are the run's"
        valid = f"{self.same:,} of {self.answers:,} validation answers are the run's ({self.share:.2%})"
        return f"{made_up}\n{valid}" if self.answers else made_up


def with_validation(
    so_far: Agreement, data: Dataset, run: Any, export: Any, batches: Sequence[Any], is_float: bool
) -> Agreement:
    """On enough of `batches`, which are drawn at random as they may stand in order of length."""
    metrics = _metrics(data, run)
    totals: dict[tuple[str, int], list[Any]] = defaultdict(list)
    alike: list[bool] = []
    for number, at in enumerate(random.Random(0).sample(range(len(batches)), len(batches)), 1):
        both = [predictor.replay(batches[at]) for predictor in (run, export)]
        alike += (
            is_same(ours, theirs, is_float) for ours, theirs in zip(*map(run.choices, both), strict=True)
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
    known = {name: both for name, both in values.items() if None not in both}
    return replace(so_far, answers=len(alike), same=sum(alike), metrics=known)


def _metrics(data: Dataset, predictor: Predictor) -> list[Metric]:
    every = list(data.task.kind.metrics_for(data.task, data))
    return [metric for metric in every if metric.name in getattr(predictor, "replayed_metrics", ())] or every[
        :1
    ]


def is_same(ours: Choice, theirs: Choice, is_float: bool) -> bool:
    (chosen, numbers), (other, other_numbers) = ours, theirs
    if chosen is not None and not is_float:
        return bool(chosen == other)
    return bool(chosen == other) and is_near(numbers, other_numbers, _TOLERANCE if is_float else 0.05)


def is_near(ours: Any, theirs: Any, share: float = _TOLERANCE) -> bool:
    """Within a `share` of the largest of `ours`, or of 1. A logit that is ruled out sets no scale."""
    sizes = np.abs(ours)
    reach = share * float(np.max(sizes, initial=1, where=sizes < -RULED_OUT / 2))
    return np.shape(ours) == np.shape(theirs) and np.allclose(ours, theirs, 1e-5, reach, equal_nan=True)
