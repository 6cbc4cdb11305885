"""Telling what it means that a series has no row for a time."""

import numpy as np

from seqyard.data.batch import Array
from seqyard.errors import InputError
from seqyard.kinds.forecast.series import Series
from seqyard.spelling import set_option

_MANY_ABSENT = 0.1  # Of the times within the series
_MOST = 0.8  # Of the series


def require_absent_rule(series: Series, closed: Array, file: str) -> None:
    """Stops if a table looks like sales with no rows for zero. `closed` `[S, slots]` are the closed times."""
    places = np.arange(len(series.values))
    own = series.series_of(places)
    is_open = (places < series.ends()[own]) & ~closed[own, series.positions_of(own, places) % closed.shape[1]]
    absent = int((is_open & ~series.has_row).sum())
    values = series.values[:, : series.targets]
    if absent < max(3, _MANY_ABSENT * is_open.sum()) or (values <= 0).any():
        return
    lowest = np.nanmin(values)
    if lowest <= np.nanmedian(values) / 4 or (lowest <= 2 and not np.nansum(values % 1)):
        raise InputError(
            f"{file}: {absent:,} of {is_open.sum():,} times have no row, and no row has a 0. If those times "
            f"were zero, as in an export of sales, add {set_option({'params.absent': 'zero'})}. "
            f"If their values are unknown, add {set_option({'params.absent': 'missing'})}."
        )


def end_together(series: Series) -> bool:
    """Whether most series run up to the table's last time, but for a pause such as they had before."""
    own = series.series_of(places := np.flatnonzero(series.observed))
    pauses, lasts = np.zeros((2, len(series.ids)), int)
    np.maximum.at(pauses, own[1:], np.where(np.diff(own) == 0, np.diff(places) - 1, 0))
    lasts[own] = series.positions_of(own, places)
    present = np.unique(own)
    return bool(np.mean(lasts[present].max() - lasts[present] <= pauses[present]) >= _MOST)
