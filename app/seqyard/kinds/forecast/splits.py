"""Splitting series by time, and finding each split's windows."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.values.times import DAY
from seqyard.errors import InputError
from seqyard.kinds.dataset import SPLITS
from seqyard.kinds.forecast.cells import Cells
from seqyard.kinds.forecast.clock import Clock
from seqyard.kinds.forecast.columns import ForecastParams
from seqyard.kinds.forecast.gaps import end_together
from seqyard.kinds.forecast.series import Rows, Series
from seqyard.kinds.forecast.versions import Method
from seqyard.spelling import split_option

_NEVER = np.iinfo(np.int32).max
_MOST = 2 / 3  # Of the series


class Divided(NamedTuple):
    """Split i of series s is from `cuts[s, i]` up to `cuts[s, i + 1]`, which are places in its values."""

    series: Series
    cuts: Array  # [S, 4]

    def as_training(self) -> "Divided":
        """With all its rows in the training split, for a refit."""
        bounds = self.series.bounds
        return Divided(self.series, np.column_stack([bounds[:-1], *[bounds[1:]] * 3]))

    def origins(self, split: str, is_scaled: Array, context: int, horizon: int, warm_up: int) -> Array:
        """Where the first target of each window stands. Each has some history and something to score.

        A split is scored on the windows whose targets all lie in it, or where it is too short, on its first.
        `is_scaled` `[S, C]` tells which columns had training rows. A series' first window has up to
        `warm_up` rows of history.
        """
        series, at, places = self.series, SPLITS.index(split), np.arange(len(self.series.values))
        own = series.series_of(places)
        first, start, end = series.bounds[own], self.cuts[own, at], self.cuts[own, at + 1]
        has_value = ~np.isnan(series.values[:, : series.targets]) & is_scaled[own]
        seen = np.pad(np.cumsum(has_value, axis=0, dtype=np.int32), [(1, 0), (0, 0)])
        history = seen[places] > seen[np.maximum(places - context, first)]
        future = seen[np.maximum(places, np.minimum(places + horizon, end))] > seen[places]
        start = np.where(start > first, start, first + np.minimum(warm_up, (end - first) // 2))
        last = end - 1 if split == "train" else np.maximum(start, end - horizon)
        origins = np.flatnonzero((start <= places) & (places <= last) & (history & future).any(axis=1))
        if not len(origins):
            raise InputError(
                f"the {split} split has no value to forecast, of a series with training rows. Give it rows "
                f"in params.split, or a file with {split_option(split)}."
            )
        return origins


def divide(
    tables: Mapping[str, Cells],
    rows: Mapping[str, Rows],
    targets: int,
    clock: Clock,
    params: ForecastParams,
    has_test: bool,
    method: Method,
) -> Divided:
    """From each split's table and its rows. If `valid` has none, `params.split` cuts up the training rows.

    All series are cut at the same times. If that leaves many with no training rows, or with little of the
    validation, each is cut by the shares of its own rows. Otherwise the others would speak for them.
    """
    starts = list(accumulate(map(len, tables.values()), initial=0))

    def where(row: int) -> str:
        at = int(np.searchsorted(starts, row, "right")) - 1
        return list(tables.values())[at].where(row - starts[at])

    joined = Rows(*map(np.concatenate, zip(*rows.values(), strict=True)))
    series = Series.of(joined, targets, clock, where, params.absent)
    if params.leave_out:
        series = series.up_to(ends_before(series, params.leave_out))
    sizes = params.split[: 2 if has_test else 3]
    begins, ended = np.full((len(series.ids), 4), _NEVER, np.int64), np.full(len(series.ids), -np.inf)
    for split, (ids, positions, _) in rows.items():
        own = np.searchsorted(np.array(series.ids, object), ids)
        if len(early := np.flatnonzero(positions <= ended[own])):
            raise InputError(
                f"{tables[split].where(early[0])}: the {split} rows should come after the earlier splits'."
            )
        np.minimum.at(begins[:, SPLITS.index(split)], own, positions)
        np.maximum.at(ended, own, positions)
    if params.absent == "zero":  # A series may have no row at a split's first time.
        begins[:] = begins.min(axis=0)
    if "train" in rows and "valid" not in rows:
        own = series.series_of(places := np.flatnonzero(series.observed))
        positions = series.positions_of(own, places)
        is_trained = positions < begins[own, 2]
        own, positions = own[is_trained], positions[is_trained]
        ends = _ends(np.unique(positions), clock, sizes)
        begins[:, 1 : 1 + len(ends)] = ends
        validated = (ends[1] if len(ends) > 1 else positions.max() + 1) - ends[0]
        is_far_enough = positions >= ends[0] + int(method.least_reach * validated)
        has_both = np.intersect1d(own[positions < ends[0]], own[is_far_enough])
        if method.aligns_series and _are_shares(sizes) and len(has_both) < _MOST * len(np.unique(own)):
            begins[:, 1 : 1 + len(ends)] = _own_ends(own, positions, len(series.ids), sizes)[:, : len(ends)]
    return Divided(series, series.places_of(np.minimum.accumulate(begins[:, ::-1], axis=1)[:, ::-1]))


def ends_before(series: Series, steps: int) -> Array:
    """`[S]`, the places `steps` before the table's end; or before each series' own, if they end apart.

    For a series that has ended by then, the place lies beyond its rows.
    """
    ends = series.ends()
    if end_together(series):
        last = series.positions_of(np.arange(len(ends)), ends)[ends > 0].max()
        return np.asarray(np.maximum(last - steps - series.firsts, 0) + series.bounds[:-1])
    return np.asarray(np.maximum(ends - steps, series.bounds[:-1]))


def _are_shares(sizes: Sequence[float | str]) -> bool:
    return not isinstance(sizes[0], str) and sum(map(float, sizes)) <= 1 + 1e-9


def _own_ends(own: Array, positions: Array, count: int, sizes: Sequence[float | str]) -> Array:
    """`[S, len(sizes)]`, from the series `own` and the `positions` of the values, which are in order."""
    shares = np.cumsum(np.array(sizes, float))
    starts = np.searchsorted(own, np.arange(count + 1))
    kept = np.rint(np.diff(starts)[:, None] * shares / (1 if len(sizes) == 3 else shares[-1])).astype(int)
    return np.asarray(positions.take(starts[:-1, None] + kept.clip(1) - 1, mode="clip") + 1)


def _ends(times: Array, clock: Clock, sizes: Sequence[float | str]) -> Array:
    """Where each split ends on the clock. With two sizes, validation runs on to the test file.

    Several series are cut at the same times, so it is distinct times that are counted.
    """
    sums = np.cumsum([float(str(size).removesuffix("d")) for size in sizes])
    if isinstance(sizes[0], str):
        if clock.unit != "second":
            raise InputError(f"params.split is in days, and the rows are {clock} apart. Give counts of rows.")
        steps = np.rint(sums * DAY / clock.step)
        elapsed = clock.steps_at(times) - clock.steps_at(times[:1])
        enough = len(times) and steps[-1] <= (clock.steps_at(times[-1:] + 1) - clock.steps_at(times[:1]))[0]
        counts = np.searchsorted(elapsed, steps)
    elif sums[-1] > 1 + 1e-9:
        counts, enough = sums.astype(int), sums[-1] <= len(times)
    else:
        counts = np.rint(sums / (1 if len(sizes) == 3 else sums[-1]) * len(times)).astype(int)
        enough = 2 <= counts[0] < counts[1]
    if not enough:
        asked = ", ".join(size if isinstance(size, str) else f"{size:.10g}" for size in sizes)
        raise InputError(f"{len(times):,} times have a value, which is too few for params.split: {asked}.")
    return np.asarray(np.append(times, times[-1] + 1)[counts[: 3 if len(sizes) == 3 else 1]])
