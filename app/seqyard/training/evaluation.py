"""Scoring a model on a split."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras

from seqyard.config.schema import Settings
from seqyard.data.batch import Array, Batch
from seqyard.errors import ContractError
from seqyard.kinds.base import Kind
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.metrics import Metric, MetricSet, Results, Values
from seqyard.kinds.predictor import Outcome, WorkedExample
from seqyard.kinds.protocols import Calibrates
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.compiling import compile_for, to_compile
from seqyard.models.protocols import measures
from seqyard.objectives.base import Tensors
from seqyard.objectives.checks import first_failed
from seqyard.training.bootstrap import Breakdown
from seqyard.training.failures import BatchFailure

_WORKED_EXAMPLES = 4


class Evaluator:
    def __init__(self, model: SequenceModel, data: Dataset, settings: Settings) -> None:
        kind: Kind = data.task.kind
        self.predictor = kind.predictor(model, data.preprocessor, settings.decoding)
        self._model = model
        self._data = data
        self._metrics = kind.metrics_for(data.task, data)
        self._objective = kind.objective(data)
        # XLA would compile again for each length.
        self._forward = compile_for(
            model, self._run, settings.training.jit and not kind.any_length, kind.any_length
        )

    def __call__(
        self,
        batches: Sequence[Batch],
        split: str,
        mistakes: list[Outcome] | None = None,
        breakdown: Breakdown | None = None,
        only: Sequence[Metric] = (),
    ) -> Values:
        """The values of all metrics, or `only` some. It also adds to any `mistakes` and `breakdown`.

        Raises `BatchFailure` if an assertion fails.
        """
        totals: dict[str, list[Any]] = defaultdict(list)
        seen = 0
        for results, measured in self._results(batches, split):
            for metric in only or self._metrics:
                totals[metric.name] += metric.totals(results)
            for name, entries in _entries(results.batch, measured):
                totals[name] += entries
            if breakdown:
                breakdown.add(results)
            if mistakes is not None:
                placed = (
                    o._replace(place=o.place or (None, n)) for n, o in enumerate(results.outcomes, seen + 1)
                )
                mistakes += (outcome for outcome in placed if not outcome.is_right)
                seen += len(results.outcomes)
        metrics = MetricSet(only) if only else self._metrics
        values = {name: metrics.of(name).value(entries) for name, entries in totals.items() if entries}
        return {name: value for name, value in values.items() if value is not None}

    def validate(self, batches: Sequence[Batch]) -> tuple[Values, list[WorkedExample]]:
        """Calibrates the model if it can be, and returns the metrics' values and a few worked examples."""
        if isinstance(self.predictor, Calibrates):
            self.predictor.calibrate(batches)
        return self(batches, "valid"), self.predictor.worked_examples(batches, _WORKED_EXAMPLES)

    def _results(self, batches: Sequence[Batch], split: str) -> Iterator[tuple[Results, Mapping[str, Array]]]:
        state: State = ()
        any_scored = any(batch.mask.any() for batch in batches)
        for number, batch in enumerate(batches, 1):
            try:
                self._model.require(batch)
            except ContractError as error:
                raise self._data.error_in_batch(error, split, number) from None
            given = to_compile(self._model, batch)
            if not batch.continues:
                state = self._model.initial_state(len(given))
            *outputs, measured, checks, state = self._forward(given.features(), given.y, given.weights, state)
            losses, predictions = keras.tree.map_structure(batch.cut, outputs)
            # It is the whole split that is divided by, so one batch of it may have nothing to score.
            if check := first_failed({**checks, "mask_sum": any_scored}):
                where = f"{split} batch {number}"
                raise BatchFailure(check, batch, losses, self._model, self._objective, where)
            yield Results(self.predictor, batch, losses, self._objective.weight(batch), predictions), measured

    def _run(self, features: Features, targets: Tensors, weights: Tensors, state: State) -> Any:
        model = self._model
        outputs, labels, state = model.for_loss(features, targets["labels"], state, training=False)
        loss = self._objective(outputs, {**targets, "labels": labels}, weights)
        predictions = self.predictor.predictions(features, outputs, self._objective)
        return loss.values, predictions, measures(model, features), loss.checks, state


def _entries(batch: Batch, measured: Mapping[str, Array]) -> Iterator[tuple[str, list[Any]]]:
    """The totals of a model's own measures: for their means, and for their means by difficulty."""
    scored = batch.scored_rows()
    for name, found in measured.items():
        values = found[: len(batch)][scored].tolist()
        yield name, [(value, 1) for value in values]
        if batch.difficulty is not None:
            yield f"{name}_by_difficulty", list(zip(batch.difficulty[scored], values, strict=True))
