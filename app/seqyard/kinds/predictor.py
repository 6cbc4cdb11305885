"""Answering lines of text with a trained model."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqyard.data.batching import by_length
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


class Question(NamedTuple):
    number: int
    line: str
    parsed: Any
    steps: int


def in_batches(
    lines: Iterable[str],
    parse: Callable[[str], tuple[Any, int]],
    batch_size: int,
    most_steps: int = _STEPS_A_BATCH,
) -> Iterator[list[Question]]:
    """`parse` gives what is needed of a line, and its length in steps.

    A line that cannot be read or parsed raises, after the lines before it have been given.
    """
    waiting: list[Question] = []
    longest = 0
    try:
        for number, line in enumerate(lines, 1):
            try:
                require_short(line)
                parsed, steps = parse(line)
            except ValueError as error:
                raise InputError(f"line {number}: {str(error).rstrip('.')}.") from None
            if waiting and (len(waiting) + 1) * max(longest, steps) > most_steps:
                yield waiting
                waiting = []
            longest = max(longest, steps) if waiting else steps
            waiting.append(Question(number, line, parsed, steps))
            if len(waiting) == batch_size:
                yield waiting
                waiting = []
    except InputError:
        yield from [waiting] if waiting else []
        raise
    yield from [waiting] if waiting else []


class Predictor(ABC):
    def predict(
        self, lines: Iterable[str], batch_size: int, batches_ahead: int = 1
    ) -> Iterator[list[Answer]]:
        """Each line's answers, best first. A blank line's answer is blank.

        It reads `batches_ahead` batches at a time and regroups them by length, which saves padding.
        """

        def parse(line: str) -> tuple[Any, int]:
            return self._parse(line) if line.strip() else (None, 0)

        for read in in_batches(lines, parse, batches_ahead * batch_size, batches_ahead * _STEPS_A_BATCH):
            asked = [question for question in read if question.parsed is not None]
            lengths = np.array([[question.steps] for question in asked])
            found: dict[int, list[Answer]] = {}
            for rows in by_length(lengths, batch_size, _STEPS_A_BATCH) if asked else []:
                numbers, texts, parsed, _ = map(list, zip(*(asked[row] for row in rows), strict=True))
                found |= zip(numbers, self._answer(texts, parsed), strict=True)
            for number, *_ in read:
                answers = found.get(number, [Answer("")])
                if answers[0].cut:
                    warnings.warn(
                        f"line {number}: the answer reached the length limit, "
                        "which params.length_slack raises.",
                        stacklevel=1,
                    )
                yield answers

    @abstractmethod
    def worked_examples(self, batches: Sequence[Any], count: int) -> list[WorkedExample]:
        """The model's answers to a few examples from `batches`."""

    @abstractmethod
    def _parse(self, line: str) -> tuple[Any, int]:
        """What `_answer` needs of a line, and its length in steps. Raises ValueError for a malformed line."""

    @abstractmethod
    def _answer(self, lines: list[str], questions: list[Any]) -> list[list[Answer]]: ...


def require_short(line: str) -> None:
    if len(line) > LONGEST_LINE:
        raise InputError(f"it has {len(line):,} characters, and the limit is {LONGEST_LINE:,}")
