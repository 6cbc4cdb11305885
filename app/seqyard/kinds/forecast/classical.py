"""The classical forecasts that a backtest compares a model with."""

from itertools import product

import numpy as np

from seqyard.data.batch import Array

_DAMPING = 0.97
_ROWS_AT_ONCE = 500
# alpha; beta as a share of it; and gamma as a share of what it leaves
_RATES = np.array(list(product((0.02, 0.1, 0.2, 0.35, 0.55, 0.75, 0.98), (0, 0.03, 0.15), (0.02, 0.3, 0.7))))


def seasonal_naive(history: Array, season: int, horizon: int) -> Array:
    """`[N, T]` to `[N, H]`: the latest value at the same point of a season, or failing that, the latest."""
    steps = np.where(np.isnan(history), -1, np.arange(history.shape[1]))
    steps = np.pad(steps, [(0, 0), (-history.shape[1] % season, 0)], constant_values=-1)
    latest = steps.reshape(len(steps), -1, season).max(axis=1)
    latest = np.where(latest < 0, latest.max(axis=1, keepdims=True), latest)
    return np.take_along_axis(history, latest[:, np.arange(horizon) % season], axis=1)


def exponential_smoothing(history: Array, season: int, horizon: int) -> Array:
    """`[N, T]` to `[N, H]`, by Holt and Winters' method with a damped trend. Each row has a value.

    Each row gets the rates, and the kind of season, that have the lowest AIC.
    """
    forecasts = []
    for rows in np.split(history, range(_ROWS_AT_ONCE, len(history), _ROWS_AT_ONCE)):
        ways = [(1, False), *([(season, False), (season, True)] if season > 1 else [])]
        scores, found = zip(*(_fitted(rows, *way, horizon) for way in ways), strict=True)
        forecasts.append(np.array(found)[np.argmin(scores, axis=0), np.arange(len(rows))])
    return np.concatenate(forecasts)


def _fitted(history: Array, season: int, divides: bool, horizon: int) -> tuple[Array, Array]:
    """The best AIC `[N]`, which is infinite where this kind of season does not apply, and its forecasts."""
    counts, length = (~np.isnan(history)).sum(axis=1), history.shape[1]
    applies = ((counts >= 2 * season) | (season == 1)) & ((np.nanmin(history, axis=1) > 0) | (not divides))
    history = np.where(applies[:, None], history, 1.0)
    alpha, beta, gamma = (_RATES if season > 1 else _RATES[::3] * [1, 1, 0]).T
    level, trend, indices = _first_states(history, season, divides)
    level, trend = level[:, None] + 0 * alpha, trend[:, None] * (beta > 0)  # [N, G]
    indices = np.repeat(indices.T[..., None], len(alpha), axis=2)  # [season, N, G]
    squares, has_begun = np.zeros_like(level), np.zeros((len(history), 1), bool)
    for step, value in enumerate(history.T[..., None]):
        has_begun |= ~np.isnan(value)
        trend = np.where(has_begun, _DAMPING * trend, trend)
        level, index = level + has_begun * trend, indices[step % season]
        error = np.nan_to_num(value - (level * index if divides else level + index))
        squares += error**2
        change = error / index if divides else error
        index += gamma * (1 - alpha) * (error / np.maximum(level, 1e-9) if divides else error)
        index[:] = index.clip(0.01, 100) if divides else index
        level, trend = level + alpha * change, trend + alpha * beta * change
    parameters = 2 + 2 * (beta > 0) + season * (season > 1)
    scores = counts[:, None] * np.log(squares + 1e-12) + 2 * parameters
    best, rows, ahead = scores.argmin(axis=1), np.arange(len(history)), np.arange(horizon)
    path = level[rows, best, None] + trend[rows, best, None] * np.cumsum(_DAMPING ** (ahead + 1))
    index = indices[:, rows, best].T[:, (length + ahead) % season]
    return np.where(applies, scores[rows, best], np.inf), path * index if divides else path + index


def _first_states(history: Array, season: int, divides: bool) -> tuple[Array, Array, Array]:
    """The level, the trend and the indices `[N, season]`, from each row's first few seasons."""
    steps, known = np.arange(history.shape[1]), ~np.isnan(history)
    elapsed = steps - known.argmax(axis=1)[:, None]
    early = np.ma.masked_array(history, ~known | (elapsed >= max(4 * season, 8)))
    trend = np.ma.filled((early[:, season:] - early[:, :-season]).mean(axis=1) / season, 0.0)
    level = np.ma.filled((early - trend[:, None] * elapsed).mean(axis=1), 0.0)
    line = level[:, None] + trend[:, None] * elapsed
    rest = early / np.maximum(line, early.min(axis=1)[:, None]) if divides else early - line
    indices = [np.ma.filled(rest[:, slot::season].mean(axis=1), float(divides)) for slot in range(season)]
    return level - trend, trend, np.column_stack(indices)
