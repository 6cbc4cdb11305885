"""Exponential smoothing, corrected by a small network that all series share (after Smyl 2020).

What the covariates and the longer cycles explain is taken out of the history, and put back into the forecast.
The rest is smoothed, which needs no training, and so serves one short series. The network learns what many
windows can teach: a correction of the median and of the mean, and how far the quantiles lie from the median.
All of that is in units of the smoothing's own errors, so the interval widens when those do.
"""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from keras import ops
from pydantic import PositiveInt

from seqyard.backend import Tensor
from seqyard.config.schema import Options, Rate, Share
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.layers.calendar import waves
from seqyard.models.layers.core import Dropout, Linear
from seqyard.models.layers.smoothing import Smoothed, Smoothing, masked_mean
from seqyard.models.registry import register_model

_HARMONICS = 4
_EFFECT_GAIN = 4  # An effect of several standard deviations has to be within reach of a short training.


class HybridSettings(Options):
    units: PositiveInt = 256
    dropout: Rate = 0.2
    flexibility: Share = 1.0  # How far training may move the forecast and its interval from plain smoothing


class _History(NamedTuple):
    """A row for each column of each window, N = B * C, scaled within itself. Most parts are `[N, 1]`."""

    y: Tensor  # [N, L]
    observed: Tensor  # [N, L]
    known: Tensor  # How many values are observed
    center: Tensor
    spread: Tensor
    zero: Tensor  # The table's 0, or far below if the column has been negative
    zeros: Tensor  # The share of the values that are 0
    size: Tensor  # An error that would not surprise if nothing were known but the level

    @classmethod
    def of(cls, features: Features, explained: Tensor, context: int) -> "_History":
        y, observed = (
            ops.reshape(ops.swapaxes(x, 1, 2), (-1, context))
            for x in (features["inputs"] - explained, features["observed"])
        )
        floor, center = ops.reshape(features["floor"], (-1, 1)), masked_mean(y, observed)
        spread = ops.stop_gradient(ops.sqrt(masked_mean(ops.square(y - center), observed) + 1e-6))
        y, zero = (y - center) / spread * observed, (ops.maximum(floor, -1e9) - center) / spread
        zeros = masked_mean(ops.cast(ops.abs(y - zero) < 1e-3 / spread, "float32"), observed)
        size = ops.where(floor > -1e9, ops.maximum(0.3 * (center - floor), 0.3), 1.0) / spread
        return cls(y, observed, ops.sum(observed, axis=1, keepdims=True), center, spread, zero, zeros, size)


