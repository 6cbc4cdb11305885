"""Series on a regular grid of times, and the windows that a model reads of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.data.reading import note_loss, warn
from seqyard.data.values import Where
from seqyard.errors import InputError
from seqyard.kinds.forecast.classical import seasonal_naive
from seqyard.kinds.forecast.clock import Clock
from seqyard.kinds.forecast.sizes import Sizes

_SPARSEST = 50  # Steps of the grid for each row
_MOST_ZEROS = 50_000_000  # Steps of a grid whose absent rows are zeros
_FEW_CLASHES = 0.01  # Of the rows. Local times repeat an hour each autumn.
NO_FLOOR = -1e30


class Rows(NamedTuple):
    """A table's rows, in any order."""

    ids: Array  # [N], of strings
    positions: Array  # [N], on the clock
    values: Array  # [N, C + K], the targets and the covariates, with NaN where one is missing


class Scales(NamedTuple):
    """For each series and column, `[S, C + K]`, what gives its z-scores. A series with no values has NaN."""

    center: Array
    spread: Array
    floor: Array  # 0 for a column that was never negative


@dataclass
class Series:
    """The series one after another in `values`, each with a row for every step up to its last."""

    ids: list[str]
    values: Array  # [N, C + K]
    bounds: Array  # [S + 1], where each begins in `values`
    firsts: Array  # [S], the position on the clock of each one's first row
    targets: int  # C
    has_row: Array  # [N], false where the table had no row

    @classmethod
    def of(cls, rows: Rows, targets: int, clock: Clock, where: Where, absent: str | None = None) -> "Series":
        """If `absent` rows are zero, every series runs from the table's first value to its last."""
        names, series = np.unique(rows.ids, return_inverse=True)
        order = np.lexsort((rows.positions, series))
        series, positions, values = series[order], rows.positions[order], rows.values[order]
        starts = np.searchsorted(series, np.arange(len(names) + 1))
        firsts, lasts = positions[starts[:-1]], positions[starts[1:] - 1]
        filled = positions[~np.isnan(values[:, :targets]).all(axis=1)]
        if fills := absent == "zero" and len(filled):
            firsts, lasts = np.minimum(firsts, filled.min()), np.maximum(lasts, filled.max())
        bounds = np.concatenate([[0], np.cumsum(lasts - firsts + 1)])
        if bounds[-1] > max(_SPARSEST * len(order), _MOST_ZEROS if fills else 100_000):
            at = np.where(np.diff(series) == 0, np.diff(positions), 0).argmax()
            raise InputError(
                f"{where(order[at + 1])}: the rows are {clock} apart, but there is none from "
                f"{clock.written(positions[at])} to {clock.written(positions[at + 1])}. Check those "
                "two times."
            )
        places = bounds[series] + positions - firsts[series]
        grid = np.full((bounds[-1], values.shape[1]), np.nan)
        if fills:
            steps = np.arange(bounds[-1]) + np.repeat(firsts - bounds[:-1], np.diff(bounds))
            grid[(filled.min() <= steps) & (steps <= filled.max()), :targets] = 0
        grid[places] = values
        repeats = np.flatnonzero(np.diff(places) == 0) + 1
        clashes = repeats[~np.isclose(values[repeats], values[repeats - 1], 0, 0, equal_nan=True).all(axis=1)]
        if len(clashes):
            found = (
                f"{where(order[clashes[0]])}: {clock.written(positions[clashes[0]])} has other values at "
                f"{where(order[clashes[0] - 1])}. Rows like it: {len(clashes):,}."
            )
            if len(clashes) > _FEW_CLASHES * len(order):
                raise InputError(
                    f"{found} If there are several series, name the column that tells them apart in "
                    "params.id."
                )
            warn(f"{found} Those times are taken as missing.")
            grid[places[clashes]] = np.nan
        if len(repeats) > len(clashes):
            note_loss(f"Rows left out for repeating another: {len(repeats) - len(clashes):,}")
        return cls(
            names.tolist(), grid, bounds, firsts, targets, np.bincount(places, minlength=len(grid)) > 0
        )

    @cached_property
    def observed(self) -> Array:
        """`[N]`, true where any target has a value."""
        return np.asarray(~np.isnan(self.values[:, : self.targets]).all(axis=1))

    def value_counts(self) -> Array:
        """`[S]`, the rows of each series that have a value."""
        return np.asarray(np.add.reduceat(self.observed, self.bounds[:-1], dtype=int))

    @cached_property
    def _first_rows(self) -> Array:
        rows = np.flatnonzero(self.has_row)
        return np.asarray(rows.take(np.searchsorted(rows, self.bounds[:-1]), mode="clip"))

    def ends(self) -> Array:
        """`[S]`, the place after each series' last value, or 0 if it has none."""
        places = np.where(self.observed, np.arange(len(self.values)), -1)
        return np.asarray(np.maximum.reduceat(places, self.bounds[:-1]) + 1)

    def series_of(self, places: Array) -> Array:
        return np.asarray(np.searchsorted(self.bounds, places, "right") - 1)

    def positions_of(self, series: Array, places: Array) -> Array:
        return np.asarray(places - self.bounds[series] + self.firsts[series])

    def places_of(self, positions: Array) -> Array:
        """`[S, ...]` on the clock to places in `values`, each within its series or just past it."""
        return np.asarray(np.clip(positions.T - self.firsts, 0, np.diff(self.bounds)) + self.bounds[:-1]).T

    def scales(self, starts: Array, ends: Array, by_size: bool = False) -> Scales:
        """From each series' rows between two places."""
        return scales_of_rows([self.values[a:b] for a, b in zip(starts, ends, strict=True)], by_size)

    def up_to(self, ends: Array) -> "Series":
        """Without each series' rows from the place `ends` on. One with no earlier row keeps an empty one."""
        places = np.arange(len(self.values))
        own = self.series_of(places)
        is_kept, is_earlier = (places < np.maximum(ends, self.bounds[:-1] + 1)[own]), places < ends[own]
        values = np.where(is_earlier[:, None], self.values, np.nan)[is_kept]
        bounds = np.concatenate([[0], np.cumsum(np.bincount(own[is_kept]))])
        return Series(self.ids, values, bounds, self.firsts, self.targets, self.has_row[is_kept])

    def windows(
        self,
        series: Array,
        origins: Array,
        ends: Array,
        sizes: Sizes,
        scales: Scales,
        widths: Sequence[int],
        starts: Array | None = None,
    ) -> Batch:
        """For each row, the context before the place `origins`, and the horizon from it on.

        Targets from `ends` on are not scored, and nor is a column that has no history. Rows before `starts`
        are hidden. `scales` are those of each row, and `widths` are `Roles.widths`.
        """
        context, horizon, first = sizes.context, sizes.horizon, self.bounds[series]
        places, width = origins[:, None] + np.arange(-context, horizon), self.targets
        starts = first if starts is None else np.maximum(first, starts)
        within = (places >= starts[:, None]) & (places < self.bounds[series + 1, None])
        center, spread, floor = scales
        values = np.where(within[..., None], self.values.take(places, axis=0, mode="clip"), np.nan)
        past, static = width + widths[0], width + widths[0] + widths[1]
        values[:, context:, past:static] = np.nan
        if widths[2]:
            values[..., static:] = self.values[self._first_rows[series], None, static:]
        floor = np.where((values[:, :context] < 0).any(axis=1), NO_FLOOR, (floor - center) / spread)
        values = ((values - center[:, None]) / spread[:, None]).astype(np.float32)  # [B, L + H, C + K]
        observed, values = ~np.isnan(values[..., :width]), np.nan_to_num(values)
        scored = observed[:, context:] & (places[:, context:] < ends[:, None])[..., None]
        scored &= observed[:, :context].any(axis=1, keepdims=True)
        return Batch(
            {
                "inputs": values[:, :context, :width],
                "seq_length": np.full(len(series), context, np.int32),
                "observed": observed[:, :context].astype(np.float32),
                "position": self.positions_of(series, origins).astype(np.int32),
                **({"covariates": values[..., width:]} if values.shape[2] > width else {}),
                "floor": np.nan_to_num(floor[:, :width]).clip(NO_FLOOR).astype(np.float32),
            },
            {"labels": np.where(scored, values[:, context:, :width], np.float32(0))},
            {"labels": scored.astype(np.float32)},
            {
                "id": np.array([self.ids[at] for at in series], object),
                "center": center[:, :width],
                "spread": spread[:, :width],
            },
        )


