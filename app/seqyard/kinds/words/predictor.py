"""What answering with a label and answering with tags have in common."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from seqyard.data.batch import Array
from seqyard.kinds.metrics import Results
from seqyard.kinds.predictor import Answer, Outcome, Predictor, WorkedExample
from seqyard.kinds.protocols import Choice
from seqyard.kinds.words.corpus import WordBatch
from seqyard.kinds.words.preprocessor import WordPreprocessor
from seqyard.models.compiling import to_compile
from seqyard.nests import mapped


class WordPredictor(Predictor):
    data: WordPreprocessor
    batches_ahead = 32

    @abstractmethod
    def answers_of(self, line: str, predictions: Any) -> list[Answer]:
        """From one example's predictions, best first."""

    def parse(self, line: str) -> tuple[list[Any], int]:
        words = self.data.words(line)
        return words, len(words)

    def answer(self, lines: list[str], questions: list[Any]) -> list[list[Answer]]:
        return list(map(self.answers_of, lines, self._predictions(self.data.question(questions))))

    def unknown_tokens(self, line: str) -> tuple[int, int]:
        return self.data.unknown_tokens(line)

    def review(self, batch: WordBatch, predictions: Any) -> list[Outcome]:
        outcomes = []
        for (line, target, place), found in zip(batch.examples, predictions, strict=True):
            answer, expected = self.answers_of(line, found)[0], self.data.written(target)
            outcomes.append(Outcome(line, answer, expected, answer.text == expected, place=place))
        return outcomes

    def reviewed_rows(self, batch: WordBatch) -> Array:
        return np.ones(len(batch), bool)

    def worked_examples(self, batches: Sequence[WordBatch], count: int) -> list[WorkedExample]:
        """From among the shorter half, which are easier to read."""
        examples = sorted((e for batch in batches for e in batch.examples), key=lambda e: len(e.line))
        parts = np.array_split(np.arange(min(len(examples), max(count, len(examples) // 2))), count)
        shown = [examples[part[-1]] for part in parts if len(part)]
        found = self.answer([e.line for e in shown], [self.parse(e.line)[0] for e in shown])
        return [
            WorkedExample(line, best.text, self.data.written(target))
            for (line, target, _), (best, *_) in zip(shown, found, strict=True)
        ]

    def choices(self, results: Results) -> Iterable[Choice]:
        return ((outcome.answer.text, outcome.answer.score or 0.0) for outcome in results.outcomes)

    def replay(self, batch: WordBatch) -> Results:
        return Results.without_loss(self, batch, self._predictions(batch))

    def _predictions(self, batch: WordBatch) -> Any:
        found = self.graphs["predicted"](dict(to_compile(self.model, batch).x))
        return mapped(lambda part: np.asarray(part[: len(batch)]), found)
