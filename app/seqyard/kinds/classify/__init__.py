"""Tasks whose plugin yields a text with its label, its labels or a number."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from seqyard.config.schema import DecodingSettings
from seqyard.kinds.base import FineTuning, Kind, Signature
from seqyard.kinds.classify.dataset import ClassifyDataset, ClassifyParams, PretrainedClassifyDataset
from seqyard.kinds.classify.metrics import METRICS
from seqyard.kinds.words.corpus import WordBatch

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel
    from seqyard.objectives.base import Objective


def _pretrained_defaults(model: Mapping[str, Any]) -> dict[str, Any]:
    return {"training": {"batch_size": 32, "label_smoothing": 0.1}}


class Classify(Kind):
    name = "classify"
    dataset = ClassifyDataset
    model = "classifier"
    metrics = METRICS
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
    fine_tuning = {
        "bert": FineTuning(
            "sentence-transformers/all-MiniLM-L6-v2", _pretrained_defaults, PretrainedClassifyDataset
        )
    }

    def objective(self, data: ClassifyDataset) -> "Objective":
        from seqyard.objectives.labels import BinaryEntropy, LabelEntropy
        from seqyard.objectives.regression import SquaredError

        if data.label_type == "one":
            return LabelEntropy(data.training.label_smoothing)
        return BinaryEntropy() if data.label_type == "several" else SquaredError()

    def predictor(self, model: "SequenceModel", data: ClassifyDataset, decoding: DecodingSettings) -> Any:
        from seqyard.kinds.classify.predictor import ClassifyPredictor

        return ClassifyPredictor(model, data, decoding.beam)

    def signature(
        self, model: "SequenceModel", data: ClassifyDataset, decoding: DecodingSettings
    ) -> Signature:
        from seqyard.kinds.classify.export import signature

        return signature(self.predictor(model, data, decoding))

    def best_metric(self, data: ClassifyDataset) -> str:
        return (
            "macro_f1" if data.params.balance and data.label_type != "number" else super().best_metric(data)
        )

    def contrasts(self, data: ClassifyDataset, batch: WordBatch) -> Iterable[tuple[str, str]]:
        answers = list(dict.fromkeys(data.written(e.target) for e in batch.examples))[:20]
        return ((wrong, right) for right in answers for wrong in answers if wrong != right)
