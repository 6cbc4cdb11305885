"""Tasks whose plugin yields `(source, target)` texts."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from seqyard.config.schema import DecodingSettings
from seqyard.kinds.base import FineTuning, Kind
from seqyard.kinds.pairs.dataset import PairDataset
from seqyard.kinds.pairs.fitting import PairParams
from seqyard.kinds.pairs.graphs import search_graphs
from seqyard.kinds.pairs.metrics import ANSWERS, METRICS
from seqyard.kinds.pairs.predictor import PairPredictor
from seqyard.kinds.pairs.preprocessor import PairPreprocessor
from seqyard.kinds.pairs.splits import CHAT_MODEL
from seqyard.kinds.predictor import Predictor
from seqyard.text.choice import MOST_SYMBOLS

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel


DECODERS = {"llama": CHAT_MODEL, "gpt2": "distilbert/distilgpt2"}  # Each with a small checkpoint


def _t5_defaults(model: Mapping[str, Any]) -> dict[str, Any]:
    return {"training": {"batch_size": 16, "batch_tokens": 1024, "label_smoothing": 0.1}}


def _decoder_defaults(model: Mapping[str, Any]) -> dict[str, Any]:
    return {"training": {"batch_size": 8, "batch_tokens": 1024}, "decoding": {"beam": 1}}


class Pairs(Kind):
    name = "pairs"
    dataset = PairDataset
    preprocessor = PairPreprocessor
    graphs = staticmethod(search_graphs)
    model = "attention"
    metrics = METRICS
    answers = ANSWERS
    params = PairParams
    defaults = {
        "optimizer": {"learning_rate": 0.004, "weight_decay": 0.3, "average_decay": 0.995},
        "training": {"label_smoothing": 0.1, "patience": 4},
    }
    searched = {
        "optimizer.weight_decay": "0.01..0.5",
        "model.dropout": "0.1..0.5",
        "training.label_smoothing": "0.0..0.2",
    }
    any_length = True
    fine_tuning = {
        "t5": FineTuning("google-t5/t5-small", _t5_defaults),
        **{name: FineTuning(example, _decoder_defaults) for name, example in DECODERS.items()},
    }

    def predictor(
        self, model: "SequenceModel", data: PairPreprocessor, decoding: DecodingSettings
    ) -> Predictor:
        return PairPredictor(model, data, decoding)

    def best_metric(self, data: PairDataset) -> str:
        """Whole sentences are seldom exactly right, so they get partial credit."""
        target = data.tokenizers["target"]
        return "chrf" if target.unit == "subword" or len(target.tokens) > MOST_SYMBOLS else "sequence_error"
