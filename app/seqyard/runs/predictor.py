"""Answering lines of text with a trained model."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from seqyard.errors import InputError

LONGEST_LINE = 100_000
# Long lines go through in smaller batches, so that memory stays bounded.
_STEPS_A_BATCH = 4096


class Answer(NamedTuple):
    text: str
    score: float | None = None  # What a search ranked it by: its log-probability, normalised for length
    log_probability: float | None = None
    cut: bool = False  # Whether it reached the length limit


class WorkedExample(NamedTuple):
    line: str
    answer: str
    expected: str


class Predictor(ABC):
    def predict(self, lines: Iterable[str], batch_size: int) -> Iterator[list[Answer]]:
        """Each line's answers, best first, as each batch is done. A blank line's answer is blank.

        A malformed line raises, after the answers to the lines before it.
        """
        waiting: list[tuple[int, str, Any]] = []
        longest = 0
        for number, line in enumerate(lines, 1):
            try:
                require_short(line)
                question, steps = self._parse(line) if line.strip() else (None, 0)
            except ValueError as error:
                yield from self._flush(waiting)
                raise InputError(f"line {number}: {str(error).rstrip('.')}.") from None
            if (len(waiting) + 1) * max(longest, steps) > _STEPS_A_BATCH:
                yield from self._flush(waiting)
            longest = max(longest, steps) if waiting else steps
            waiting.append((number, line, question))
            if len(waiting) == batch_size:
                yield from self._flush(waiting)
        yield from self._flush(waiting)

    @abstractmethod
    def worked_examples(self, batches: Sequence[Any], count: int) -> list[WorkedExample]:
        """The model's answers to a few examples from `batches`."""

    @abstractmethod
    def _parse(self, line: str) -> tuple[Any, int]:
        """What `_answer` needs of a line, and its length in steps. Raises ValueError for a malformed line."""

    @abstractmethod
    def _answer(self, lines: list[str], questions: list[Any]) -> list[list[Answer]]: ...

    def _flush(self, waiting: list[tuple[int, str, Any]]) -> Iterator[list[Answer]]:
        """Answers what is waiting, and empties it."""
        asked = [(line, question) for _, line, question in waiting if question is not None]
        found = iter(
            self._answer([line for line, _ in asked], [question for _, question in asked]) if asked else []
        )
        for number, _, question in waiting:
            answers = [Answer("")] if question is None else next(found)
            if answers[0].cut:
                warnings.warn(
                    f"line {number}: the answer reached the length limit, which params.length_slack raises.",
                    stacklevel=1,
                )
            yield answers
        waiting.clear()


def require_short(line: str) -> None:
    if len(line) > LONGEST_LINE:
        raise InputError(f"it has {len(line):,} characters, and the limit is {LONGEST_LINE:,}")