def scales_of_rows(parts: Sequence[Array], by_size: bool = False) -> Scales:
    """A column that is constant has the spread 1, or `by_size` its own size if that is not 0."""
    found = np.full((3, len(parts), parts[0].shape[1]), np.nan)
    for at, rows in enumerate(parts):
        if (filled := ~np.isnan(rows).all(axis=0)).any():
            found[:, at, filled] = [
                measure(rows[:, filled], axis=0) for measure in (np.nanmean, np.nanstd, np.nanmin)
            ]
    center, spread, lowest = found
    constant = np.where(by_size & (np.abs(center) > 0), np.abs(center), 1.0)
    spread = np.where(spread > 1e-9 * np.abs(center), spread, constant)
    return Scales(center, spread, np.where(lowest >= 0, 0, NO_FLOOR))


def in_units(batch: Batch, values: Array, known: Array | None = None) -> Array:
    """z-scores `[B, T, C, ...]` as the table has them, with NaN where `known` is 0."""
    center, spread = (
        batch.info[name][(slice(None), None, ..., *[None] * (values.ndim - 3))]
        for name in ("center", "spread")
    )
    return np.where(True if known is None else known > 0, values * spread + center, np.nan)


def last_season(batch: Batch, season: int) -> Array:
    """`[B, H, C]`: the latest value at the same point of a season, or failing that, the latest of all."""
    history = np.where(batch.x["observed"] > 0, batch.inputs, np.nan).swapaxes(1, 2)
    found = seasonal_naive(history.reshape(-1, history.shape[2]), season, batch.labels.shape[1])
    return np.nan_to_num(found).reshape(*history.shape[:2], -1).swapaxes(1, 2)
