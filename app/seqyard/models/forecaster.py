"""Quantiles of the next H steps from the last L, for each column by itself and with the same weights for all.

What the calendar and the covariates explain is taken out of the history, and put back into the forecast. The
rest is centred and scaled within its window (Kim et al. 2022), so that a level that training never saw is no
harder. Its median is the sum of three parts:

    a mix of a few classical forecasts, which is all that a short series can teach
    a linear map from the history (Zeng et al. 2023)
    a small network, which also gives the distances to the outer quantiles
"""

import math
from statistics import NormalDist
from typing import Any

import numpy as np
from keras import ops
from pydantic import PositiveInt

from seqyard.backend import Tensor
from seqyard.config.schema import Options, Rate, Share
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.layers.calendar import waves
from seqyard.models.layers.core import Dropout, Linear
from seqyard.models.registry import register_model

_HARMONICS = 12, 4  # Of the season, and of longer cycles
_CLASSICAL = np.array([0.5, 0.5, 0.5, 0.0, 0.0], np.float32)  # The first mix of `_classical`'s forecasts


class ForecasterSettings(Options):
    units: PositiveInt = 128
    dropout: Rate = 0.3
    flexibility: Share = 1.0  # How much the linear map and the network may add to the median


@register_model("forecaster")
class Forecaster(SequenceModel):
    Settings = ForecasterSettings
    kinds = ("forecast",)

    def __init__(self, shapes: Shapes, settings: ForecasterSettings) -> None:
        super().__init__(shapes, settings)
        assert shapes.output and shapes.steps
        self.horizon, self.columns, _ = shapes.output
        self.context, self.season = shapes.steps, min(shapes.more["season"], shapes.steps)
        self.calendar = Linear(self.columns, use_bias=False, gain=1e-3) if shapes.more["cycles"] else None
        has_covariates = "covariates" in shapes.extras
        self.bend = Linear(32) if has_covariates else None
        self.effect = Linear(self.columns, gain=1e-3) if has_covariates else None
        self.mix = self.add_weight(_CLASSICAL.shape, "zeros", name="mix")
        self.mix_by_step = self.add_weight((self.horizon, len(_CLASSICAL)), "zeros", name="mix_by_step")
        self.linear = Linear(self.horizon, use_bias=False, gain=1e-3)
        self.hidden, self.head = Linear(settings.units), Linear(3 * self.horizon, gain=1e-3)
        self.dropout = Dropout(settings.dropout)

    def blank_batch(self, steps: int = 2) -> tuple[dict[str, Any], Any]:
        return super().blank_batch(self.context)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        explained = self._explained(features)  # [B, L + H, C]
        x = ops.swapaxes(features["inputs"] - explained[:, : self.context], 1, 2)  # [B, C, L]
        observed = ops.swapaxes(features["observed"], 1, 2)
        center = _mean(x, observed, -1)
        spread = ops.stop_gradient(ops.sqrt(_mean(ops.square(x - center), observed, -1) + 1e-4))
        x, classical = self._classical((x - center) / spread, observed)
        hidden = self.dropout(ops.gelu(self.hidden(x)), training=training)
        bent, below, above = ops.split(self.head(hidden) / math.sqrt(self.settings.units), 3, axis=-1)
        median = ops.sum(classical * (self.mix + self.mix_by_step + _CLASSICAL), axis=-1)
        median += self.settings.flexibility * (self.linear(x) / math.sqrt(self.context) + bent)  # [B, C, H]
        quantiles = self._outputs(median, ops.softplus(4 * below), ops.softplus(4 * above))
        quantiles = ops.swapaxes(quantiles * spread[..., None] + center[..., None], 1, 2)
        return quantiles + explained[:, self.context :, :, None], ()

    def _outputs(self, median: Tensor, below: Tensor, above: Tensor) -> Tensor:
        """From the distances to the 10% and 90% quantiles, with half a normal distribution on each side."""
        if "quantiles" not in self.shapes.more:  # The method has no mean.
            return ops.stack([median - below, median, median + above], -1)
        scores = [NormalDist().inv_cdf(q) / NormalDist().inv_cdf(0.9) for q in self.shapes.more["quantiles"]]
        mean = ops.stop_gradient(median + (above - below) * NormalDist().pdf(0) / NormalDist().inv_cdf(0.9))
        return ops.stack([*(median + score * (above if score > 0 else below) for score in scores), mean], -1)

    def _explained(self, features: Features) -> Tensor:
        steps = features["position"][:, None] + ops.arange(-self.context, self.horizon, dtype="int32")
        explained = ops.zeros((*ops.shape(steps), self.columns))
        if self.calendar:
            cycles = [(period, _HARMONICS[at > 0]) for at, period in enumerate(self.shapes.more["cycles"])]
            explained += self.calendar(waves(steps, cycles))
        if self.bend and self.effect:
            known = features["covariates"]
            explained += self.effect(ops.concatenate([known, ops.relu(self.bend(known)) / 2], axis=-1))
        return explained

    def _classical(self, x: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
        """`x` with the season's mean in its gaps, and the forecasts `[B, C, H, 5]` that are mixed."""
        season, ahead = self.season, np.arange(self.horizon)
        count = self.context // season

        def by_season(values: Tensor) -> Tensor:
            return ops.reshape(values[..., -count * season :], (-1, self.columns, count, season))

        usual = _mean(by_season(x), by_season(observed), 2)[:, :, 0]  # [B, C, season]
        expected = ops.take(usual, np.arange(-self.context, 0) % season, axis=2)
        x = ops.where(observed > 0, x, expected)
        latest = ops.one_hot(
            ops.argmax(observed * np.arange(self.context, dtype=np.float32), -1), self.context
        )
        surprise = ops.sum((x - expected) * latest, axis=-1, keepdims=True)
        levels = ops.mean(by_season(x), axis=-1)  # [B, C, count]
        drift = (
            (levels[..., -1:] - levels[..., :1])
            / max(1, count - 1)
            * (1 + ahead // season).astype(np.float32)
        )
        usual, last = (ops.take(values, ahead % season, axis=2) for values in (usual, x[..., -season:]))
        level, surprise = (value + 0 * drift for value in (levels[..., -1:], surprise))
        return x, ops.stack([usual, last, level, surprise, drift], axis=-1)


def _mean(values: Tensor, weights: Tensor, axis: int) -> Tensor:
    total = ops.sum(values * weights, axis=axis, keepdims=True)
    return total / ops.maximum(ops.sum(weights, axis=axis, keepdims=True), 1)
