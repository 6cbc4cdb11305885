"""Tasks whose plugin yields a text with its label, its labels or a number."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from seqyard.config.schema import DecodingSettings
from seqyard.kinds.base import FineTuning, Kind
from seqyard.kinds.classify.dataset import ClassifyDataset
from seqyard.kinds.classify.graphs import graphs
from seqyard.kinds.classify.metrics import ANSWERS, METRICS
from seqyard.kinds.classify.predictor import ClassifyPredictor
from seqyard.kinds.classify.preprocessor import ClassifyParams, ClassifyPreprocessor
from seqyard.objectives.regression import SquaredError

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel
    from seqyard.objectives.base import Objective


def _pretrained_defaults(model: Mapping[str, Any]) -> dict[str, Any]:
    return {"training": {"batch_size": 32, "label_smoothing": 0.1}}


class Classify(Kind):
    name = "classify"
    dataset = ClassifyDataset
    preprocessor = ClassifyPreprocessor
    graphs = staticmethod(graphs)
    model = "classifier"
    metrics = METRICS
    answers = ANSWERS
    params = ClassifyParams
    defaults = {
        "optimizer": {"learning_rate": 0.004, "weight_decay": 0.1},
        "training": {"batch_size": 32, "batch_tokens": 4096, "label_smoothing": 0.1, "patience": 4},
    }
    searched = {
        "model.dropout": "0.1..0.6",
        "model.word_dropout": "0.0..0.4",
        "training.label_smoothing": "0.0..0.2",
    }
    longest_line = 1_000_000
    any_length = True
    fine_tuning = {"bert": FineTuning("sentence-transformers/all-MiniLM-L6-v2", _pretrained_defaults)}

    def objective(self, data: ClassifyDataset) -> "Objective":
        from seqyard.objectives.labels import BinaryEntropy, LabelEntropy

        if data.preprocessor.label_type == "one":
            return LabelEntropy(data.training.label_smoothing)
        return BinaryEntropy() if data.preprocessor.label_type == "several" else SquaredError()

    def predictor(
        self, model: "SequenceModel", data: ClassifyPreprocessor, decoding: DecodingSettings
    ) -> ClassifyPredictor:
        return ClassifyPredictor(model, data, decoding.beam)

    def best_metric(self, data: ClassifyDataset) -> str:
        is_balanced = data.params.balance and data.preprocessor.label_type != "number"
        return "macro_f1" if is_balanced else super().best_metric(data)
