"""Reading the table that a forecast continues, and making sure that it has all that the model needs."""

from collections import defaultdict
from itertools import islice
from typing import NamedTuple

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.reading import listed
from seqyard.data.values.times import TimeStyle
from seqyard.errors import InputError
from seqyard.kinds.forecast.cells import Cells
from seqyard.kinds.forecast.closures import closed_ahead
from seqyard.kinds.forecast.layouts import to_long_layout
from seqyard.kinds.forecast.preprocessor import ForecastPreprocessor
from seqyard.kinds.forecast.reader import Reader
from seqyard.kinds.forecast.series import Rows, Series
from seqyard.notices import Notice

_OFTEN_EMPTY = 0.05  # Of the training rows. Then an empty cell is a category, as on a day that is no holiday.


class Recent(NamedTuple):
    series: Series
    origins: Array  # [S], the place of each series' first forecast
    is_closed: Array  # [S, steps], true at the steps that get no forecast
    style: TimeStyle
    notices: dict[int | None, list[Notice]]  # For each series' number, and under None for the table


def read_recent(data: ForecastPreprocessor, cells: Cells, steps: int) -> Recent:
    to_long_layout(cells, data.params)
    reader, context = Reader(cells, data.params, data.fitted, "forecast"), data.sizes.context
    file, rows = cells.where(), reader.rows(data.fitted["scales"])
    if not len(cells):
        raise InputError(f"{file} has no value to forecast from.")
    series = Series.of(rows, len(data.roles.targets), data.clock, cells.where, data.params.absent)
    every, ends = np.arange(len(series.ids)), series.ends()
    if not ends.all():
        raise InputError(f"{_name(series, int(ends.argmin()), file)} has no value to forecast from.")
    data.require_absent_rule(series, file)
    positions = series.positions_of(every, ends)
    lags = positions.max() - positions if data.fitted.get("end_together") else 0 * positions
    origins, closures = ends + np.where(lags < context, lags, 0), data.closures_of(series.ids)
    before = origins[:, None] + np.arange(-context, 0)
    observed = series.observed.take(before, mode="clip")  # [S, L]
    observed &= (before >= series.bounds[:-1, None]) & (before < ends[:, None])
    is_closed = closed_ahead(closures, series.positions_of(every, origins), observed, steps)
    has_ended, is_shut = lags >= context, is_closed.all(axis=1)
    recent = Recent(series, origins, is_closed | has_ended[:, None], reader.style, defaultdict(list))
    if data.roles.ahead():
        _require_filled_cells(data, recent, rows, cells)
        _require_rows_ahead(data, recent, file)
    for code, which, reason in (
        ("closed_series", is_shut, f"is closed for the next {steps} rows"),
        ("ended_series", has_ended, f"has no value in the table's last {context} rows"),
    ):
        if names := [repr(series.ids[at]) for at in np.flatnonzero(which)]:
            message = f"a series that {reason} gets no forecast: {listed(names)}."
            if recent.is_closed.all():
                raise InputError(f"{message} Train with a longer params.horizon.")
            recent.notices[None].append(Notice(code, message))
    enough = min(context / 2, max(2 * data.sizes.season, 8) if data.method.suits_short_series else context)
    for at in np.flatnonzero(observed.sum(axis=1) < enough * (1 - closures.mean(axis=1))).tolist():
        name = f"the series {series.ids[at]!r}" if series.ids[at] else "the table"
        message = f"the model reads the last {context} rows, and {name} has only {observed[at].sum()}"
        recent.notices[at].append(Notice("short_history", f"{message}, so it may forecast badly."))
    for at, column in np.argwhere(~_has_history(series, before, observed)).tolist():
        message = f"'{data.roles.targets[column]}' has no value in the last {context} rows of its series"
        recent.notices[at].append(Notice("no_history", f"{message}, so it gets no forecast."))
    return recent


def _has_history(series: Series, before: Array, observed: Array) -> Array:
    has_value = ~np.isnan(series.values[:, : series.targets]).take(before, axis=0, mode="clip")
    return np.asarray((has_value & observed[..., None]).any(axis=1))


def _require_filled_cells(data: ForecastPreprocessor, recent: Recent, rows: Rows, cells: Cells) -> None:
    """A covariate that is left empty would give a forecast between those of its values."""
    series, origins, is_closed, *_ = recent
    own = np.searchsorted(np.array(series.ids, object), rows.ids)
    step = rows.positions - series.positions_of(own, origins[own])
    is_read = (
        (step >= 0) & (step < is_closed.shape[1]) & ~is_closed[own, step.clip(0, is_closed.shape[1] - 1)]
    )
    start, means = 0, data.fitted["covariate_scales"][0]
    for name, categories in islice(data.roles.covariates_in(cells).items(), len(data.roles.ahead())):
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


def _require_rows_ahead(data: ForecastPreprocessor, recent: Recent, file: str) -> None:
    series, origins, is_closed, style, _ = recent
    steps = is_closed.shape[1]
    places = origins[:, None] + np.arange(steps)
    known = series.values[:, series.targets :][:, : data.roles.widths()[0]]
    is_absent = np.isnan(known).any(axis=1).take(places, mode="clip")
    if len(
        lacking := np.flatnonzero(
            ((is_absent | (places >= series.bounds[1:, None])) & ~is_closed).any(axis=1)
        )
    ):
        at = lacking[0]
        needed = series.positions_of(at, places[at][~is_closed[at]])
        first, last = (data.clock.written(position, style) for position in needed[[0, -1]])
        raise InputError(
            f"{_name(series, at, file)} needs {listed(map(repr, data.roles.ahead()))} for the "
            f"{len(needed)} rows from {first} to {last}. Add those rows, and leave their targets empty."
        )


def _name(series: Series, at: int, file: str) -> str:
    return f"the series {series.ids[at]!r} of {file}" if series.ids[at] else file
