"""Made-up histories for a forecast."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.export.edge_cases.base import Case, EdgeCases, Signatures, called
from seqyard.kinds.forecast.closures import closed_ahead
from seqyard.kinds.forecast.series import Series, in_units
from seqyard.kinds.protocols import Choice

_NEW_SERIES = "qzxjv"


class _Windows(NamedTuple):
    batch: Batch
    values: Array  # [B, L + H, C + K], in the table's units


class ForecastCases(EdgeCases):
    def cases(self) -> Iterator[Case]:
        context, horizon, roles = self.data.sizes.context, self.data.sizes.horizon, self.data.roles
        shape, step = (context + horizon, len(roles.targets)), np.arange(context + horizon)[:, None]
        noise = self.rng.normal(size=shape)
        histories = {  # In z-scores
            "a whole history": noise,
            "a history of one value": np.where(step == context - 1, noise, np.nan),
            "a history that lacks its first row": np.where(step > 0, noise, np.nan),
            "a history with gaps": np.where(step % 3 == 1, noise, np.nan),
            "a constant history": np.ones(shape),
            "a history far below the training rows": 10 * noise - 100,
        }
        known = next(iter(self.data.fitted["scales"]))
        for name, history in histories.items():
            yield Case(name, self._windows([known], [history], [context]))
        yield Case(
            "a history from before the training rows", self._windows([known], [noise], [-3 * context - 1])
        )
        ids = [known, _NEW_SERIES if roles.id else known] * 3
        starts = [0, 1, 1000, -5, 17, 100_000]
        yield Case("several series of mixed lengths", self._windows(ids, list(histories.values()), starts))

    def answers(self, predictor: Any, given: _Windows) -> list[Choice]:
        batch, data = given.batch, self.data
        closed = data.closures_of(batch.info["id"])
        has_value = batch.x["observed"].max(axis=2) > 0
        is_closed = closed_ahead(closed, batch.x["position"], has_value, data.sizes.horizon)
        written = predictor.replay(batch).predictions[..., list(data.outputs().values())]
        found = np.where(is_closed[..., None, None], np.nan, written)
        return [(None, window) for window in found]

    def served(self, signatures: Signatures, given: _Windows) -> list[Choice]:
        batch, values = given
        context, targets = batch.inputs.shape[1:]
        found = called(
            signatures["serving_default"],
            history=values[:, :context, :targets],
            covariates=values[..., targets:],
            position=batch.x["position"],
            series=batch.info["id"].tolist(),
        )
        quantiles = np.stack([found[suffix[1:] or "forecast"] for suffix in self.data.outputs()], axis=-1)
        zero, one = (in_units(batch, np.full(quantiles.shape, z)) for z in (0.0, 1.0))
        return [(None, window) for window in (quantiles - zero) / (one - zero)]

    def _windows(self, ids: list[str], z_scores: list[Any], starts: list[int]) -> _Windows:
        """As `predict` makes them of a table, in which a series that is new has its own scale."""
        context, horizon, roles = self.data.sizes.context, self.data.sizes.horizon, self.data.roles
        bounds, width = np.arange(len(ids) + 1) * (context + horizon), len(roles.targets)
        covariates = self.rng.normal(size=(bounds[-1], len(roles.known())))
        series = Series(
            ids,
            np.hstack([np.vstack(z_scores), covariates]),
            bounds,
            np.array(starts),
            width,
            np.ones(bounds[-1], bool),
        )
        known = self.data.scales_of(ids)
        values = series.values.reshape(len(ids), context + horizon, -1)  # A view
        values *= np.nan_to_num(known.spread, nan=1.0)[:, None]
        values += np.nan_to_num(known.center)[:, None]
        origins = bounds[:-1] + context
        static = slice(values.shape[2] - roles.widths()[2], None)
        values[..., static] = values[:, :1, static]
        return _Windows(self.data.windows_at(series, np.arange(len(ids)), origins), values)
