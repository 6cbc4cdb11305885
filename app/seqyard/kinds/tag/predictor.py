"""Answering tokens with their tags."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from seqyard.data.batch import Array
from seqyard.kinds.predictor import Answer
from seqyard.kinds.tag.graphs import best_tags
from seqyard.kinds.tag.preprocessor import TagPreprocessor
from seqyard.kinds.tag.spans import spans_in
from seqyard.kinds.tag.windows import TOKENS_AT_ONCE, joined, windows
from seqyard.kinds.words.predictor import WordPredictor
from seqyard.lazy import Tensor
from seqyard.notices import Notice

if TYPE_CHECKING:
    from seqyard.models.base import Features


class TagPredictor(WordPredictor):
    data: TagPreprocessor

    def predictions(self, features: Features, outputs: Any, objective: Any) -> Tensor:
        return best_tags(objective, features, outputs)

    def answer(self, lines: list[str], questions: list[list[str]]) -> list[list[Answer]]:
        """A pretrained encoder has windows of its own."""
        if max(map(len, questions)) <= self.data.window or self.data.pretrained:
            return super().answer(lines, questions)
        return list(map(self.answers_of, lines, map(self._in_windows, questions)))

    def notices(self, line: str, best: Answer) -> Iterable[Notice]:
        if self.data.fitted.get("token_rows") and len(line.split()) == 1:
            yield Notice(
                "single_token",
                "this one token is tagged as a whole sentence. If the rows are tokens, as they were in "
                "training, join them into sentences.",
            )

    def _in_windows(self, words: list[str]) -> Array:
        parts, paths = windows(words, self.data.window), []
        at_once = max(1, TOKENS_AT_ONCE // self.data.window)
        for start in range(0, len(parts), at_once):
            paths += list(self._predictions(self.data.question(parts[start : start + at_once])))
        unpadded = [path[: len(part)] for path, part in zip(paths, parts, strict=True)]
        return joined(unpadded, self.data.allowed)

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
        return [Answer(" ".join(tags), details={"spans": spans})]
