"""What evaluation reports. Totals are gathered over a whole split and divided once, so no figure depends on
the batch size."""

import math
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from seqyard.config.schema import Direction
from seqyard.data.batch import Array
from seqyard.errors import InputError, suggest
from seqyard.kinds.predictor import Outcome, Predictor
from seqyard.nests import mapped

Values = dict[str, Any]  # Each metric's value on a split
# Keys that are reported beside the metrics
NOT_METRICS = (
    "step",
    "best_step",
    "split",
    "run",
    "scored_files",
    "data_changed",
    "trained_on",
    "unseen_metrics",
)
INTERVAL = "_interval"  # After a metric's name, the key of its 95% interval
_MOST_LEVELS = 32


@dataclass
class Results:
    """How a model did on one batch."""

    predictor: Predictor
    batch: Any
    losses: Array  # Weighted, and shaped as the mask
    weight: float  # What their sum is divided by
    predictions: Array  # From `Objective.decode`, or the model's own answers where it reads them back

    @classmethod
    def without_loss(cls, predictor: Predictor, batch: Any, predictions: Array) -> "Results":
        return cls(predictor, batch, np.zeros_like(batch.mask), 0.0, predictions)

    @cached_property
    def outcomes(self) -> list[Outcome]:
        """Each example's answer as text. That may take a search, so it is done only on request."""
        return self.predictor.review(self.batch, self.predictions)

    def rows(self, which: Array, weight_of: Callable[[Any], float]) -> "Results":
        """Those of some rows, which are given in rising order."""
        batch, predictions = self.batch.rows(which), mapped(lambda part: part[which], self.predictions)
        return _Part(self.predictor, batch, self.losses[which], weight_of(batch), predictions, self, which)


@dataclass
class _Part(Results):
    whole: Results
    which: Array

    @cached_property
    def outcomes(self) -> list[Outcome]:
        reviewed = self.predictor.reviewed_rows(self.whole.batch)
        return [self.whole.outcomes[at] for at in (np.cumsum(reviewed) - 1)[self.which][reviewed[self.which]]]


class Tally(NamedTuple):
    """A metric as a function of sums, which a bootstrap can redraw quickly."""

    counts: Array  # [groups, N]
    value: Callable[[Array], float]  # From the sum of some groups' counts


def ratio(totals: Sequence[tuple[float, float]]) -> float:
    """The sum of the numerators over the sum of the denominators."""
    above, below = (math.fsum(column) for column in zip(*totals, strict=True))
    return above / (below or 1)


class Baseline(NamedTuple):
    of: str  # The metric that it is the trivial figure for
    method: str  # Such as "the commonest class"


@dataclass(frozen=True)
class Metric:
    """Attributes:
    totals: from a batch's results to some entries, by default `(numerator, denominator)` pairs.
    value: from a whole split's entries to the figure. With no entry, or None, the metric is left out.
    best: which way is better, if that is known.
    style: the format in which a score is printed.
    role: a `score` is printed and can choose the best checkpoint. A `size` says how much was scored. A
        `baseline` is what a trivial method scores. A `detail` is anything else, such as a table.
    text: from a detail's value to what the terminal shows of it, which may be nothing.
    full_text: the same for TensorBoard, if that shows more.
    tag: TensorBoard's name for it, if that is another.
    applies: from a dataset to whether it has this metric, if not every task of the kind does. A task may then
        give the name to a metric of its own.
    tally: from groups of entries to their `Tally`. It only saves time, and a ratio needs none.
    """

    name: str
    totals: Callable[[Results], Iterable[Any]] = lambda _: ()
    value: Callable[[Sequence[Any]], Any] = ratio
    best: Direction | None = None
    style: str = ".4g"
    role: Literal["score", "size", "baseline", "detail"] = "score"
    text: Callable[[Any], str] = lambda _: ""
    tag: str = ""
    applies: Callable[[Any], Any] | None = None
    baseline: Baseline | None = None
    full_text: Callable[[Any], str] | None = None
    tally: Callable[[Sequence[Sequence[Any]]], Tally] | None = None

    def trivially(
        self, method: str, totals: Callable[[Results], Iterable[Any]], applies: Callable[[Any], Any] = bool
    ) -> "Metric":
        """The metric `baseline_NAME`: this one, from the `totals` of a trivial `method`."""
        own = self.applies or bool
        return replace(
            self,
            name=f"baseline_{self.name}",
            totals=totals,
            role="baseline",
            applies=lambda data: own(data) and applies(data),
            baseline=Baseline(self.name, method),
        )


