"""Tasks whose plugin yields the rows of a table of times, and whose answer is the rows that come next."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.config.schema import DecodingSettings
from seqyard.data.batch import Array, Batch
from seqyard.kinds.base import Kind, Signature
from seqyard.kinds.forecast.columns import ForecastParams
from seqyard.kinds.forecast.dataset import QUANTILES, ForecastDataset
from seqyard.kinds.forecast.series import in_units, last_season
from seqyard.kinds.metrics import LOSS, Metric, Results

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel
    from seqyard.objectives.base import Objective


def _mean_of(measure: Callable[[Results], Array]) -> Callable[[Results], list[tuple[float, int]]]:
    def totals(results: Results) -> list[tuple[float, int]]:
        scored = measure(results)[results.batch.mask > 0]
        return [(float(scored.sum(dtype=np.float64)), scored.size)]

    return totals


def _errors(results: Results) -> Array:
    return np.asarray(results.predictions[..., 1] - results.batch.labels)


def _trivial_errors(results: Results) -> Array:
    return np.asarray(last_season(results.batch, results.predictor.data.sizes.season) - results.batch.labels)


def _covered(results: Results) -> Array:
    return np.asarray(
        (results.predictions[..., 0] <= results.batch.labels)
        & (results.batch.labels <= results.predictions[..., 2])
    )


_MSE = Metric("mse", _mean_of(lambda r: _errors(r) ** 2), best="lowest")
_MAE = Metric("mae", _mean_of(lambda r: np.abs(_errors(r))), best="lowest")
_REPEATING = "repeating the last season"


class Forecast(Kind):
    name = "forecast"
    dataset = ForecastDataset
    model = "forecaster"
    metrics = (
        _MSE,
        _MSE.trivially(_REPEATING, _mean_of(lambda r: _trivial_errors(r) ** 2)),
        _MAE,
        _MAE.trivially(_REPEATING, _mean_of(lambda r: np.abs(_trivial_errors(r)))),
        Metric("coverage", _mean_of(_covered), style=".1%"),
    )
    params = ForecastParams
    defaults = {
        "optimizer": {"learning_rate": 0.003, "weight_decay": 0.1},
        "training": {"batch_size": 32, "batch_tokens": 512, "patience": 4},
    }
    searched = {
        "optimizer.weight_decay": "0.01..1.0",
        "model.dropout": "0.0..0.6",
        "model.flexibility": "0.0..1.0",
    }
    splits_apart = False
    commands = ("seqyard predict {run} --input TABLE",)

    def objective(self, data: ForecastDataset) -> "Objective":
        from seqyard.objectives.regression import QuantileLoss

        return QuantileLoss(QUANTILES)

    def predictor(self, model: "SequenceModel", data: ForecastDataset, decoding: DecodingSettings) -> Any:
        from seqyard.kinds.forecast.predictor import ForecastPredictor

        return ForecastPredictor(model, data)

    def signature(
        self, model: "SequenceModel", data: ForecastDataset, decoding: DecodingSettings
    ) -> Signature:
        from seqyard.kinds.forecast.export import signature

        return signature(self.predictor(model, data, decoding))

    def best_metric(self, data: ForecastDataset) -> str:
        """The loss judges the interval too, and a few wild values move it less than they move the MSE."""
        return LOSS.name

    def compared(self, results: Results) -> Iterator[tuple[Array, Array]]:
        """The scored values of each window, in the table's units."""
        return _scored(results.batch, results.predictions[..., 1])

    def contrasts(self, data: ForecastDataset, batch: Batch) -> Iterator[tuple[Array, Array]]:
        return _scored(batch, batch.labels + np.random.default_rng(0).normal(size=batch.labels.shape))


def _scored(batch: Batch, forecasts: Array) -> Iterator[tuple[Array, Array]]:
    rows = zip(in_units(batch, forecasts), in_units(batch, batch.labels), batch.mask > 0, strict=True)
    return ((answer[scored], expected[scored]) for answer, expected, scored in rows)
