"""Reading the table that a forecast continues, and making sure that it has all that the model needs."""

from typing import NamedTuple

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.reading import listed, warn
from seqyard.data.values.times import TimeStyle
from seqyard.errors import InputError
from seqyard.kinds.forecast.cells import Cells
from seqyard.kinds.forecast.closures import closed_ahead
from seqyard.kinds.forecast.dataset import ForecastDataset
from seqyard.kinds.forecast.reader import Reader
from seqyard.kinds.forecast.series import Rows, Series

_OFTEN_EMPTY = 0.05  # Of the training rows. Then an empty cell is a category, as on a day that is no holiday.


class Recent(NamedTuple):
    series: Series
    origins: Array  # [S], the place after each series' last value
    is_closed: Array  # [S, steps], true at the steps that get no forecast
    style: TimeStyle


def read_recent(data: ForecastDataset, cells: Cells, steps: int) -> Recent:
    reader, context = Reader(cells, data.params, data.fitted, "forecast"), data.sizes.context
    file, rows = cells.where(), reader.rows(data.fitted["scales"])
    if not len(cells):
        raise InputError(f"{file} has no value to forecast from.")
    series = Series.of(rows, len(data.roles.targets), data.clock, cells.where)
    has_value, every = series.observed, np.arange(len(series.ids))
    origins = np.maximum.reduceat(np.where(has_value, np.arange(len(has_value)), -1), series.bounds[:-1]) + 1
    if not origins.all():
        raise InputError(f"{_name(series, int(origins.argmin()), file)} has no value to forecast from.")
    before = origins[:, None] + np.arange(-context, 0)
    observed = has_value.take(before, mode="clip") & (before >= series.bounds[:-1, None])  # [S, L]
    is_closed = closed_ahead(
        data.closures_of(series.ids), series.positions_of(every, origins), observed, steps
    )
    recent = Recent(series, origins, is_closed, reader.style)
    if data.roles.covariates:
        _require_filled_cells(data, recent, rows, cells)
        _require_rows_ahead(data, recent, file)
    if shut := [repr(series.ids[at]) for at in np.flatnonzero(is_closed.all(axis=1))]:
        message = f"a series that is closed for the next {steps} rows gets no forecast: {listed(shut)}."
        if is_closed.all():
            raise InputError(f"{message} Train with a longer params.horizon.")
        warn(message)
    usual = context * (1 - data.closures_of(series.ids).mean(axis=1))
    if 2 * (shares := observed.sum(axis=1) / usual).min() < 1:
        fewest = observed[shares.argmin()].sum()
        warn(
            f"the model reads the last {context} rows, and a series has only {fewest}, "
            "so it may forecast badly."
        )
    return recent


def _require_filled_cells(data: ForecastDataset, recent: Recent, rows: Rows, cells: Cells) -> None:
    """A covariate that is left empty would give a forecast between those of its values."""
    series, origins, is_closed, _ = recent
    own = np.searchsorted(np.array(series.ids, object), rows.ids)
    step = rows.positions - series.positions_of(own, origins[own])
    is_read = (
        (step >= 0) & (step < is_closed.shape[1]) & ~is_closed[own, step.clip(0, is_closed.shape[1] - 1)]
    )
    start, means = 0, data.fitted["covariate_scales"][0]
    for name, categories in data.roles.covariates_in(cells).items():
        span = slice(start, start := start + (1 if categories is None else len(categories)))
        values = rows.values[:, series.targets :][:, span]
        if categories is not None and 1 - sum(means[span]) >= _OFTEN_EMPTY:
            continue
        is_empty = np.isnan(values[:, 0]) if categories is None else ~values.any(axis=1)
        if len(empty := np.flatnonzero(is_read & is_empty)):
            wanted = "a number" if categories is None else f"one of {listed(map(repr, categories))}"
            raise InputError(
                f"{cells.under(name)(empty[0])}: the cell is empty, and the forecast depends on it. "
                f"Fill in {wanted}."
            )


def _require_rows_ahead(data: ForecastDataset, recent: Recent, file: str) -> None:
    series, origins, is_closed, style = recent
    steps = is_closed.shape[1]
    places = origins[:, None] + np.arange(steps)
    is_absent = np.isnan(series.values[:, series.targets :]).any(axis=1).take(places, mode="clip")
    if len(
        lacking := np.flatnonzero(
            ((is_absent | (places >= series.bounds[1:, None])) & ~is_closed).any(axis=1)
        )
    ):
        at = lacking[0]
        needed = series.positions_of(at, places[at][~is_closed[at]])
        first, last = (data.clock.written(position, style) for position in needed[[0, -1]])
        raise InputError(
            f"{_name(series, at, file)} needs {listed(map(repr, data.roles.covariates))} for the "
            f"{len(needed)} rows from {first} to {last}. Add those rows, and leave their targets empty."
        )


def _name(series: Series, at: int, file: str) -> str:
    return f"the series {series.ids[at]!r} of {file}" if series.ids[at] else file
