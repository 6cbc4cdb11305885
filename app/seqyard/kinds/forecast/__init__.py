"""Tasks whose plugin yields the rows of a table of times, and whose answer is the rows that come next."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from seqyard.config.schema import DecodingSettings
from seqyard.kinds.base import AnswerFormat, Kind
from seqyard.kinds.forecast.columns import ForecastParams
from seqyard.kinds.forecast.dataset import ForecastDataset
from seqyard.kinds.forecast.graphs import graphs
from seqyard.kinds.forecast.metrics import METRICS, answer_pairs, wrong_pairs
from seqyard.kinds.forecast.objective import ScaledLoss
from seqyard.kinds.forecast.predictor import ForecastPredictor
from seqyard.kinds.forecast.preprocessor import ForecastPreprocessor
from seqyard.kinds.graphs import Graph
from seqyard.kinds.metrics import LOSS
from seqyard.objectives.base import Objective
from seqyard.objectives.regression import QuantileLoss

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel


class Forecast(Kind):
    name = "forecast"
    dataset = ForecastDataset
    preprocessor = ForecastPreprocessor
    model = "hybrid"
    metrics = METRICS
    answers = AnswerFormat(answer_pairs, wrong_pairs)
    params = ForecastParams
    defaults = {
        "optimizer": {"learning_rate": 0.004, "weight_decay": 0.1},
        "training": {"batch_size": 64, "batch_tokens": 512, "eval_every": 250, "patience": 4, "refit": True},
    }
    searched = {
        "optimizer.weight_decay": "0.01..1.0",
        "model.dropout": "0.0..0.6",
        "model.flexibility": "0.0..1.0",
    }
    splits_apart = False
    commands = ("seqyard predict {run} --input TABLE", "seqyard backtest {run}")

    def objective(self, data: ForecastDataset) -> Objective:
        own = data.preprocessor
        return (ScaledLoss if own.method.has_mean else QuantileLoss)(own.quantiles)

    def predictor(
        self, model: "SequenceModel", data: ForecastPreprocessor, decoding: DecodingSettings
    ) -> ForecastPredictor:
        return ForecastPredictor(model, data)

    def graphs(self, model: "SequenceModel", data: ForecastPreprocessor) -> Sequence[Graph]:
        return graphs(model, data)

    def best_metric(self, data: ForecastDataset) -> str:
        """The loss judges the interval too, and a few wild values move it less than they move the MSE."""
        return LOSS.name
