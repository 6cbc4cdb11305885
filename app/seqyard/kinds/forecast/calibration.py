"""Fitting the width of the interval, and the share of a network's correction, on the validation windows."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.kinds.forecast.metrics import pinball
from seqyard.kinds.forecast.preprocessor import INTERVAL

_HALF_TRUSTED = 20  # Separate windows times targets. So few move the width only half-way.
_SHARES = np.linspace(0, 1, 5)
_WIDTHS = np.geomspace(0.4, 4, 61)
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


def calibrate(
    model: Any, outputs: Outputs, validation: Sequence[Batch], levels: Sequence[float], slack: float
) -> None:
    """Of the widths whose loss is within `slack` of the least, takes the one that covers nearest to 80%.

    The loss alone hardly tells such widths apart. Coverage alone would misjudge counts, which often equal
    their lower quantile.
    """
    batches = list(validation)
    weights = [batch.mask * batch.y["error_weight"][:, None] for batch in batches]
    stride = 1 + sum(map(np.count_nonzero, weights)) // _MOST_VALUES
    rng = np.random.default_rng(0)
    chosen = [(weight > 0) & (rng.random(weight.shape) * stride < 1) for weight in weights]

    def gathered(parts: Sequence[Array]) -> Array:
        return np.concatenate([part[which] for part, which in zip(parts, chosen, strict=True)])

    def quantiles() -> Array:
        return gathered([outputs(dict(batch.x)) for batch in batches])

    labels, weight = gathered([batch.labels for batch in batches]), gathered(weights)
    floor = gathered([np.broadcast_to(batch.x["floor"][:, None], batch.mask.shape) for batch in batches])

    def loss(found: Array) -> float:
        return float(
            weight @ pinball(labels, np.maximum(found, floor[:, None]), np.array(levels, np.float32))
        )

    if isinstance(model, Corrects):
        model.caution.assign(1.0)
        model.correction.assign(0.0)
        plain = quantiles()
        model.correction.assign(1.0)
        correction = quantiles() - plain
        model.correction.assign(share := min(_SHARES, key=lambda share: loss(plain + share * correction)))
        found = plain + np.float32(share) * correction
    else:
        found = quantiles()
    low, middle, high = map(list(levels).index, INTERVAL)

    def widened(width: float) -> Array:
        return np.asarray(found[:, [middle]] + width * (found - found[:, [middle]]))

    def miscoverage(width: float) -> float:
        ends = np.maximum(widened(width)[:, [low, high]].T, floor)
        return abs(float(((ends[0] <= labels) & (labels <= ends[1])).sum()) - 0.8 * len(labels))

    nearest_first = sorted(_WIDTHS.tolist(), key=lambda width: abs(np.log(width)))
    losses = {width: loss(widened(width)) for width in nearest_first}
    allowed = (1 + slack) * min(losses.values())
    width = min((width for width in losses if losses[width] <= allowed), key=miscoverage, default=1.0)
    model.temperature.assign(_trusted(width, batches, model.span if isinstance(model, Corrects) else 1))
    if isinstance(model, Corrects) and model.season > 1:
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
