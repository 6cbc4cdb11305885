"""The errors of repeating the last season, which put series of any size on one scale."""

import numpy as np

from seqyard.data.batch import Array
from seqyard.kinds.forecast.series import Series

_OUTGROWN = 20  # Times the spread of the training rows


class NaiveErrors:
    """The mean absolute difference between each value and the one a season before it."""

    def __init__(self, series: Series, season: int) -> None:
        self._bounds = series.bounds
        values, places = series.values[:, : series.targets], np.arange(len(series.values))
        earlier = values.take(places - season, axis=0, mode="clip")
        earlier[places - season < series.bounds[series.series_of(places)]] = np.nan
        changes = np.abs(values - earlier)
        # Each series is summed by itself, or a large one would take the digits of those after it.
        self._sums, self._counts, self._moves = (
            np.concatenate([np.cumsum(part, axis=0) for part in np.split(whole, series.bounds[1:-1])])
            for whole in (np.nan_to_num(changes), ~np.isnan(changes), changes > 0)
        )

    def before(self, series: Array, places: Array) -> Array:
        """`[B, C]`, over the rows of each of `series` before its place. It is 0 with no pair to compare."""
        has_rows = (places > self._bounds[series])[:, None]
        return np.asarray(has_rows * self._sums[places - 1] / np.maximum(self._counts[places - 1], 1))

    def of_moves(self, places: Array) -> Array:
        """`before`, without the pairs that are equal. For sparse demand, it is about the size of a sale."""
        return np.asarray(self._sums[places - 1] / np.maximum(self._moves[places - 1], 1))


def keep_their_scale(series: Series, trained: Array, starts: Array, ends: Array) -> Array:
    """`[S, C]`, false where the rows before the places `trained` say nothing of the size of a later split's.

    An item that was launched after them has errors of thousands of standard deviations.
    """
    values, places = series.values[:, : series.targets], np.arange(len(series.values))
    own = series.series_of(places)
    is_earlier, is_later = places < trained[own], (starts[own] <= places) & (places < ends[own])

    def means(parts: Array, chosen: Array) -> Array:
        counted = chosen[:, None] & ~np.isnan(parts)
        sums, counts = (
            np.add.reduceat(x, series.bounds[:-1], dtype=float)
            for x in (np.where(counted, parts, 0), counted)
        )
        return np.asarray(sums / np.where(counts > 0, counts, np.nan))

    distances = np.abs(values - means(values, is_earlier)[own])
    return ~(means(distances, is_later) > _OUTGROWN * np.sqrt(means(distances**2, is_earlier)))
