"""Scoring forecasts from past origins in the table's units, beside the classical methods."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from seqyard.data.batch import Array
from seqyard.kinds.forecast.classical import exponential_smoothing, seasonal_naive
from seqyard.kinds.forecast.metrics import pinball
from seqyard.kinds.forecast.naive import NaiveErrors
from seqyard.kinds.forecast.predictor import ForecastPredictor
from seqyard.kinds.forecast.preprocessor import INTERVAL
from seqyard.kinds.forecast.series import Series
from seqyard.kinds.forecast.splits import ends_before

METHODS = ("model", "seasonal_naive", "exponential_smoothing")


class Window(NamedTuple):
    """The forecasts from one origin. N counts the columns of each series that has a history there."""

    origin: str | float | None  # The first time that is forecast, if it is that of all series
    names: list[str]  # [N]
    history: Array  # [N, T]
    actual: Array  # [N, H]
    forecasts: Array  # [methods, N, H]. The model's is its median.
    mean: Array  # [N, H]
    interval: Array  # [N, H, 3]
    naive_error: Array  # [N]


def window_before(predictor: ForecastPredictor, series: Series, steps: int) -> Window:
    """The forecasts from `steps` before the end of the series, by a model that has not seen those steps."""
    data, every = predictor.data, np.arange(len(series.ids))
    sizes, origins = data.sizes, ends_before(series, steps)
    predictions = np.concatenate([values for _, values in predictor.forecasts_at(series, origins)])
    length = max(sizes.context, min(int((origins - series.bounds[:-1]).max()), max(20 * sizes.season, 200)))
    places = origins[:, None] + np.arange(-length, sizes.horizon)
    within = (places >= series.bounds[:-1, None]) & (places < series.bounds[1:, None])
    values = np.where(
        within[..., None], series.values[:, : series.targets].take(places, 0, mode="clip"), np.nan
    )
    is_scored = ~np.isnan(predictions[:, 0, :, 0]) & ~np.isnan(values[:, length:]).all(axis=1)  # [S, C]
    values, predictions = (part.swapaxes(1, 2)[is_scored] for part in (values, predictions))
    history, interval = values[:, :length], data.interval(predictions)
    classical = [
        method(history, sizes.season, sizes.horizon) for method in (seasonal_naive, exponential_smoothing)
    ]
    floor = np.where((history < 0).any(axis=1, keepdims=True), -np.inf, 0)
    times = np.unique(series.positions_of(every, origins)[is_scored.any(axis=1)])
    return Window(
        data.clock.written(times[0]) if len(times) == 1 else None,
        [data.name(series.ids[own], column) for own, column in np.argwhere(is_scored)],
        history[:, -sizes.context :],
        values[:, length:],
        np.stack([interval[..., 1], *np.maximum(classical, floor)]),
        data.mean(predictions),
        interval,
        NaiveErrors(series, sizes.season).before(every, np.minimum(origins, series.bounds[1:]))[is_scored],
    )


def report(windows: Sequence[Window]) -> dict[str, Any]:
    """Each method's figures: overall, for each step of the horizon, and for each series."""
    names = np.array([name for window in windows for name in window.names])
    actual, mean, interval, naive = (
        np.concatenate([getattr(window, part) for window in windows])
        for part in ("actual", "mean", "interval", "naive_error")
    )
    forecasts = np.concatenate([window.forecasts for window in windows], axis=1)

    def figures(rows: Any, steps: Any) -> dict[str, dict[str, float | None]]:
        truth, (low, _, high) = actual[rows, steps], np.moveaxis(interval[rows, steps], -1, 0)
        means = [mean[rows, steps], *forecasts[1:, rows, steps]]
        found = {
            method: _point_figures(truth, forecasts[at, rows, steps], means[at], naive[rows])
            for at, method in enumerate(METHODS)
        }
        losses = pinball(truth, interval[rows, steps], np.array(INTERVAL))
        found["model"]["wql"] = _ratio(2 * np.nansum(losses), np.nansum(np.abs(truth)))
        found["model"]["coverage"] = _ratio(
            ((low <= truth) & (truth <= high)).sum(), (~np.isnan(truth)).sum()
        )
        return found

    every, order = slice(None), np.argsort(names, kind="stable")
    distinct, firsts = np.unique(names[order], return_index=True)
    return {
        "windows": len(windows),
        "origins": [window.origin for window in windows],
        "horizon": actual.shape[1],
        "overall": figures(every, every),
        "by_horizon": [
            {"step": at + 1, **figures(every, slice(at, at + 1))} for at in range(actual.shape[1])
        ],
        "by_series": [
            {"series": name, **figures(rows, every)}
            for name, rows in zip(distinct.tolist(), np.split(order, firsts[1:]), strict=True)
        ],
    }


def _point_figures(actual: Array, median: Array, mean: Array, naive: Array) -> dict[str, float | None]:
    """Each is judged by the forecast that suits it: absolute errors by the median, the others by the mean."""
    counts, errors = (~np.isnan(actual)).sum(axis=1), np.nansum(np.abs(median - actual), axis=1)
    total, has_scale = np.nansum(np.abs(actual)), (naive > 0) & (counts > 0)
    squared = _ratio(np.nansum((mean - actual) ** 2), counts.sum())
    return {
        "mae": _ratio(errors.sum(), counts.sum()),
        "rmse": squared and squared**0.5,
        "mase": _ratio((errors[has_scale] / (counts * naive)[has_scale]).sum(), has_scale.sum()),
        "wape": _ratio(errors.sum(), total),
        "bias": _ratio(np.nansum(mean - actual), total),
    }


def _ratio(above: float, below: float) -> float | None:
    return float(above / below) if below else None