@register_model("hybrid")
class Hybrid(SequenceModel):
    """Its outputs `[B, H, C, Q + 1]` are the quantiles and then the mean.

    Attributes:
        correction: the share of the network's correction that forecasts take. Validation chooses it.
        caution: what widens the interval with under a season of history. Validation chooses that too.
        span: validation windows that begin within so many steps share their targets, and count as one.
    """

    Settings = HybridSettings
    kinds = ("forecast",)

    def __init__(self, shapes: Shapes, settings: HybridSettings) -> None:
        super().__init__(shapes, settings)
        assert shapes.output and shapes.steps
        self.horizon, self.columns, self.width = shapes.output
        self.context, self.season = shapes.steps, shapes.more["season"]
        self.correction = self.add_weight((), "ones", trainable=False, name="correction")
        self.caution = self.add_weight((), "ones", trainable=False, name="caution")
        has_doubts = shapes.more.get("has_doubts", False)  # As `kinds/forecast/versions.py` says
        self._freedom, self.span = (settings.flexibility, self.horizon) if has_doubts else (1.0, 1)
        self.smoothing = Smoothing(self.context, self.horizon, self.season, self._freedom, has_doubts)
        self._cycles = [period for period in shapes.more["cycles"] if period != self.season]
        self.calendar = Linear(self.columns, use_bias=False, gain=1e-3) if self._cycles else None
        known, past, _ = shapes.more["covariates"]
        self.bend = Linear(32) if known else None
        self.effect = Linear(self.columns, use_bias=False, gain=1e-3) if known else None
        self.lagged = Linear(self.columns * self.horizon, use_bias=False, gain=1e-3) if past else None
        self.linear = Linear(2 * self.horizon, use_bias=False, gain=1e-3)
        self.first, self.second = Linear(settings.units), Linear(settings.units)
        self.head = Linear(self.horizon * self.width, gain=1e-3)
        self.overall = Linear(self.width, gain=1e-3)
        self.dropout = Dropout(settings.dropout)

    def blank_batch(self, steps: int = 2) -> tuple[dict[str, Any], Any]:
        return super().blank_batch(self.context)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        explained = self._explained(features)  # [B, L + H, C]
        history = _History.of(features, explained[:, : self.context], self.context)
        smoothed = self.smoothing(history.y, history.observed, history.zero, history.zeros)
        errors = ops.stop_gradient(self._expected_errors(history, smoothed))  # [N, H]
        shifts, stretches = self._network(history, smoothed, errors, self._setting(features), training)

        shifts *= 1.0 if training else self.correction
        median, mean = ops.unstack(smoothed.forecast[..., None] + shifts * errors[..., None], axis=-1)
        # Where a value is more often zero than not, the median is zero, and smoothing gives only the mean.
        above_zero = ops.stop_gradient(ops.clip(smoothed.forecast - history.zero, 0, 2 * errors))
        is_sparse = ops.clip(4 * history.zeros - 1, 0, 1)
        is_small = ops.clip(4 - 4 * above_zero / errors, 0, 1)
        median -= above_zero * is_sparse * is_small
        distances = ops.matmul(ops.exp(ops.clip(stretches, -8, 4)), _gaps(self.shapes.more["quantiles"]))
        if not training:
            distances *= 1 + ops.cast(history.known < self.season, "float32")[..., None] * (self.caution - 1)

        outputs = ops.concatenate([median[..., None] + distances * errors[..., None], mean[..., None]], -1)
        outputs = outputs * history.spread[..., None] + history.center[..., None]
        outputs = ops.swapaxes(ops.reshape(outputs, (-1, self.columns, self.horizon, self.width)), 1, 2)
        return outputs + explained[:, self.context :, :, None], ()

    def _expected_errors(self, history: _History, smoothed: Smoothed) -> Tensor:
        """`[N, H]`, as standard deviations: the backtest's errors, drawn out over the horizon."""
        count, lead, tested = history.known, self.smoothing.lead, smoothed.tested
        near, far = ops.split(ops.square(smoothed.errors) * tested / (tested + 1), 2, axis=1)
        # A backtest on few values is too kind. On none, the series' size and its spread are all there is.
        least = ops.where(history.zeros > 0.999, 0.3, 0.002)  # Nothing sold yet is no sign that nothing will.
        guess = ops.square(history.size) * ops.exp(1 - count) + ops.square(least / history.spread)
        near = near * (1 + 3 / (count + 1)) + (guess + 2 * ops.exp(-tested[:, :1] / 2))

        # The variance grows as it did between the two backtests, and more slowly far beyond them.
        growth = ops.maximum(far - near, 0) / (lead - 1) + near * (0.01 + 0.3 / (count + 1))
        has_ended = ops.cast(ops.cumsum(history.observed, axis=1) > count - 0.5, "float32")
        waited = ops.sum(has_ended, axis=1, keepdims=True) - 1  # Since the latest value
        steps = waited + np.arange(self.horizon, dtype=np.float32)
        steps = ops.minimum(steps, ops.sqrt(steps * (lead - 1)) * 1.5)
        unseen = smoothed.unripe * (1 + 0.1 * ops.square(history.size))  # The rest of the first season
        return ops.sqrt((near + growth * steps) * smoothed.swing + smoothed.doubt + unseen)

    def _network(
        self, history: _History, smoothed: Smoothed, errors: Tensor, setting: Tensor, training: bool
    ) -> tuple[Tensor, Tensor]:
        """The shifts of the median and the mean, `[N, H, 2]`, and the logs of the quantiles' gaps."""
        unit = ops.mean(errors, axis=1, keepdims=True)
        adjusted = ops.stop_gradient(smoothed.adjusted / unit)
        squashed = adjusted / ops.sqrt(1 + ops.abs(adjusted) / 2)
        summary = ops.concatenate(
            [
                ops.log(unit) / 2,
                ops.log(errors[:, -1:] / errors[:, :1]),
                2 / ops.sqrt(history.known + 1),
                ops.relu(1 - history.known / (2 * self.season)),
                history.zeros,
                ops.tanh((ops.mean(smoothed.forecast, axis=1, keepdims=True) - history.zero) / unit / 4) - 1,
            ],
            axis=1,
        )
        recent = min(self.context, max(2 * self.season, self.horizon))
        # Older steps count for less, or their number would drown the latest.
        fading = (1 + np.arange(self.context)[::-1] / recent).astype(np.float32) ** -1
        parts = [squashed * fading, history.y[:, -recent:] / 2, smoothed.forecast / 2, summary, setting]
        hidden = ops.relu(self.first(ops.stop_gradient(ops.concatenate(parts, axis=1))))
        hidden += ops.relu(self.second(self.dropout(hidden, training=training)))
        outputs = self.head(self.dropout(hidden, training=training)) * (2 / math.sqrt(self.settings.units))
        outputs = self.settings.flexibility * ops.reshape(outputs, (-1, self.horizon, self.width))
        overall = self.overall(ops.stop_gradient(summary))[:, None]
        linear = ops.reshape(self.linear(squashed), (-1, self.horizon, 2)) / math.sqrt(self.context)
        shifts = outputs[..., :2] + self.settings.flexibility * (overall[..., :2] + linear)
        stretches = outputs[..., 2:] + self._freedom * overall[..., 2:]
        if self._freedom == 1:
            return shifts, stretches
        # A small factor is no limit: the weights would grow until they knew a short table by heart.
        most = 2 * self._freedom / (1 - self._freedom)
        return ops.clip(shifts, -most, most), ops.clip(stretches, -most, most)

    def _setting(self, features: Features) -> Tensor:
        """`[N, F]`: the point of the season, and the covariates at the last step of the history."""
        turns = np.arange(1, 3, dtype=np.float32) * 2 * math.pi / self.season
        angles = ops.cast(ops.mod(features["position"], self.season), "float32")[:, None] * turns
        parts = [ops.sin(angles) / 2, ops.cos(angles) / 2]
        if any(self.shapes.more["covariates"]):
            parts.append(ops.tanh(features["covariates"][:, self.context - 1]))
        both = ops.concatenate(parts, axis=1)
        return ops.reshape(ops.tile(both, (1, self.columns)), (-1, both.shape[1]))

    def _explained(self, features: Features) -> Tensor:
        """`[B, L + H, C]`: the effects of the longer cycles, the covariates and the past ones' lags."""
        steps = features["position"][:, None] + ops.arange(-self.context, self.horizon, dtype="int32")
        explained = ops.zeros((*ops.shape(steps), self.columns))
        known, past, _ = self.shapes.more["covariates"]
        if self.calendar:
            explained += self.calendar(waves(steps, [(period, _HARMONICS) for period in self._cycles]))
        if self.bend and self.effect:
            values = features["covariates"][..., :known]
            explained += self.effect(
                ops.concatenate([_EFFECT_GAIN * values, ops.relu(self.bend(values)) / 2], -1)
            )
        if self.lagged:
            lags = min(self.context, max(self.horizon, self.season))
            values = features["covariates"][:, self.context - lags : self.context, known : known + past]
            ahead = self.lagged(ops.reshape(values, (-1, lags * past)))
            ahead = ops.reshape(ahead, (-1, self.horizon, self.columns))
            explained += ops.pad(ahead, [(0, 0), (self.context, 0), (0, 0)])
        return explained


def _gaps(levels: list[float]) -> np.ndarray:
    """`[Q - 1, Q]`: from the stretch of each gap between two quantiles to their distances from the median.

    With no stretch they are those of a normal distribution. They cannot cross.
    """
    gaps = np.diff([NormalDist().inv_cdf(level) for level in levels])[:, None]
    below = np.arange(len(levels) - 1)[:, None] < np.arange(len(levels))
    return np.asarray(gaps * (below.astype(int) - below[:, [levels.index(0.5)]]), np.float32)
