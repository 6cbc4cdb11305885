"""Scoring a benchmark's run, in the trained range and past it. Nothing is chosen by these figures."""

import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import islice
from typing import Any

import numpy as np

from seqyard.api.run import Run
from seqyard.data.batch import Array, Batch, StepBatch
from seqyard.errors import CheckFailed, InputError
from seqyard.experiments.benchmark.results import Point, Scores
from seqyard.experiments.benchmark.sizes import state_size
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.examples.dataset import ExampleDataset
from seqyard.kinds.examples.metrics import METRICS
from seqyard.kinds.metrics import Metric, MetricSet
from seqyard.runs.folder import RunFolder
from seqyard.runs.settings import Data
from seqyard.training.scoring import Scoring

_ACCURACIES = ("token_accuracy", "accuracy")
_BY_BIN = next(metric for metric in METRICS if metric.name == "token_accuracy_by_difficulty")
_BINS, _BINS_BEYOND = 4, 8
_EXAMPLES, _TOKENS = (100, 1000), 2**22  # As many harder examples as make these tokens, within those limits
_DRAWN, _AT_ONCE = 2**24, 2**16  # Tokens
_PIECE = 256  # Steps
_LONGEST_WHOLE = 2**14  # For a model that cannot be fed in pieces, whose time may grow with the square


def headline(data: Dataset, best_metric: str | None) -> Metric:
    """The metric in a task's table."""
    metrics: MetricSet = data.task.kind.metrics_for(data.task, data)
    accuracy = next((metric for metric in metrics if metric.name in _ACCURACIES), None)
    return accuracy if accuracy and isinstance(data, ExampleDataset) else metrics.main(best_metric)


def scores_of(
    run: Run, split: str, harder: Mapping[str, Any], examples: int | None, data: Data = ()
) -> dict[str, Any]:
    """`Scores`, as JSON holds them."""
    scoring = Scoring(run, split, data)
    metric = headline(scoring.data, run.settings.training.best_metric)
    beyond = list(_harder_batches(scoring.data, harder, split, examples))
    axis = _axis(scoring.batches, beyond) if isinstance(scoring.data, ExampleDataset) else "length"
    if metric.name in _ACCURACIES and isinstance(scoring.data, ExampleDataset):
        bins, metrics = _Bins(scoring.batches, axis, _BINS), list(dict.fromkeys([*scoring.metrics, _BY_BIN]))
        values = scoring.evaluator(list(map(bins.marked, scoring.batches)), split, only=metrics)
        points = bins.points(values, is_beyond=False)
    else:
        values, points = scoring.evaluator(scoring.batches, split), []
    logged = [record for record in RunFolder(run.path).records() if record["split"] == "train"]
    size, growth = state_size(run.model)
    scores = Scores(
        weights=run.model.count_params(),
        state_size=size,
        state_growth=growth,
        steps=logged[-1]["step"],
        # The first steps include compiling.
        steps_per_second=statistics.median(record["steps_per_second"] for record in logged[1:] or logged),
        metrics={one.name: value for one, value in scoring.metrics.among(values, "score")},
        accuracy=next((values[name] for name in _ACCURACIES if name in values), None),
        value=values.get(metric.name),
        axis=axis,
        by_length=points,
    )
    if beyond:
        try:
            _score_beyond(scores, scoring, metric, _past(scoring.batches, beyond, axis))
        except (CheckFailed, InputError) as error:
            scores.error = str(error).splitlines()[0]
    return asdict(scores)


def _score_beyond(scores: Scores, scoring: Scoring, metric: Metric, batches: list[Batch]) -> None:
    model, bins = scoring.run.model, _Bins(batches, scores.axis, _BINS_BEYOND)
    batches = list(map(bins.marked, batches))
    is_streamed = (
        isinstance(batches[0], StepBatch)
        and "stream" in model.kinds
        and not (model.feeds_back or scores.state_size is None or scores.state_growth)
    )
    longest = max(batch.seq_length.max() for batch in batches)
    if not is_streamed and longest > _LONGEST_WHOLE:
        scores.error = (
            f"it has no state of a fixed size, so it is scored on at most {_LONGEST_WHOLE:,} steps, and the "
            f"harder examples have {longest:,}."
        )
        batches = list(map(_trimmed, _rows(batches, lambda batch: batch.seq_length <= _LONGEST_WHOLE)))
    pieces = [piece for batch in batches for piece in _pieces(batch, is_streamed)]
    values = scoring.evaluator(pieces, "harder", only=[metric, _BY_BIN] if scores.by_length else [metric])
    scores.by_length += bins.points(values, is_beyond=True)
    if not scores.error:
        scores.value_beyond = values.get(metric.name)
        scores.accuracy_beyond = scores.value_beyond if metric.name in _ACCURACIES else None


