"""Forecasting the rows that follow a table."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from typing import Any

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.data.reading import listed
from seqyard.data.tables.in_memory import InMemory
from seqyard.data.tables.records import read_table
from seqyard.errors import InputError
from seqyard.kinds.forecast.calibration import Outputs, calibrate, calibrate_by_coverage
from seqyard.kinds.forecast.cells import Cells
from seqyard.kinds.forecast.example import expected_table
from seqyard.kinds.forecast.graphs import finished, unfinished
from seqyard.kinds.forecast.history import histories
from seqyard.kinds.forecast.preprocessor import ForecastPreprocessor
from seqyard.kinds.forecast.recent import Recent, read_recent
from seqyard.kinds.forecast.series import Series, in_units
from seqyard.kinds.metrics import Results
from seqyard.kinds.predictor import Answer, Outcome, Predictor, WorkedExample
from seqyard.kinds.protocols import Choice, Expected, ForecastPlot, ForecastRows, HeatMap
from seqyard.models.compiling import compile_for
from seqyard.objectives.base import Objective

_CHARTS = 3
_PLOTS = 12
_SERIES_A_BATCH = 256


class ForecastPredictor(Predictor):
    data: ForecastPreprocessor

    def forecast(self, table: list[str] | InMemory, encoding: str) -> ForecastRows:
        recent, rows, plots = self._read(table, encoding), list[dict[str, Any]](), list[ForecastPlot]()
        for number, (window, values) in enumerate(self._windows(recent)):
            own = self.data.rows(window, values, np.flatnonzero(~recent.is_closed[number]), recent.style)
            if own:
                own[0] |= _notices(recent, number, is_first=not rows)
            rows += own
            if own and len(plots) < _PLOTS:
                plots += self._plots(window, values)
        return ForecastRows(rows, plots[:_PLOTS])

    def with_history(self, table: InMemory) -> list[dict[str, Any]]:
        recent, found = self._read(table, "utf-8"), list[dict[str, Any]]()
        for number, (window, values) in enumerate(self._windows(recent)):
            if not recent.is_closed[number].all():
                first, *others = histories(self.data, recent, number, window, values)
                found += [first | _notices(recent, number, is_first=not found), *others]
        return found

    def expects(self) -> Expected:
        return expected_table(self.data)

    def forecasts_at(self, series: Series, origins: Array) -> Iterator[tuple[Batch, Array]]:
        """Each series' window at its origin, and the predictions `[B, H, C, Q + 1]` in the table's units."""
        for own in np.split(np.arange(len(origins)), range(_SERIES_A_BATCH, len(origins), _SERIES_A_BATCH)):
            batch = self.data.windows_at(series, own, origins[own])
            has_history = batch.x["observed"].max(axis=1)[:, None, :, None]
            values = in_units(batch, self._predicted(batch), has_history)
            if ((has_history > 0) & ~np.isfinite(values)).any():
                raise InputError(
                    "the table has a value so far from those of training that the forecast overflows. If it "
                    "stands for a missing value, leave its cell empty."
                )
            yield batch, values

    def parse(self, line: str) -> tuple[Any, int]:
        raise InputError("a forecast reads a table as a whole; use `forecast` or `predict`")

    def answer(self, lines: list[str], questions: list[Batch]) -> list[list[Answer]]:
        """Each question is a batch of one window."""
        return [[Answer(self._text(row, self._predicted(row)))] for row in questions]

    def predictions(self, features: Any, outputs: Any, objective: Objective) -> Any:
        return finished(self.model, self.data, features, outputs)

    def replay(self, batch: Batch) -> Results:
        return Results.without_loss(self, batch, self._predicted(batch))

    def choices(self, results: Results) -> Iterable[Choice]:
        return ((None, window) for window in results.predictions)

    def calibrate(self, validation: Sequence[Batch]) -> None:
        if self.data.method.has_mean:
            calibrate(self.model, self._unfinished, validation, self.data.quantiles, self.data.method.slack)
        else:
            calibrate_by_coverage(self.model, self._unfinished, validation)

    def review(self, batch: Batch, predictions: Array) -> list[Outcome]:
        """Each window, with its mean squared error."""
        outcomes = []
        for at in range(len(batch)):
            row = batch.row(at)
            median = self.data.interval(predictions[at])[..., 1]
            error = float(np.square(median - row.labels[0])[row.mask[0] > 0].mean())
            line, expected = self.data.describe(row)
            answer = Answer(self._text(row, predictions[at, None]), details={"mse": error})
            outcomes.append(Outcome(line, answer, expected, not error))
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
        for number, row in enumerate(_spread_over(validation, _CHARTS)):
            column, shown = -number % row.inputs.shape[2], max(3 * row.labels.shape[1], 24)
            plots[f"forecast/{number + 1}"] = ForecastPlot(
                self.data.title(row, column),
                in_units(row, row.inputs, row.x["observed"])[0, -shown:, column],
                in_units(row, row.labels, row.mask)[0, :, column],
                self.data.interval(in_units(row, self._predicted(row)))[0, :, column],
            )
        return plots

    @cached_property
    def _unfinished(self) -> Outputs:
        return compile_for(self.model, partial(unfinished, self.model, self.data))

    def _read(self, table: list[str] | InMemory, encoding: str) -> Recent:
        data, sizes = self.data, self.data.sizes
        if (steps := data.params.horizon or sizes.horizon) > sizes.horizon:
            raise InputError(
                f"params.horizon is {steps}, and the model was built for at most {sizes.horizon}."
            )
        data.outputs()  # It refuses a quantile that the model lacks.
        layout = {**getattr(data.params, "layout", {}), "encoding": encoding}
        if not len(cells := Cells(read_table(table, keep_missing=True, **layout))):
            raise InputError(
                f"{table if isinstance(table, InMemory) else listed(table)} has no rows to forecast from."
            )
        return read_recent(data, cells, steps)

    def _windows(self, recent: Recent) -> Iterator[tuple[Batch, Array]]:
        """Each series' window, and its predictions `[steps, C, Q + 1]`, which are NaN where it is closed."""
        batches = self.forecasts_at(recent.series, recent.origins)
        windows = ((batch.row(row), values[row]) for batch, values in batches for row in range(len(batch)))
        for (window, values), is_closed in zip(windows, recent.is_closed, strict=True):
            yield window, np.where(is_closed[:, None, None], np.nan, values[: len(is_closed)])

    def _predicted(self, batch: Batch) -> Array:
        return np.asarray(self.graphs["predicted"](dict(batch.x)))

    def _text(self, row: Batch, predictions: Array) -> str:
        return self.data.shown(self.data.interval(in_units(row, predictions))[0, :, 0, 1], row)

    def _plots(self, row: Batch, values: Array) -> Iterator[ForecastPlot]:
        history = in_units(row, row.inputs, row.x["observed"])[0, -max(6 * len(values), 48) :]
        for column, quantiles in enumerate(self.data.interval(values).swapaxes(0, 1)):
            unknown = np.full(len(values), np.nan)
            yield ForecastPlot(self.data.title(row, column), history[:, column], unknown, quantiles)


def _notices(recent: Recent, number: int, is_first: bool) -> dict[str, Any]:
    """The first series that is answered has those of the whole table too."""
    notices = [*(recent.notices[None] if is_first else []), *recent.notices[number]]
    return {"notices": list(map(asdict, notices))} if notices else {}


def _spread_over(batches: Sequence[Batch], count: int) -> list[Batch]:
    """Single windows from the beginning of a split to its end."""
    rows = []
    for share in (np.arange(count) + 0.5) / count:
        batch, within = batches[int(share * len(batches))], share * len(batches) % 1
        rows.append(batch.row(int(within * len(batch))))
    return rows
