"""Fitting the width of the interval, and the share of a network's correction, on the validation windows."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.kinds.forecast.metrics import pinball
from seqyard.kinds.forecast.preprocessor import INTERVAL

_HALF_TRUSTED = 20  # Separate windows times targets. So few move the width only half-way.
_SHARES = np.linspace(0, 1, 5)
_WIDTHS: list[float] = sorted(np.geomspace(0.4, 4, 61).tolist(), key=lambda w: abs(np.log(w)))  # Near 1 first
_MOST_VALUES = 100_000
Outputs = Callable[[dict[str, Any]], Array]  # From features to the quantiles, not yet widened or floored


@runtime_checkable
class Corrects(Protocol):
    """A model that corrects a forecast which needs no training."""

    correction: Any  # A weight, in which the outputs are linear
    caution: Any  # A weight that widens the interval where there is under a season of history
    season: int
    span: int  # Windows that begin within so many steps err together.
    temperature: Any


class _Sample:
    """Up to about `_MOST_VALUES` of the validation's scored values, in one row."""

    def __init__(self, batches: Sequence[Batch], levels: Sequence[float]) -> None:
        weights = [batch.mask * batch.y["error_weight"][:, None] for batch in batches]
        stride, rng = 1 + sum(map(np.count_nonzero, weights)) // _MOST_VALUES, np.random.default_rng(0)
        self._chosen = [(weight > 0) & (rng.random(weight.shape) * stride < 1) for weight in weights]
        self._batches, self._levels = batches, np.array(levels, np.float32)
        self._labels, self._weights = self._gathered(b.labels for b in batches), self._gathered(weights)
        self._floor = self._gathered(np.broadcast_to(b.x["floor"][:, None], b.mask.shape) for b in batches)
        self._low, self._middle, self._high = map(list(levels).index, INTERVAL)

    def quantiles(self, outputs: Outputs) -> Array:
        """`[N, Q]`"""
        return self._gathered(outputs(dict(batch.x)) for batch in self._batches)

    def loss(self, quantiles: Array) -> float:
        floored = np.maximum(quantiles, self._floor[:, None])
        return float(self._weights @ pinball(self._labels, floored, self._levels))

    def best_width(self, quantiles: Array, slack: float) -> float:
        """Of the widths whose loss is within `slack` of the least, the one that covers nearest to 80%.

        The loss alone hardly tells such widths apart. Coverage alone would misjudge counts, which often
        equal their lower quantile.
        """
        median = quantiles[:, [self._middle]]
        distances = quantiles - median

        def miscoverage(width: float) -> float:
            low, high = np.maximum((median + width * distances[:, [self._low, self._high]]).T, self._floor)
            return abs(int(((low <= self._labels) & (self._labels <= high)).sum()) - 0.8 * len(low))

        losses = {width: self.loss(median + width * distances) for width in _WIDTHS}
        allowed = (1 + slack) * min(losses.values())
        return min((width for width in _WIDTHS if losses[width] <= allowed), key=miscoverage, default=1.0)

    def _gathered(self, parts: Iterable[Array]) -> Array:
        return np.concatenate([part[which] for part, which in zip(parts, self._chosen, strict=True)])


def calibrate(
    model: Any, outputs: Outputs, validation: Sequence[Batch], levels: Sequence[float], slack: float
) -> None:
    sample = _Sample(batches := list(validation), levels)
    if not isinstance(model, Corrects):
        model.temperature.assign(_trusted(sample.best_width(sample.quantiles(outputs), slack), batches))
        return
    model.caution.assign(1.0)
    model.correction.assign(0.0)
    plain = sample.quantiles(outputs)
    model.correction.assign(1.0)
    correction = sample.quantiles(outputs) - plain
    model.correction.assign(share := min(_SHARES, key=lambda share: sample.loss(plain + share * correction)))
    width = sample.best_width(plain + np.float32(share) * correction, slack)
    model.temperature.assign(_trusted(width, batches, model.span))
    if model.season > 1:
        _fit_caution(model, outputs, batches[:: 1 + len(batches) // 3], levels)


def _fit_caution(
    model: Corrects, outputs: Outputs, validation: Sequence[Batch], levels: Sequence[float]
) -> None:
    short = [_shortened(batch, model.season) for batch in validation]
    ends = [list(levels).index(level) for level in INTERVAL]
    needed = _covering_width(lambda features: outputs(features)[..., ends], short)
    model.caution.assign(_trusted(max(1.0, needed / float(model.temperature.numpy())), short, model.span))


def _shortened(batch: Batch, season: int) -> Batch:
    """With from one step to just under a season of history, as new items have."""
    ages, lengths = np.arange(batch.inputs.shape[1])[::-1], 1 + np.arange(len(batch)) % (season - 1)
    observed = batch.x["observed"] * (ages < lengths[:, None])[..., None]
    return batch.replaced(observed=observed, mask=batch.mask * observed.max(axis=1, keepdims=True))


def calibrate_by_coverage(model: Any, outputs: Outputs, validation: Sequence[Batch]) -> None:
    """For a model with no mean: to the width at which the interval holds 80% of the values."""
    model.temperature.assign(_trusted(_covering_width(outputs, validation), validation))


def _covering_width(outputs: Outputs, validation: Sequence[Batch]) -> float:
    needed = []
    for batch in validation:
        low, median, high = np.moveaxis(outputs(dict(batch.x)), -1, 0)
        low, high = median + (low - median), median + (high - median)  # Rounded as the predictions are
        reach = np.where(batch.labels > median, high - median, median - low)
        needed.append((np.abs(batch.labels - median) / (reach + 1e-9))[batch.mask > 0])
    width = np.quantile(np.concatenate(needed), 0.9 - 0.1) if any(map(len, needed)) else np.nan
    return float(np.clip(width, 0.1, 10)) if np.isfinite(width) else 1.0


def _trusted(width: float, validation: Sequence[Batch], span: int = 1) -> float:
    """`width`, drawn towards 1 where few windows vouch for it. Those within `span` steps count as one."""
    windows = {
        (batch.info["id"][row], batch.x["position"][row] // span, column)
        for batch in validation
        for row, column in np.argwhere(batch.mask.any(axis=1)).tolist()
    }
    return float(width ** (len(windows) / (len(windows) + _HALF_TRUSTED)))
