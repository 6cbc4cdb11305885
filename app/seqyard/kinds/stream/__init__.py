"""Tasks whose plugin yields lines of text, which are modelled as one stream of tokens."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from seqyard.config.schema import DecodingSettings
from seqyard.kinds.base import FineTuning, Kind
from seqyard.kinds.metrics import LOSS
from seqyard.kinds.predictor import Predictor
from seqyard.kinds.stream.dataset import StreamDataset
from seqyard.kinds.stream.graphs import graphs
from seqyard.kinds.stream.metrics import METRICS
from seqyard.kinds.stream.predictor import LanguageModel
from seqyard.kinds.stream.preprocessor import StreamParams, StreamPreprocessor

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel


def _pretrained_defaults(model: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "params": {"num_steps": min(128, model["positions"]), "eval_rows": 4},
        "training": {"batch_size": 4},
    }


def _llama_defaults(model: Mapping[str, Any]) -> dict[str, Any]:
    """Its cache would take gigabytes at the longest context that it knows."""
    return {**_pretrained_defaults(model), "model": {"positions": min(1024, model["positions"])}}


class Stream(Kind):
    name = "stream"
    dataset = StreamDataset
    preprocessor = StreamPreprocessor
    graphs = staticmethod(graphs)
    model = "lstm_lm"
    metrics = METRICS
    params = StreamParams
    defaults = {"training": {"batch_size": 32}}
    options = ()
    searched = {
        "optimizer.weight_decay": "0.01..0.3",
        "model.dropout": "0.0..0.5",
        "model.input_dropout": "0.0..0.5",
    }
    fine_tuning = {
        "gpt2": FineTuning("distilbert/distilgpt2", _pretrained_defaults),
        "llama": FineTuning("HuggingFaceTB/SmolLM2-135M", _llama_defaults),
    }
    commands = ("seqyard generate {run} --prompt {line}", "echo {line} | seqyard score {run}")

    def predictor(self, model: "SequenceModel", data: Any, decoding: DecodingSettings) -> Predictor:
        return LanguageModel(model, data)

    def best_metric(self, data: StreamDataset) -> str:
        return LOSS.name
