"""Series on a regular grid of times, and the windows that a model reads of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.data.reading import note_loss, warn
from seqyard.data.values import Where
from seqyard.errors import InputError
from seqyard.kinds.forecast.clock import Clock

_SPARSEST = 50  # Steps of the grid for each row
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

    @classmethod
    def of(cls, rows: Rows, targets: int, clock: Clock, where: Where) -> "Series":
        names, series = np.unique(rows.ids, return_inverse=True)
        order = np.lexsort((rows.positions, series))
        series, positions, values = series[order], rows.positions[order], rows.values[order]
        starts = np.searchsorted(series, np.arange(len(names) + 1))
        firsts, lasts = positions[starts[:-1]], positions[starts[1:] - 1]
        bounds = np.concatenate([[0], np.cumsum(lasts - firsts + 1)])
        if bounds[-1] > max(_SPARSEST * len(order), 100_000):
            at = np.where(np.diff(series) == 0, np.diff(positions), 0).argmax()
            raise InputError(
                f"{where(order[at + 1])}: the rows are {clock} apart, but there is none from "
                f"{clock.written(positions[at])} to {clock.written(positions[at + 1])}. Check those "
                "two times."
            )
        places = bounds[series] + positions - firsts[series]
        grid = np.full((bounds[-1], values.shape[1]), np.nan)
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
        return cls(names.tolist(), grid, bounds, firsts, targets)

    @property
    def observed(self) -> Array:
        """`[N]`, true where any target has a value."""
        return np.asarray(~np.isnan(self.values[:, : self.targets]).all(axis=1))

    def value_counts(self) -> Array:
        """`[S]`, the rows of each series that have a value."""
        return np.asarray(np.add.reduceat(self.observed, self.bounds[:-1], dtype=int))

    def series_of(self, places: Array) -> Array:
        return np.asarray(np.searchsorted(self.bounds, places, "right") - 1)

    def positions_of(self, series: Array, places: Array) -> Array:
        return np.asarray(places - self.bounds[series] + self.firsts[series])

    def places_of(self, positions: Array) -> Array:
        """`[S, ...]` on the clock to places in `values`, each within its series or just past it."""
        return np.asarray(np.clip(positions.T - self.firsts, 0, np.diff(self.bounds)) + self.bounds[:-1]).T

    def scales(self, starts: Array, ends: Array) -> Scales:
        """From each series' rows between two places. A column that is constant there has the spread 1."""
        found = np.full((3, len(self.ids), self.values.shape[1]), np.nan)
        for at, (start, end) in enumerate(zip(starts, ends, strict=True)):
            filled = ~np.isnan(rows := self.values[start:end]).all(axis=0)
            if filled.any():
                found[:, at, filled] = [
                    measure(rows[:, filled], axis=0) for measure in (np.nanmean, np.nanstd, np.nanmin)
                ]
        center, spread, lowest = found
        return Scales(
            center, np.where(spread > 1e-9 * np.abs(center), spread, 1.0), np.where(lowest >= 0, 0, NO_FLOOR)
        )

    def windows(
        self, series: Array, origins: Array, ends: Array, context: int, horizon: int, scales: Scales
    ) -> Batch:
        """For each row, the `context` steps before the place `origins`, and the `horizon` steps from it on.

        Targets from `ends` on are not scored, and nor is a column that has no history.
        """
        places, width = origins[:, None] + np.arange(-context, horizon), self.targets
        within = (places >= self.bounds[series, None]) & (places < self.bounds[series + 1, None])
        center, spread, floor = (part[series] for part in scales)
        values = np.where(within[..., None], self.values.take(places, axis=0, mode="clip"), np.nan)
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


def in_units(batch: Batch, values: Array, known: Array | None = None) -> Array:
    """z-scores `[B, T, C, ...]` as the table has them, with NaN where `known` is 0."""
    center, spread = (
        batch.info[name][(slice(None), None, ..., *[None] * (values.ndim - 3))]
        for name in ("center", "spread")
    )
    return np.where(True if known is None else known > 0, values * spread + center, np.nan)


def last_season(batch: Batch, season: int) -> Array:
    """`[B, H, C]`: the latest value at the same point of a season, or failing that, the latest of all."""
    context, horizon = batch.inputs.shape[1], batch.labels.shape[1]
    steps = np.where(batch.x["observed"] > 0, np.arange(context)[:, None], -1)  # [B, L, C]
    steps = np.pad(steps, [(0, 0), (-context % season, 0), (0, 0)], constant_values=-1)
    latest = steps.reshape(len(steps), -1, season, steps.shape[2]).max(axis=1)  # [B, season, C]
    latest = np.where(latest < 0, latest.max(axis=1, keepdims=True), latest)
    return np.take_along_axis(batch.inputs, latest[:, np.arange(horizon) % season], axis=1)
