"""Tasks whose plugin yields a sentence's tokens with a tag for each."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from seqyard.config.schema import DecodingSettings
from seqyard.kinds.base import FineTuning, Kind
from seqyard.kinds.tag.dataset import TagDataset
from seqyard.kinds.tag.graphs import crf, graphs
from seqyard.kinds.tag.metrics import ANSWERS, METRICS
from seqyard.kinds.tag.predictor import TagPredictor
from seqyard.kinds.tag.preprocessor import TagParams, TagPreprocessor

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel
    from seqyard.objectives.base import Objective


def _pretrained_defaults(model: Mapping[str, Any]) -> dict[str, Any]:
    return {"training": {"batch_size": 32, "batch_tokens": 1024, "keep": "auto"}}


class Tag(Kind):
    name = "tag"
    dataset = TagDataset
    preprocessor = TagPreprocessor
    graphs = staticmethod(graphs)
    model = "tagger"
    metrics = METRICS
    answers = ANSWERS
    params = TagParams
    defaults = {
        "optimizer": {"learning_rate": 0.008, "weight_decay": 0.1},
        "training": {"batch_size": 32, "batch_tokens": 1024, "keep": "auto", "patience": 4},
    }
    searched = {"model.dropout": "0.1..0.6", "model.word_dropout": "0.05..0.5"}
    longest_line = 1_000_000
    any_length = True
    fine_tuning = {"bert": FineTuning("sentence-transformers/all-MiniLM-L6-v2", _pretrained_defaults)}

    def objective(self, data: TagDataset) -> "Objective":
        return crf(data.preprocessor)

    def predictor(
        self, model: "SequenceModel", data: TagPreprocessor, decoding: DecodingSettings
    ) -> TagPredictor:
        return TagPredictor(model, data)
