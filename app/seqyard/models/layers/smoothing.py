"""Exponential smoothing without a loop: many fixed smoothers, weighted by their backtest within the window.

The season is taken out in four ways: not at all, by subtracting, and by dividing with a long and a short
memory. Each of the four series goes through every smoother (Hyndman et al. 2008):

    error = y - (level + damping * trend)
    level = level + damping * trend + alpha * error
    trend = damping * trend + beta * error

With fixed rates, a smoother's state is a linear function of the history, so all of them are one matrix
product. Some add a share of the window's slope, as the theta method does (Hyndman and Billah 2003).
"""

from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from seqyard.backend import Tensor
from seqyard.data.batch import Array

# alpha, beta, damping, and the share of the window's slope
_SMOOTHERS = np.array(
    [
        *[(alpha, 0, 0, 0.0) for alpha in (0.04, 0.12, 0.3, 0.9)],
        *[(alpha, 0, 0, 0.5) for alpha in (0.08, 0.2, 0.4, 0.65, 1.0)],
        *[(alpha, 0, 0, 1.0) for alpha in (0.1, 0.35, 0.9)],
        (0.25, 0.03, 0.95, 0),
        (0.5, 0.08, 0.92, 0),
        (0.9, 0.25, 0.85, 0),
        (0.8, 0.2, 0.99, 0),
    ]
)
_MEMORIES = np.array([0.9, 0.9, 0.5])  # How much of its weight a season keeps when the next one has passed
_SEASONAL_WAYS = 4
_SMOOTHED = 192  # The smoothers read at most this many steps.
_BACKTESTED = 32  # Steps
_SECOND_THOUGHTS = 0.3  # The power of the smoothers' weights by which their disagreement is measured
_DRIFT_DOUBT = 0.75  # The standard deviation of the coming slope, as a share of the window's
_TINY = 1e-6


class Smoothed(NamedTuple):
    forecast: Tensor  # [N, H]
    adjusted: Tensor  # [N, L], the history without its season, less its latest level
    errors: Tensor  # [N, 2], the backtest's typical error, one step and `lead` steps ahead
    tested: Tensor  # [N, 2], how many values each of those errors rests on
    swing: Tensor  # [N, H], the season as a factor
    doubt: Tensor  # [N, H], the variance that no backtest sees: of the choice of smoother, and of the slope
    unripe: Tensor  # [N, 1], from 1 with half a season of history to 0 with one and a half


