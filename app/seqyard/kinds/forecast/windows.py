"""The windows of one split, with what the loss and the metrics need to put all series on one scale."""

from dataclasses import replace

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.kinds.dataset import SPLITS
from seqyard.kinds.forecast.naive import NaiveErrors, keep_their_scale
from seqyard.kinds.forecast.preprocessor import ForecastPreprocessor
from seqyard.kinds.forecast.series import Scales
from seqyard.kinds.forecast.splits import Divided


class Windows:
    """Attributes:
    origins: the place of each window's first target.
    has_scale: `[S, C]`, false for a column that has outgrown the scale of its training rows.
    """

    def __init__(self, data: ForecastPreprocessor, divided: Divided, split: str) -> None:
        (series, cuts), sizes, at = divided, data.sizes, SPLITS.index(split)
        self.divided, self.scales = divided, data.scales_of(series.ids)
        self._sizes, self._widths, self._is_weighted = sizes, data.roles.widths(), data.method.has_mean
        self._starts, self._ends = cuts[:, at], cuts[:, at + 1]
        is_scaled = ~np.isnan(self.scales.center[:, : series.targets])
        warm_up = 1 if split == "train" and data.method.suits_short_series else sizes.context // 2
        self.origins = divided.origins(split, is_scaled, sizes.context, sizes.horizon, warm_up)
        self._naive = NaiveErrors(series, sizes.season)
        self.has_scale = np.ones_like(is_scaled)
        if split != "train" and self._is_weighted:
            kept = keep_their_scale(series, cuts[:, 1], self._starts, self._ends) | ~is_scaled
            self.has_scale = kept if kept[is_scaled].any() else self.has_scale

    def batch(self, origins: Array, lengths: Array | None = None) -> Batch:
        """With `lengths`, each window has only so many steps of history."""
        series = self.divided.series
        own, starts = series.series_of(origins), None if lengths is None else origins - lengths
        if starts is not None:  # A window keeps its latest value, or it would have nothing to score.
            starts = np.where(series.observed[origins - 1], starts, 0)
        scales = Scales(*(part[own] for part in self.scales))
        batch = series.windows(own, origins, self._ends[own], self._sizes, scales, self._widths, starts)
        spread, has_scale = batch.info["spread"], self.has_scale[own]
        naive = self._naive.before(own, self._starts[own]) / spread
        batch = replace(batch, info={**batch.info, "has_scale": has_scale, "naive_error": naive})
        if not self._is_weighted:
            return batch
        # A scale that rests on the targets would bias the forecasts, so later rows only set a lower limit.
        scale = (
            np.maximum(self._naive.before(own, origins), self._naive.of_moves(self._ends[own]) / 2) / spread
        )
        weight = has_scale / np.where(scale > 0, np.maximum(scale, 1e-3), 1)
        return replace(batch, y={**batch.y, "error_weight": weight.astype(np.float32)})
