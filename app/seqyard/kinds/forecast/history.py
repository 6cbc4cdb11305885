"""A series as it was read, beside its forecast, for whoever plots the two."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.kinds.forecast.preprocessor import ForecastPreprocessor
from seqyard.kinds.forecast.recent import Recent

_SHOWN = 100  # Rows of a long series, unless the model reads more or forecasts many


def histories(
    data: ForecastPreprocessor, recent: Recent, number: int, window: Batch, values: Array
) -> Iterator[dict[str, Any]]:
    """One for each target of the series `number`, whose predictions are `values` `[steps, C, Q + 1]`."""
    series, origin, steps = recent.series, recent.origins[number], len(values)
    start = max(series.bounds[number], origin - max(data.sizes.context, 6 * steps, _SHOWN))
    positions = series.positions_of(np.array(number), np.arange(start, origin + steps))
    times = [data.clock.written(position, recent.style) for position in positions]
    # A series that ends before the others has no rows up to its origin.
    read = series.values[start : min(origin, series.bounds[number + 1])]
    past = np.pad(read, [(0, origin - start - len(read)), (0, 0)], constant_values=np.nan)
    for target, intervals in enumerate(data.interval(values).swapaxes(0, 1)):
        history = [
            {"time": time, "value": None if math.isnan(value) else value}
            for time, value in zip(times[:-steps], past[:, target].tolist(), strict=True)
        ]
        forecast = []
        for time, interval in zip(times[-steps:], intervals, strict=True):
            low, median, high = (data.rounded(value, window, target) for value in interval)
            forecast.append({"time": time, "low": low, "median": median, "high": high})
        yield {"name": data.name(series.ids[number], target), "history": history, "forecast": forecast}
