"""Tasks whose plugin yields a sentence's tokens with a tag for each."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from seqyard.config.schema import DecodingSettings
from seqyard.kinds.base import FineTuning, Kind, Signature
from seqyard.kinds.tag.dataset import PretrainedTagDataset, TagBatch, TagDataset, TagParams
from seqyard.kinds.tag.metrics import METRICS

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel
    from seqyard.objectives.base import Objective


def _pretrained_defaults(model: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "optimizer": {"learning_rate": round(0.06 / model["units"], 6)},
        "training": {"batch_size": 32, "batch_tokens": 1024},
    }


class Tag(Kind):
    name = "tag"
    dataset = TagDataset
    model = "tagger"
    metrics = METRICS
    params = TagParams
    defaults = {
        "optimizer": {"learning_rate": 0.008, "weight_decay": 0.1},
        "training": {"batch_size": 32, "batch_tokens": 1024, "patience": 4},
    }
    searched = {
        "model.dropout": "0.1..0.6",
        "model.word_dropout": "0.05..0.5",
    }
    longest_line = 1_000_000
    any_length = True
    fine_tuning = {
        "bert": FineTuning(
            "sentence-transformers/all-MiniLM-L6-v2", _pretrained_defaults, PretrainedTagDataset
        )
    }

    def objective(self, data: TagDataset) -> "Objective":
        from seqyard.objectives.crf import CRF

        return CRF(data.allowed if data.scheme else None)

    def predictor(self, model: "SequenceModel", data: TagDataset, decoding: DecodingSettings) -> Any:
        from seqyard.kinds.tag.predictor import TagPredictor

        return TagPredictor(model, data)

    def signature(self, model: "SequenceModel", data: TagDataset, decoding: DecodingSettings) -> Signature:
        from seqyard.kinds.tag.export import signature

        return signature(self.predictor(model, data, decoding))

    def contrasts(self, data: TagDataset, batch: TagBatch) -> Iterable[tuple[str, str]]:
        """A wrong answer has as many tags as the right one."""
        for _, tags, _ in batch.examples:
            for wrong in (tags[::-1], *([tag] * len(tags) for tag in (data.tags[0], data.tags[-1]))):
                yield data.written(wrong), data.written(tags)
