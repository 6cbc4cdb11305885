"""A forecast's metrics. Each measures the model, and most also measure repeating the last season."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.kinds.forecast.series import in_units, last_season
from seqyard.kinds.metrics import Metric, Results

_REPEATING = "repeating the last season"
Totals = list[tuple[Any, ...]]


def _median(results: Results) -> Array:
    return np.asarray(results.predictor.data.interval(results.predictions)[..., 1])


def _repeated(results: Results) -> Array:
    return last_season(results.batch, results.predictor.data.sizes.season)


def _mean_where(values: Array, scored: Array) -> Totals:
    return [(float(values[scored].sum(dtype=np.float64)), int(scored.sum()))]


def _has_scale(batch: Batch) -> Array:
    """`[B, H, C]`: the scored values, less those of series whose training rows give no scale."""
    return np.asarray((batch.mask > 0) & batch.info["has_scale"][:, None])


def _squared(batch: Batch, forecasts: Array) -> Totals:
    return _mean_where((forecasts - batch.labels) ** 2, _has_scale(batch))


def _absolute(batch: Batch, forecasts: Array) -> Totals:
    return _mean_where(np.abs(forecasts - batch.labels), _has_scale(batch))


def _scaled(batch: Batch, forecasts: Array) -> Totals:
    """For each window and column: its series, the sum of its scaled errors, and their number."""
    naive = batch.info["naive_error"]
    scored = _has_scale(batch) & (naive > 0)[:, None]
    sums, counts = (np.abs(forecasts - batch.labels) * scored).sum(axis=1), scored.sum(axis=1)
    return [
        (
            (batch.info["id"][row], column),
            float(sums[row, column] / naive[row, column]),
            int(counts[row, column]),
        )
        for row, column in np.argwhere(counts).tolist()
    ]


def _mean_over_series(totals: Sequence[tuple[Any, float, int]]) -> float:
    by_series: dict[Any, Array] = defaultdict(lambda: np.zeros(2))
    for series, errors, count in totals:
        by_series[series] += errors, count
    return float(np.mean([errors / count for errors, count in by_series.values()]))


def _share_of_total(batch: Batch, errors: Array) -> Totals:
    """From `errors` in z-scores, their sum and that of the absolute values, in the table's units."""
    scored = batch.mask > 0
    actual = np.abs(in_units(batch, batch.labels))[scored].sum()
    return [(float((errors * batch.info["spread"][:, None])[scored].sum()), float(actual))]


def _weighted(batch: Batch, forecasts: Array) -> Totals:
    return _share_of_total(batch, np.abs(forecasts - batch.labels))


def _bias(results: Results) -> Totals:
    mean = results.predictor.data.mean(results.predictions)
    return _share_of_total(results.batch, mean - results.batch.labels)


def _quantile_loss(results: Results) -> Totals:
    levels = np.array(results.predictor.data.quantiles)
    losses = pinball(results.batch.labels, results.predictions[..., : len(levels)], levels)
    return _share_of_total(results.batch, 2 * losses)


def _coverage(results: Results) -> Totals:
    low, _, high = np.moveaxis(results.predictor.data.interval(results.predictions), -1, 0)
    labels = results.batch.labels
    return _mean_where((low <= labels) & (labels <= high), results.batch.mask > 0)


def pinball(actual: Array, quantiles: Array, levels: Array) -> Array:
    """The mean over the last axis of `quantiles`."""
    errors = actual[..., None] - quantiles
    return np.asarray(np.maximum(errors * levels, errors * (levels - 1)).mean(axis=-1))


def _with_baseline(name: str, totals: Callable[[Batch, Array], Totals], **fields: Any) -> list[Metric]:
    metric = Metric(name, lambda results: totals(results.batch, _median(results)), best="lowest", **fields)
    return [metric, metric.trivially(_REPEATING, lambda results: totals(results.batch, _repeated(results)))]


METRICS = (
    *_with_baseline("mse", _squared),
    *_with_baseline("mae", _absolute),
    *_with_baseline("mase", _scaled, value=_mean_over_series),
    *_with_baseline("wape", _weighted, style=".1%"),
    Metric("bias", _bias, style="+.1%"),
    Metric("wql", _quantile_loss, best="lowest"),
    Metric("coverage", _coverage, style=".1%"),
)


def answer_pairs(results: Results) -> Iterator[tuple[Array, Array]]:
    """The scored values of each window, in the table's units."""
    return _scored(results.batch, _median(results))


def wrong_pairs(data: Any, batch: Batch) -> Iterator[tuple[Array, Array]]:
    return _scored(batch, batch.labels + np.random.default_rng(0).normal(size=batch.labels.shape))


def _scored(batch: Batch, forecasts: Array) -> Iterator[tuple[Array, Array]]:
    rows = zip(in_units(batch, forecasts), in_units(batch, batch.labels), batch.mask > 0, strict=True)
    return ((answer[scored], expected[scored]) for answer, expected, scored in rows)
