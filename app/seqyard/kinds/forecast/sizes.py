"""Choosing the season, the horizon and the context from the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seqyard.data.batch import Array
from seqyard.kinds.forecast.clock import Clock
from seqyard.kinds.forecast.columns import ForecastParams
from seqyard.kinds.forecast.versions import Method

_LONGEST_SEASON = 300
_SEARCHED = 20 * _LONGEST_SEASON  # The latest rows, for a season
_LONG_CONTEXT = 512
_CLEAR = 0.2  # An autocorrelation


@dataclass
class Sizes:
    """In steps. `cycles` are the periods for which a model may learn a fixed pattern."""

    season: int
    horizon: int
    context: int
    cycles: list[float]

    @classmethod
    def of(
        cls, params: ForecastParams, method: Method, clock: Clock, train: Sequence[Array], valid_steps: int
    ) -> "Sizes":
        """`train` has each series' training rows `[T, C]`."""
        steps, periods = int(np.median([len(rows) for rows in train])), clock.periods()
        longest = max(train, key=len)
        if method.suits_short_series:
            most_season, least_context, most_context = len(longest) - 1.0, 48, float(steps)
            chance = 3 / np.sqrt(min(len(longest), _SEARCHED))  # Noise alone gives a third of that.
        else:
            most_season, least_context, most_context, chance = steps / 2, 32, steps / 3, 0
        usual = [
            periods[name]
            for name in ("day", "hour", "week", "year")
            if periods.get(name, np.inf) <= min(_LONGEST_SEASON, most_season)
        ]
        usual.sort(key=lambda length: 2 * length > steps)  # One that has been seen twice comes first.
        season = params.season or (round(usual[0]) if usual else _seen_season(longest, max(_CLEAR, chance)))
        horizon = params.horizon or max(1, min(season if season > 1 else 10, valid_steps, steps // 4))
        most_context = max(most_context, 2 * season * method.suits_short_series)
        most = min(max(2 * horizon, 2 * season, _LONG_CONTEXT), most_context)
        seasons = max(1, round(min(max(4 * horizon, 14 * season, least_context), most) / season))
        cycles = [
            length
            for name, length in periods.items()
            if name != "hour" and round(length) != season and 2 * length <= steps
        ]
        return cls(
            season, horizon, params.context or max(2, seasons * season), [season] * (season > 1) + cycles
        )


def _seen_season(rows: Array, clear: float) -> int:
    """The first lag at which the autocorrelation comes near its highest peak, if that is `clear`, or 1."""
    steps = np.arange(len(rows := rows[-_SEARCHED:]))
    columns = [(column, ~np.isnan(column)) for column in rows.T]
    rests = [
        np.where(has, column - np.polyval(np.polyfit(steps[has], column[has], 1), steps), 0)
        for column, has in columns
        if has.sum() > 8 and np.nanstd(column) > 0
    ]
    if not rests:
        return 1
    power = np.abs(np.fft.rfft(rests, 2 * len(rows))) ** 2
    related = np.fft.irfft(power)[:, : min(_LONGEST_SEASON, len(rows) // 3) + 2]
    related = (related / (related[:, :1] + 1e-30)).mean(axis=0)
    rise = related - np.minimum.accumulate(related)
    is_peak = (related[1:-1] > related[:-2]) & (related[1:-1] >= related[2:])
    peaks = np.flatnonzero(is_peak & (np.minimum(related, rise)[1:-1] > clear)) + 1
    return int(peaks[related[peaks] > 0.9 * related[peaks].max()][0]) if len(peaks) else 1