class Smoothing(keras.layers.Layer):
    """It learns which smoothers to prefer, and how sharply their backtests count.

    Attributes:
        flexibility: how far learning may move the smoothers' weights.
        lead: how far ahead the second of the two backtests looks.
    """

    def __init__(self, context: int, horizon: int, season: int, flexibility: float, has_doubts: bool) -> None:
        super().__init__(dtype="float32")
        self.context, self.horizon, self.season = context, horizon, season
        self.flexibility, self._has_doubts = flexibility, has_doubts
        self.lead = max(2, min(horizon, max(season // 2, 6), context // 3, _SMOOTHED // 4))
        self._read = min(context, _SMOOTHED)
        self._leads = np.array([1, self.lead])
        span = min(self._read, max(_BACKTESTED, 3 * season, 2 * horizon))
        self._targets = np.unique(np.linspace(context - span, context - 1, _BACKTESTED).round().astype(int))
        self._ways = _SEASONAL_WAYS if 1 < season <= context else 1
        self._candidates = self._ways * len(_SMOOTHERS)
        self.preference = self.add_weight((2, self._ways, len(_SMOOTHERS)), "zeros", name="preference")
        self.sharpness = self.add_weight((2, 2), "zeros", name="sharpness")
        self.handover = self.add_weight((horizon,), "zeros", name="handover")

    def call(self, y: Tensor, observed: Tensor, zero: Tensor, zeros: Tensor) -> Smoothed:
        """`y` and `observed` are `[N, L]`. `zero` `[N, 1]` is what the table's 0 is in the units of `y`.

        `zeros` `[N, 1]` is the share of the values that are 0. V counts the ways with the season, and K the
        smoothers.
        """
        length, ahead = self.context, np.arange(1, self.horizon + 1)
        (shift, factor), (left_out_shift, left_out_factor) = self._seasons(y, observed, zero)
        adjusted = (y[:, None] - shift[..., :length]) / factor[..., :length]  # [N, V, L]
        slope, line = _line(adjusted, observed[:, None])
        # A value must not help to estimate the season by which it is itself forecast.
        left_out = (y[:, None] - left_out_shift) / left_out_factor
        absolute, squares, tested = self._backtest(left_out, left_out_factor, observed, slope, line)
        scores = self._scores(absolute, squares, tested, zeros)
        weights = ops.softmax(scores)  # [N, 2, V * K]

        forecasts = self._forecasts(adjusted, observed, slope, line, np.full(self.horizon, length), ahead)
        forecasts = ops.reshape(forecasts, (-1, self._ways, len(_SMOOTHERS), self.horizon))
        # Within the first season, a slope is more likely to be the season than a trend.
        unripe = ops.clip(1.5 - ops.sum(observed, 1, keepdims=True) / self.season, 0, 1) * self._has_doubts
        forecasts -= unripe[..., None, None] * (forecasts - forecasts[..., :1])
        candidates = forecasts * factor[:, :, None, length:] + shift[:, :, None, length:]
        candidates = ops.reshape(candidates, (-1, self._candidates, self.horizon))
        early, late = ops.unstack(ops.matmul(weights, candidates), axis=1)
        handover = np.log(ahead / self.lead * 2, dtype=np.float32) + 5 * self.flexibility * self.handover
        forecast = early + ops.sigmoid(handover) * (late - early)

        first = ops.reshape(weights[:, 0], (-1, self._ways, len(_SMOOTHERS)))
        level = ops.sum(ops.sum(first * forecasts[..., 0], axis=2), axis=1, keepdims=True)
        by_way = ops.sum(first, axis=2, keepdims=True)
        errors = ops.sqrt(ops.sum(weights * ops.swapaxes(squares, 1, 2), axis=-1))
        doubt = ops.zeros_like(forecast)
        if self._has_doubts:
            # With the absolute errors mixed in, one shock does not widen the interval for years.
            errors = ops.sqrt(errors * ops.sum(weights * ops.swapaxes(absolute, 1, 2), axis=-1))
            # The smoother that won its backtest was partly lucky, so those that came near it have a say.
            plausible = ops.softmax(_SECOND_THOUGHTS * scores[:, 1:])
            doubt = ops.matmul(plausible, ops.square(candidates - forecast[:, None]))[:, 0]
            drift = ops.minimum(ops.abs(ops.sum(by_way * slope, axis=1)) * (1 - unripe), errors[:, :1])
            doubt += ops.square(drift * (_DRIFT_DOUBT * ahead).astype(np.float32))
        return Smoothed(
            forecast,
            (ops.sum(by_way * adjusted, axis=1) - level) * observed,
            errors,
            tested,
            ops.sum(by_way * factor[..., length:], axis=1),
            doubt,
            unripe,
        )

    def _backtest(
        self, y: Tensor, factor: Tensor, observed: Tensor, slope: Tensor, line: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The mean absolute and squared errors `[N, V * K, 2]` at both leads, and their counts `[N, 2]`."""
        leads = np.repeat(self._leads, len(self._targets))
        tried = self._forecasts(y, observed, slope, line, np.tile(self._targets, 2) + 1 - leads, leads)
        tried = ops.reshape(tried, (-1, self._ways, len(_SMOOTHERS), 2, len(self._targets)))
        actual, size = (ops.take(x, self._targets, axis=2)[:, :, None, None] for x in (y, factor))
        before = ops.pad(ops.cumsum(observed, axis=1), [(0, 0), (self.lead, 0)])
        has_history = ops.take(before, self._targets + self.lead - self._leads[:, None], axis=1) > 0.5
        counted = ops.take(observed, self._targets, axis=1)[:, None] * ops.cast(has_history, "float32")
        recency = np.geomspace(0.4, 1, len(self._targets), dtype=np.float32)
        misses, shares = ops.abs((tried - actual) * size), (counted * recency)[:, None, None]
        absolute, squares = (
            ops.reshape(masked_mean(x, shares), (-1, self._candidates, 2)) + _TINY
            for x in (misses, misses * misses)
        )
        return absolute, squares, ops.sum(counted, axis=-1)

    def _scores(self, absolute: Tensor, squares: Tensor, tested: Tensor, zeros: Tensor) -> Tensor:
        """`[N, 2, V * K]`: logits for the first steps and for the last. Each heeds both backtests."""
        # Squared errors alone would be ruled by one jump, and absolute ones would favour 0 for sparse demand.
        evidence = (ops.log(absolute) + ops.log(squares) / 2) * ops.sqrt(tested / _BACKTESTED)[:, None]
        sharpness = np.array([[6, 3], [1, 2]], np.float32) * ops.exp(3 * self.flexibility * self.sharpness)
        preference = 5 * self.flexibility * ops.reshape(self.preference, (2, self._candidates))
        if self._has_doubts:  # A few sales can look like a new level, a trend or a season by chance.
            alpha, _, _, drift = _SMOOTHERS.T
            boldness = 12 * (alpha + drift / 2) + 4 * (np.arange(self._ways)[:, None] > 0)  # [V, K]
            preference -= zeros[..., None] * boldness.ravel().astype(np.float32)
        return preference - ops.swapaxes(ops.matmul(evidence, sharpness), 1, 2)

    def _forecasts(
        self, y: Tensor, observed: Tensor, slope: Tensor, line: Tensor, origins: Array, leads: Array
    ) -> Tensor:
        """`[N * V, K * M]`: each smoother's forecasts, made before the M `origins` for `leads` steps."""
        read = self._read
        observed, line = observed[:, None, -read:], line[..., -read:]
        # A gap takes the values before it, or where there are none, the line through the window.
        ages = np.arange(read) - np.arange(read)[:, None]
        decay = np.where((ages > 0) & (ages < 60), 0.7 ** ages.clip(0), 0).astype(np.float32)
        rest = (y[..., -read:] - line) * observed
        carried = ops.matmul(rest, decay) / (ops.matmul(observed, decay) + _TINY)
        filled = ops.concatenate([line + rest + carried * (1 - observed), slope], axis=-1)
        matrix = _filters(read, (origins - self.context + read).clip(0), leads)
        return ops.matmul(ops.reshape(filled, (-1, read + 1)), matrix)

    def _seasons(self, y: Tensor, observed: Tensor, zero: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Shifts and factors: `[N, V, L + H]` from all values, and `[N, V, L]` with each value left out."""
        if self._ways == 1:
            none = ops.zeros_like(y[:, None, :1])
            return [
                (none + np.zeros(steps, np.float32), none + np.ones(steps, np.float32))
                for steps in (self.context + self.horizon, self.context)
            ]
        lowest = ops.min(ops.where(observed > 0, y, 1e6), axis=1, keepdims=True)
        is_positive = ops.logical_and(zero > -200, lowest - zero > 0.02 * ops.abs(zero))
        zero = ops.where(is_positive, zero, 0.0)
        logs = ops.where(is_positive, ops.log(ops.maximum(y - zero, 1e-3)), y)
        divides = ops.cast(is_positive, "float32")[:, None] * np.array([[0], [0], [1], [1]], np.float32)
        found = []
        for index in _seasonal_indices(
            ops.stack([y, logs, logs], 1), observed[:, None], self.season, self.horizon
        ):
            index = ops.pad(index, [(0, 0), (1, 0), (0, 0)])
            factor = ops.exp(index * divides)
            found.append((index * (1 - divides) + zero[:, None] * (1 - factor), factor))
        return found


def masked_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Over the last axis, which is kept. It is 0 where there are no weights."""
    total = ops.sum(values * weights, axis=-1, keepdims=True)
    return total / (ops.sum(weights, axis=-1, keepdims=True) + 1e-12)


def _line(y: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
    """The slope and the values of the least-squares line. A slope that chance could give is shrunk."""
    steps = np.arange(y.shape[-1], dtype=np.float32)
    steps, center = steps - masked_mean(steps, observed), masked_mean(y, observed)
    moment = masked_mean(ops.square(steps), observed) + _TINY
    slope = masked_mean((y - center) * steps, observed) / moment
    explained = ops.square(slope) * moment * ops.relu(ops.sum(observed, axis=-1, keepdims=True) - 2)
    noise = masked_mean(ops.square(y - center - slope * steps), observed)
    slope *= explained / (explained + 4 * noise + _TINY)
    return slope, center + slope * steps


def _seasonal_indices(y: Tensor, observed: Tensor, season: int, horizon: int) -> tuple[Tensor, Tensor]:
    """How far each step usually lies from the moving average: with all values, and without its own."""
    length = y.shape[-1]
    steps, cycles = np.arange(length), -(-length // season)
    if length > season:  # A slope would look like a season at the ends, where the average is not centred.
        pairs = observed[..., season:] * observed[..., :-season]
        slope = masked_mean(y[..., season:] - y[..., :-season], pairs) / season
        y -= slope * steps.astype(np.float32)
    y = (y - masked_mean(y, observed)) * observed
    starts = (steps - np.array([[season // 2], [(season - 1) // 2]])).clip(0, length - season)  # [2, L]

    def moving_sum(values: Tensor) -> Tensor:
        totals = ops.pad(ops.cumsum(values, axis=2), [(0, 0), (0, 0), (1, 0)])
        return ops.sum(ops.take(totals, starts + season, axis=2) - ops.take(totals, starts, axis=2), axis=2)

    average = moving_sum(y) / ops.maximum(moving_sum(observed), 1)
    has_begun = ops.cast(ops.cumsum(observed, axis=2) > 0.5, "float32")
    is_whole = ops.take(has_begun, starts[0], axis=2)
    is_first = is_whole * ops.cast(ops.cumsum(is_whole, axis=2) < 1.5, "float32")
    rest = (y - average * is_whole - masked_mean(average, is_first) * (1 - is_whole)) * observed
    ages = (length - 1 - steps) // season
    weights = observed * is_whole[..., -1:] * np.maximum(_MEMORIES[:, None] ** ages, 1e-3).astype(np.float32)

    def by_slot(values: Tensor) -> Tensor:
        whole = ops.pad(values, [(0, 0), (0, 0), (cycles * season - length, 0)])
        sums = ops.sum(ops.reshape(whole, (-1, len(_MEMORIES), cycles, season)), axis=2)
        return ops.take(sums, np.arange(-length, horizon) % season, axis=2)

    def estimates(weights: Tensor) -> tuple[Tensor, Tensor]:
        totals, counts = by_slot(rest * weights), by_slot(weights)
        others = counts[..., :length] - weights
        left_out = (totals[..., :length] - rest * weights) / ops.maximum(others, 1e-4)
        return totals / ops.maximum(counts, 1e-4), ops.where(others > 1e-4, left_out, 0.0)

    # An outlier, or a jump that the average lags behind, counts for little the second time.
    misses = ops.stop_gradient(ops.abs(rest - estimates(weights)[0][..., :length]))
    weights /= 1 + ops.square(ops.square(misses / (2.5 * masked_mean(misses, observed) + _TINY)))
    indices, left_out = estimates(weights)
    # The indices shrink as far as they fail to predict the values that were left out.
    prior = masked_mean(ops.square(rest), weights) / 2 + 1e-10
    agreement = ops.sum(weights * rest * left_out, axis=-1, keepdims=True) + prior / 2
    strength = ops.sum(weights * ops.square(left_out), axis=-1, keepdims=True) + prior
    kept = ops.clip(1.1 * agreement / strength, 0, 1)
    return kept * indices, kept * left_out


def _filters(length: int, origins: Array, leads: Array) -> Array:
    """`[length + 1, K * M]`: the weight of each value, and of the slope, in each smoother's forecasts."""
    alpha, beta, damping, drift = _SMOOTHERS.T[..., None]  # [K, 1]
    values = np.eye(length + 1)
    slope = drift * values[-1]  # [K, length + 1]
    level, trend = np.ones_like(alpha) * values[0] - slope, np.zeros_like(slope)
    forecasts = np.zeros((length + 1, len(_SMOOTHERS), len(origins)), np.float32)
    for step in range(length + 1):
        for at in np.flatnonzero(origins == step):
            damped = (damping ** np.arange(1, leads[at] + 1)).sum(axis=1, keepdims=True)
            forecasts[..., at] = (level + damped * trend + leads[at] * slope).T
        error = values[step] - (expected := level + damping * trend + slope)
        level, trend = expected + alpha * error, damping * trend + beta * error
    forecasts[np.abs(forecasts) < 1e-12] = 0  # Subnormal numbers are slow.
    return forecasts.reshape(length + 1, -1)