def _harder_batches(
    data: Dataset, changes: Mapping[str, Any], split: str, examples: int | None
) -> Iterator[Batch]:
    """Few rows at a time if they are long, each batch in order of length and with little padding."""
    if not (changes and isinstance(data, ExampleDataset)):
        return
    sample = islice(data.batches_with(changes, split, 1), 4)
    steps = max((batch.inputs.shape[1] for batch in sample), default=1)
    left = examples or int(np.clip(_TOKENS // steps, *_EXAMPLES))
    rows = int(np.clip(_AT_ONCE // steps, 4, 100))
    for batch in data.batches_with(changes, split, min(left, 100, max(1, _DRAWN // steps))):
        order = np.argsort(batch.seq_length[:left], kind="stable")
        for start in range(0, len(order), rows):
            yield _trimmed(batch.rows(order[start : start + rows]))
        if (left := left - len(order)) == 0:
            return


def _trimmed(batch: Batch) -> Batch:
    """A copy, so that the padding is freed."""
    end = _PIECE * math.ceil(batch.seq_length.max() / _PIECE)
    return _steps(batch, 0, end).rows(np.arange(len(batch))) if isinstance(batch, StepBatch) else batch


def _rows(batches: Sequence[Batch], is_kept: Callable[[Batch], Array]) -> list[Batch]:
    return [batch.rows(which) for batch in batches if len(which := np.flatnonzero(is_kept(batch)))]


def _pieces(batch: Batch, is_streamed: bool) -> list[Batch]:
    """Parts of its steps, through which the model carries its state. Or else a few of its rows at a time."""
    steps = batch.inputs.shape[1]
    if is_streamed:
        size = _PIECE * max(1, _AT_ONCE // 4 // _PIECE // len(batch))  # Longer for few rows
        return [_steps(batch, start, start + size) for start in range(0, steps, size)]
    rows = max(1, _AT_ONCE * _PIECE // steps**2)
    return [batch.rows(slice(start, start + rows)) for start in range(0, len(batch), rows)]


def _steps(batch: Batch, start: int, stop: int) -> Batch:
    cut = {name: batch.x[name][:, start:stop] for name in batch.step_features()}
    lengths = np.clip(batch.seq_length - start, 1, stop - start)
    part = batch.replaced(
        **cut, seq_length=lengths, labels=batch.labels[:, start:stop], mask=batch.mask[:, start:stop]
    )
    return replace(part, continues=start > 0)


def _levels(batch: Batch, axis: str) -> Array:
    return batch.seq_length if axis == "length" or batch.difficulty is None else batch.difficulty


def _highest(batches: Sequence[Batch], axis: str) -> float:
    return float(max(_levels(batch, axis).max() for batch in batches))


def _axis(trained: Sequence[Batch], beyond: Sequence[Batch]) -> str:
    """The length, if the harder examples are longer, or with none if the lengths vary."""
    least = _highest(trained, "length") if beyond else min(batch.seq_length.min() for batch in trained)
    varies = _highest(beyond or trained, "length") > least
    return "length" if varies or trained[0].difficulty is None else "difficulty"


def _past(trained: Sequence[Batch], beyond: list[Batch], axis: str) -> list[Batch]:
    """Many a `harder` only raises the top of a range. Its examples within the trained one are left out."""
    top = _highest(trained, axis)
    if _highest(beyond, axis) <= top:  # They are harder in some other way.
        return beyond
    return _rows(beyond, lambda batch: _levels(batch, axis) > top)


class _Bins:
    """Ranges of lengths that hold about as many examples each. A few lengths each stay apart."""

    def __init__(self, batches: Sequence[Batch], axis: str, count: int) -> None:
        self._axis, self._levels = axis, np.concatenate([_levels(batch, axis) for batch in batches])
        self._tops = np.unique(self._levels)
        if len(self._tops) > 2 * count:
            self._tops = np.unique(np.quantile(self._levels, np.arange(1, count + 1) / count, method="lower"))

    def marked(self, batch: Batch) -> Batch:
        """With each example's bin as its difficulty, by which the metrics are then given."""
        return replace(batch, info={"difficulty": np.searchsorted(self._tops, _levels(batch, self._axis))})

    def points(self, values: Mapping[str, Any], is_beyond: bool) -> list[Point]:
        bins = np.searchsorted(self._tops, self._levels)
        return [
            Point(self._levels[bins == int(at)].min().item(), self._tops[int(at)].item(), accuracy, is_beyond)
            for at, accuracy in values.get(_BY_BIN.name, {}).items()
        ]