class MetricSet:
    """A task's metrics, in the order in which they are printed."""

    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = {metric.name: metric for metric in metrics}

    def __iter__(self) -> Iterator[Metric]:
        return iter(self._metrics.values())

    def of(self, name: str) -> Metric:
        """A name that is not listed is one of a model's own `measures`."""
        if name in self._metrics:
            return self._metrics[name]
        if name.removesuffix(INTERVAL) in self._metrics:
            return Metric(name, role="detail")
        return (
            by_level(name, name.replace("_", " "), ".3g") if name.endswith("_by_difficulty") else Metric(name)
        )

    def score(self, name: str, setting: str) -> Metric:
        """The metric that the user has named in `setting` to judge runs by."""
        if name not in (known := [metric.name for metric in self if metric.role == "score"]):
            raise InputError(
                f"{setting}: the task has no metric '{name}'.{suggest(name, known)} "
                f"It has: {', '.join(known)}."
            )
        return self._metrics[name]

    def main(self, best_metric: str | None) -> Metric:
        """What a run is judged by: the one that chose its checkpoint, or for the loss the kind's first."""
        is_listed = best_metric in self._metrics and best_metric != LOSS.name
        return self._metrics[best_metric or ""] if is_listed else next(iter(self))

    def among(self, values: Mapping[str, Any], *roles: str) -> list[tuple[Metric, Any]]:
        """Those of `values` that have one of `roles`, each with its metric."""
        found = ((self.of(name), value) for name, value in values.items() if name not in NOT_METRICS)
        return [(metric, value) for metric, value in found if metric.role in roles]

    def baselines(self, values: Mapping[str, Any]) -> dict[str, tuple[str, float]]:
        """For each metric in `values` that has a baseline there, its method and its figure."""
        found = ((metric.baseline, value) for metric, value in self.among(values, "baseline"))
        return {one.of: (one.method, value) for one, value in found if one and one.of in values}

    def baseline_warning(self, values: Mapping[str, Any], name: str | None) -> str | None:
        """A warning if the model is no better than the baseline of `name`, or else than the first one."""
        if not (baselines := self.baselines(values)):
            return None
        metric = self.of(name if name in baselines else next(iter(baselines)))
        (method, trivial), own = baselines[metric.name], values[metric.name]
        if own > trivial if metric.best == "highest" else own < trivial:
            return None
        advice = "Try more steps or more data, and check the data with `seqyard preview`."
        if own == (1 if metric.best == "highest" else 0):
            advice = "Neither makes a mistake, so judge the model on harder examples."
        return (
            f"the model does not beat a trivial baseline: its {metric.name} is {own:{metric.style}}, and "
            f"{method} gives {trivial:{metric.style}}. {advice}"
        )


def by_level(name: str, heading: str, style: str, **fields: Any) -> Metric:
    """A table of means, from entries that are `(level, value)` or `(level, value, weight)`."""

    def means(totals: Sequence[tuple[float, ...]]) -> dict[str, float]:
        levels, values, weights = np.array([(*entry, 1)[:3] for entry in totals], np.float64).T
        return {
            f"{level:.10g}": float(np.average(values[levels == level], weights=weights[levels == level]))
            for level in np.unique(levels)
        }

    def text(table: Mapping[str, float]) -> str:
        listed = "  ".join(f"{level}={value:{style}}" for level, value in table.items())
        is_readable = 1 < len(table) <= _MOST_LEVELS
        return textwrap.fill(f"{heading}: {listed}", 98, subsequent_indent="  ") if is_readable else ""

    return Metric(name, value=means, role="detail", text=text, **fields)


def wrong_places(results: Results) -> Array:
    """For class ids, true at each scored place whose prediction is not its label."""
    return np.asarray((results.batch.mask > 0) & (results.predictions != results.batch.labels))


def _scored_places(results: Results) -> int:
    return int(np.count_nonzero(results.batch.mask > 0))


LOSS = Metric("loss", lambda r: [(r.losses.sum(dtype=np.float64), r.weight)], best="lowest")
TOKEN_ACCURACY = Metric(
    "token_accuracy",
    lambda r: [(wrong_places(r).sum(), _scored_places(r))],
    lambda totals: 1 - ratio(totals),
    best="highest",
    style=".2%",
)
TOKENS = Metric("tokens", lambda r: [_scored_places(r)], sum, role="size")
ROWS = Metric("examples", lambda r: [len(r.batch)], sum, role="size")  # Also those that the loss cannot score
EXAMPLES = Metric("examples", lambda r: [int(r.batch.scored_rows().sum())], sum, role="size")
