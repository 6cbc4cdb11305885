"""Forecasting the rows that follow a table."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.data.reading import listed, warn
from seqyard.data.tables.records import read_table
from seqyard.data.values.times import TimeStyle
from seqyard.errors import InputError
from seqyard.kinds.forecast.cells import Cells
from seqyard.kinds.forecast.dataset import QUANTILES, ForecastDataset
from seqyard.kinds.forecast.reader import BETWEEN_IDS
from seqyard.kinds.forecast.recent import read_recent
from seqyard.kinds.forecast.series import Scales, in_units
from seqyard.kinds.graphs import Spec
from seqyard.kinds.metrics import Results
from seqyard.kinds.predictor import Answer, Outcome, Predictor, Tracer, WorkedExample
from seqyard.kinds.protocols import Choice, ForecastPlot, HeatMap
from seqyard.lazy import Tensor, ops
from seqyard.objectives.base import Objective

if TYPE_CHECKING:
    from seqyard.models.base import Features, SequenceModel

_PLOTS = 3
_SERIES_A_BATCH = 256
_HALF_TRUSTED = 20  # Validation windows times targets


class ForecastPredictor(Predictor):
    data: ForecastDataset

    def __init__(self, model: SequenceModel, data: ForecastDataset) -> None:
        super().__init__(model, data)
        self._objective = data.task.kind.objective(data)
        self._compiled = model.graph_of(self.predicted)

    def predicted(self, features: Features) -> Tensor:
        return self.predictions(features, self.model(features)[0], self._objective)

    def predictions(self, features: Features, outputs: Tensor, objective: Objective) -> Tensor:
        """`[B, H, C, 3]`, with the interval widened by the model's `temperature`."""
        quantiles = objective.decode(ops.cast(outputs, "float32"))
        median = quantiles[..., 1:2]
        return ops.maximum(
            median + (quantiles - median) * self.model.temperature, features["floor"][:, None, :, None]
        )

    def trace(self, graph: Tracer) -> None:
        features, _ = self.model.blank_batch(self.data.sizes.context)
        specs = {name: Spec.like(values, free=1) for name, values in features.items() if name != "asked"}
        graph(self.predicted, {**specs, "floor": Spec((None, len(self.data.roles.targets)), "float32")})

    def replay(self, batch: Batch) -> Results:
        return Results.without_loss(self, batch, self._compiled(dict(batch.x)))

    def choices(self, results: Results) -> Iterable[Choice]:
        return ((None, window) for window in results.predictions)

    def calibrate(self, validation: Sequence[Batch]) -> None:
        """Finds the width at which the interval holds 80% of the validation targets. A few move it less."""
        self.model.temperature.assign(1.0)
        needed, windows = [], 0
        for batch in validation:
            low, median, high = np.moveaxis(
                self._compiled({**batch.x, "floor": batch.x["floor"] - 1e6}), -1, 0
            )
            reach = np.where(batch.labels > median, high - median, median - low)
            needed.append((np.abs(batch.labels - median) / (reach + 1e-9))[batch.mask > 0])
            windows += int(batch.mask.any(axis=1).sum())
        if np.isfinite(width := np.quantile(np.concatenate(needed), QUANTILES[-1] - QUANTILES[0])):
            self.model.temperature.assign(np.clip(width, 0.1, 10) ** (windows / (windows + _HALF_TRUSTED)))

    def parse(self, line: str) -> tuple[Any, int]:
        raise InputError("a forecast reads a table as a whole; use `forecast` or `predict`")

    def answer(self, lines: list[str], questions: list[Batch]) -> list[list[Answer]]:
        """Each question is a batch of one window."""
        return [[self._answer(row, self._compiled(dict(row.x)))] for row in questions]

    def forecast(self, paths: list[str], encoding: str) -> list[dict[str, Any]]:
        data, sizes = self.data, self.data.sizes
        if (steps := data.params.horizon or sizes.horizon) > sizes.horizon:
            raise InputError(
                f"params.horizon is {steps}, and the model was built for at most {sizes.horizon}."
            )
        layout = {**getattr(data.params, "layout", {}), "encoding": encoding}
        if not len(cells := Cells(read_table(paths, keep_missing=True, **layout))):
            raise InputError(f"{listed(paths)} has no rows to forecast from.")
        series, origins, is_closed, style = read_recent(data, cells, steps)
        # A series that is new has only its recent rows to be scaled by.
        known, recent = (
            data.scales_of(series),
            series.scales(np.maximum(origins - sizes.context, series.bounds[:-1]), origins),
        )
        scales = Scales(*np.where(np.isnan(known.center), recent, known))
        rows = []
        for own in np.split(np.arange(len(origins)), range(_SERIES_A_BATCH, len(origins), _SERIES_A_BATCH)):
            batch = series.windows(own, origins[own], origins[own], sizes.context, sizes.horizon, scales)
            has_history = batch.x["observed"].max(axis=1)[:, None, :, None]
            values = in_units(batch, self._compiled(dict(batch.x)), has_history)
            if (has_history.astype(bool) & ~np.isfinite(values)).any():
                raise InputError(
                    f"{listed(paths)} has a value so far from those of training that the forecast overflows. "
                    "If it stands for a missing value, leave its cell empty."
                )
            if not has_history.all():
                warn(
                    f"a column with no value in the last {sizes.context} rows of its series gets no forecast."
                )
            rows += [
                self._row(batch, row, step, values[row, step], style)
                for row, step in np.argwhere(~is_closed[own]).tolist()
            ]
        return rows

    def review(self, batch: Batch, predictions: Array) -> list[Outcome]:
        """Each window, with its mean squared error."""
        outcomes = []
        for at in range(len(batch)):
            row = batch.rows(slice(at, at + 1))
            error = float(np.square(predictions[at, ..., 1] - row.labels[0])[row.mask[0] > 0].mean())
            line, expected = self.data.describe(row)
            outcomes.append(
                Outcome(line, self._answer(row, predictions[at, None]).told(mse=error), expected, not error)
            )
        return outcomes

    def reviewed_rows(self, batch: Batch) -> Array:
        return np.ones(len(batch), bool)

    def ranked(self, mistakes: Sequence[Outcome]) -> list[Outcome]:
        return sorted(mistakes, key=lambda outcome: -(outcome.answer.details or {})["mse"])

    def worked_examples(self, batches: Sequence[Batch], count: int) -> list[WorkedExample]:
        rows = _spread_over(batches, count)
        return [
            WorkedExample(line, answer.text, expected)
            for (line, expected), (answer,) in zip(
                map(self.data.describe, rows), self.answer([], rows), strict=True
            )
        ]

    def charts(
        self, values: Mapping[str, Any], validation: Sequence[Batch]
    ) -> dict[str, HeatMap | ForecastPlot]:
        plots: dict[str, HeatMap | ForecastPlot] = {}
        for number, row in enumerate(_spread_over(validation, _PLOTS)):
            column, shown = -number % row.inputs.shape[2], max(3 * row.labels.shape[1], 24)
            plots[f"forecast/{number + 1}"] = ForecastPlot(
                self.data.title(row, column),
                in_units(row, row.inputs, row.x["observed"])[0, -shown:, column],
                in_units(row, row.labels, row.mask)[0, :, column],
                in_units(row, self._compiled(dict(row.x)))[0, :, column],
            )
        return plots

    def _answer(self, row: Batch, predictions: Array) -> Answer:
        return Answer(self.data.shown(in_units(row, predictions)[0, :, 0, 1], row))

    def _row(self, batch: Batch, row: int, step: int, values: Array, style: TimeStyle) -> dict[str, Any]:
        roles = self.data.roles
        ids = batch.info["id"][row].split(BETWEEN_IDS, len(roles.id) - 1)
        cells: dict[str, Any] = dict(zip(roles.id, ids, strict=False))
        cells[" ".join(roles.time)] = self.data.clock.written(batch.x["position"][row] + step, style)
        for name, spread, (low, median, high) in zip(
            roles.targets, batch.info["spread"][row], values.tolist(), strict=True
        ):
            digits = 4 - math.floor(math.log10(spread))
            for suffix, value in (("", median), ("_q10", low), ("_q90", high)):
                cells[name + suffix] = None if math.isnan(value) else round(value, digits) + 0.0
        return cells


def _spread_over(batches: Sequence[Batch], count: int) -> list[Batch]:
    """Single windows from the beginning of a split to its end."""
    rows = []
    for share in (np.arange(count) + 0.5) / count:
        batch, within = batches[int(share * len(batches))], share * len(batches) % 1
        rows.append(batch.rows(np.array([int(within * len(batch))])))
    return rows
