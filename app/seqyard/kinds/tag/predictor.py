"""Answering tokens with their tags, from lines and in a SavedModel."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from seqyard.data.batch import Array
from seqyard.kinds.base import Signature
from seqyard.kinds.predictor import Answer
from seqyard.kinds.tag.dataset import TagDataset
from seqyard.kinds.tag.spans import spans_in
from seqyard.kinds.words.pieces import PIECE_INPUTS, TAKES_IDS
from seqyard.kinds.words.predictor import WordPredictor
from seqyard.lazy import Tensor

if TYPE_CHECKING:
    from seqyard.models.base import Features


class TagPredictor(WordPredictor):
    data: TagDataset

    def predictions(self, features: Features, outputs: Any, objective: Any) -> Tensor:
        return objective.best_path(outputs, features.get("words", features["seq_length"]))

    def answers_of(self, line: str, predictions: Array) -> list[Answer]:
        tokens, names = line.split(), self.data.tags
        tags = [names[at] for at in predictions[: len(tokens)].tolist()]
        spans = [
            {
                "label": span.label,
                "start": span.start,
                "end": span.end,
                "text": " ".join(tokens[span.start : span.end]),
            }
            for span in (spans_in(tags) if self.data.scheme else [])
        ]
        return [Answer(" ".join(tags)).told(spans=spans)]

    def signature(self) -> Signature:
        import tensorflow as tf

        from seqyard.kinds.words.export import WordText

        def tags_of(features: Features) -> dict[str, Tensor]:
            ids = self.predicted(features)
            tags = tf.gather(tf.constant(self.data.tags), tf.ragged.boolean_mask(ids, ids >= 0))
            return {"tags": tf.strings.reduce_join(tags, axis=1, separator=" ")}

        def of_ids(inputs: Tensor, seq_length: Tensor, starts: Tensor, words: Tensor) -> dict[str, Tensor]:
            return tags_of({"inputs": inputs, "seq_length": seq_length, "starts": starts, "words": words})

        if not self.data.exports_text:
            inputs = {**PIECE_INPUTS, "starts": PIECE_INPUTS["inputs"], "words": PIECE_INPUTS["seq_length"]}
            places = "`starts` has the place of each word's first piece, and `words` their number."
            return Signature(of_ids, inputs, notes=[TAKES_IDS, places])
        coder = WordText(self.data.tokenizers)

        def answer(text: Tensor) -> dict[str, Tensor]:
            return tags_of(coder.features(coder.between_spaces(text)))

        return Signature(answer, {"text": ([None], "string")}, coder)
