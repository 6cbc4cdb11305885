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
from seqyard.kinds.forecast.series import Rows, Series

_NEVER = np.iinfo(np.int32).max


class Divided(NamedTuple):
    """Split i of series s is from `cuts[s, i]` up to `cuts[s, i + 1]`, which are places in its values."""

    series: Series
    cuts: Array  # [S, 4]

    def origins(self, split: str, is_scaled: Array, context: int, horizon: int) -> Array:
        """Where the first target of each window stands. Each has some history and something to score.

        A split is scored on the windows whose targets all lie in it, or where it is too short, on its first.
        `is_scaled` `[S, C]` tells which columns had training rows.
        """
        series, at, places = self.series, SPLITS.index(split), np.arange(len(self.series.values))
        own = series.series_of(places)
        first, start, end = series.bounds[own], self.cuts[own, at], self.cuts[own, at + 1]
        has_value = ~np.isnan(series.values[:, : series.targets]) & is_scaled[own]
        seen = np.pad(np.cumsum(has_value, axis=0, dtype=np.int32), [(1, 0), (0, 0)])
        history = seen[places] > seen[np.maximum(places - context, first)]
        future = seen[np.maximum(places, np.minimum(places + horizon, end))] > seen[places]
        start = np.where(start > first, start, first + np.minimum(context, end - first) // 2)
        last = end - 1 if split == "train" else np.maximum(start, end - horizon)
        origins = np.flatnonzero((start <= places) & (places <= last) & (history & future).any(axis=1))
        if not len(origins):
            raise InputError(
                f"the {split} split has no value to forecast, of a series with training rows. Give it rows "
                f"in params.split, or a file with --data {split}=FILE."
            )
        return origins


def divide(
    tables: Mapping[str, Cells],
    rows: Mapping[str, Rows],
    targets: int,
    clock: Clock,
    sizes: Sequence[float | str],
) -> Divided:
    """From each split's table and its rows. If `valid` has none, `sizes` cut up the training rows."""
    starts = list(accumulate(map(len, tables.values()), initial=0))

    def where(row: int) -> str:
        at = int(np.searchsorted(starts, row, "right")) - 1
        return list(tables.values())[at].where(row - starts[at])

    series = Series.of(Rows(*map(np.concatenate, zip(*rows.values(), strict=True))), targets, clock, where)
    begins, ended = np.full((len(series.ids), 4), _NEVER, np.int64), np.full(len(series.ids), -np.inf)
    for split, (ids, positions, _) in rows.items():
        own = np.searchsorted(np.array(series.ids, object), ids)
        if len(early := np.flatnonzero(positions <= ended[own])):
            raise InputError(
                f"{tables[split].where(early[0])}: the {split} rows should come after the earlier splits'."
            )
        np.minimum.at(begins[:, SPLITS.index(split)], own, positions)
        np.maximum.at(ended, own, positions)
    if "train" in rows and "valid" not in rows:
        _, positions, values = rows["train"]
        ends = _ends(np.unique(positions[~np.isnan(values[:, :targets]).all(axis=1)]), clock, sizes)
        begins[:, 1 : 1 + len(ends)] = ends
    return Divided(series, series.places_of(np.minimum.accumulate(begins[:, ::-1], axis=1)[:, ::-1]))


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
