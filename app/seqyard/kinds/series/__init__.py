"""Tasks whose plugin yields a numeric sequence with its label, its labels or a number.

Labels, metrics and answers are those of `classify`. Only what the model reads differs.
"""

from typing import TYPE_CHECKING, Any

from seqyard.config.schema import DecodingSettings
from seqyard.data.series.series import LONGEST_LINE
from seqyard.kinds.classify import Classify
from seqyard.kinds.series.dataset import SeriesDataset
from seqyard.kinds.series.graphs import graphs
from seqyard.kinds.series.predictor import SeriesPredictor
from seqyard.kinds.series.preprocessor import SeriesParams, SeriesPreprocessor

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel


class SeriesKind(Classify):
    name = "series"
    dataset = SeriesDataset
    preprocessor = SeriesPreprocessor
    graphs = staticmethod(graphs)
    model = "rocket"
    params = SeriesParams  # type: ignore[assignment]
    defaults = {
        "optimizer": {"weight_decay": 0.1},
        "training": {"batch_size": 32, "batch_tokens": 4096, "label_smoothing": 0.1, "refit": True},
    }
    searched = {"model.dilations": "4..24", "model.kernels": "32..256", "model.dropout": "0.0..0.5"}
    longest_line = LONGEST_LINE
    fine_tuning = {}
    commands = ("seqyard predict {run} --input FILE",)

    def predictor(self, model: "SequenceModel", data: Any, decoding: DecodingSettings) -> SeriesPredictor:
        return SeriesPredictor(model, data, decoding.beam)
