"""Answering lines of text with a trained model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.batching import by_length
from seqyard.data.rows import as_line
from seqyard.errors import InputError
from seqyard.kinds.graphs import StoredGraphs
from seqyard.models.compiling import compile_for
from seqyard.notices import Notice

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel
    from seqyard.objectives.base import Objective

LONGEST_LINE = 100_000
# Long lines go through in smaller batches, so that memory stays bounded.
_STEPS_A_BATCH = 4096


@dataclass(frozen=True)
class Answer:
    text: str
    score: float | None = None  # What a search ranked it by: its log-probability, normalised for length
    log_probability: float | None = None
    cut: bool = False  # Whether it reached the length limit
    details: Mapping[str, Any] | None = None  # In JSON's types, such as a label's `probability`
    unknown: int = 0  # How many of the line's tokens the model does not know
    notices: tuple[Notice, ...] = ()  # Reasons to doubt it


class WorkedExample(NamedTuple):
    line: str
    answer: str
    expected: str


class Outcome(NamedTuple):
    """One example of an evaluation."""

    line: str
    answer: Answer
    expected: str  # Of several right answers, the nearest
    is_right: bool
    edit_distance: int | None = None
    references: tuple[str, ...] = ()  # Every right answer, where they are known
    place: tuple[str | None, int] | None = None  # Its file and its line, or else its number in the split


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
    longest_line: int = LONGEST_LINE,
) -> Iterator[list[Question]]:
    """`parse` gives what is needed of a line, and its length in steps.

    A line that cannot be read or parsed raises, after the lines before it have been given. Where `lines` has
    a method `is_waiting`, no batch waits for a line that has yet to arrive.
    """
    waiting: list[Question] = []
    longest, is_waiting = 0, getattr(lines, "is_waiting", bool)
    try:
        for number, given in enumerate(lines, 1):
            try:
                line = given if isinstance(given, str) else as_line(given)
                if len(line) > longest_line:
                    raise ValueError(f"it has {len(line):,} characters, and the limit is {longest_line:,}")
                parsed, steps = parse(line)
            except ValueError as error:
                raise InputError(f"line {number}: {str(error).rstrip('.')}.") from None
            if waiting and (len(waiting) + 1) * max(longest, steps) > most_steps:
                yield waiting
                waiting = []
            longest = max(longest, steps) if waiting else steps
            waiting.append(Question(number, line, parsed, steps))
            if len(waiting) == batch_size or is_waiting():
                yield waiting
                waiting = []
    except InputError:
        yield from [waiting] if waiting else []
        raise
    yield from [waiting] if waiting else []


class Predictor(ABC):
    """A kind's subclass writes `parse` and `answer`. `protocols.py` has what only some predictors do.

    Attributes:
        data: the kind's preprocessor.
        batches_ahead: how many batches of a file are worth reading at once, to regroup them by length.
    """

    batches_ahead = 1

    def __init__(self, model: "SequenceModel", data: Any) -> None:
        self.model = model
        self.data = data

    @cached_property
    def graphs(self) -> Mapping[str, Callable[..., Any]]:
        """The kind's graphs by name, as functions of arrays: compiled for a run, or an export's own."""
        if isinstance(self.model, StoredGraphs):
            return dict(self.model.stored_graphs)
        return {
            graph.name: compile_for(self.model, graph.function, any_length=graph.any_length)
            for graph in self.data.task.kind.graphs(self.model, self.data)
        }

    @abstractmethod
    def parse(self, line: str) -> tuple[Any, int]:
        """What `answer` needs of a line, and its length in steps. Raises ValueError for a malformed line."""

    @abstractmethod
    def answer(self, lines: list[str], questions: list[Any]) -> list[list[Answer]]:
        """Each line's answers, best first. None may depend on the other lines."""

    def predict(
        self, lines: Iterable[str], batch_size: int, batches_ahead: int = 1
    ) -> Iterator[list[Answer]]:
        """Each line's answers, best first. A blank line's answer is blank.

        It reads `batches_ahead` batches at a time and regroups them by length, which saves padding.
        """
        return (answers for _, _, answers in self.numbered_answers(lines, batch_size, batches_ahead))

    def numbered_answers(
        self, lines: Iterable[str], batch_size: int, batches_ahead: int
    ) -> Iterator[tuple[int, str, list[Answer]]]:
        """`predict`, with each line and its number."""

        def parse(line: str) -> tuple[Any, int]:
            return self.parse(line) if line.strip() else (None, 0)

        limits = batches_ahead * batch_size, batches_ahead * _STEPS_A_BATCH, self.data.task.kind.longest_line
        for read in in_batches(lines, parse, *limits):
            asked = [question for question in read if question.parsed is not None]
            lengths = np.array([[question.steps] for question in asked])
            found: dict[int, list[Answer]] = {}
            for rows in by_length(lengths, batch_size, _STEPS_A_BATCH) if asked else []:
                numbers, texts, parsed, _ = map(list, zip(*(asked[row] for row in rows), strict=True))
                found |= zip(numbers, self.answer(texts, parsed), strict=True)
            for number, line, *_ in read:
                yield (
                    number,
                    line,
                    self._with_notices(line, found[number]) if number in found else [Answer("")],
                )

    def notices(self, line: str, best: Answer) -> Iterable[Notice]:
        """The kind's own reasons to doubt an answer."""
        return ()

    def unknown_tokens(self, line: str) -> tuple[int, int]:
        """How many of a line's tokens are outside the vocabulary, and how many it has."""
        return 0, 0

    def predictions(self, features: Any, outputs: Any, objective: "Objective") -> Any:
        """What the metrics are given for an evaluation batch. It runs within the compiled call."""
        return objective.decode(outputs)

    def review(self, batch: Any, predictions: Array) -> list[Outcome]:
        """Each scored example of an evaluation batch, with the answer that `predict` would give."""
        examples = self._answered(batch, np.flatnonzero(batch.scored_rows()))
        return [Outcome(line, Answer(text), wanted, text == wanted) for line, text, wanted in examples]

    def reviewed_rows(self, batch: Any) -> Array:
        """`[B]`, true for each row that `review` gives an outcome."""
        return np.asarray(batch.scored_rows())

    def worked_examples(self, batches: Sequence[Any], count: int) -> list[WorkedExample]:
        """The model's answers to a few examples from `batches`."""
        return self._answered(batches[0], np.flatnonzero(batches[0].scored_rows())[:count])

    def _with_notices(self, line: str, answers: list[Answer]) -> list[Answer]:
        (unknown, tokens), notices = self.unknown_tokens(line), tuple(self.notices(line, answers[0]))
        if 2 * unknown > tokens and not getattr(self.model, "copies", False):
            doubt = f"{unknown} of its {tokens} tokens are unknown to the model, so the answer is a guess."
            notices = (Notice("unknown_tokens", doubt), *notices)
        if not (unknown or notices):
            return answers
        return [replace(answer, unknown=unknown, notices=(*notices, *answer.notices)) for answer in answers]

    def _answered(self, batch: Any, rows: Array) -> list[WorkedExample]:
        described = [self.data.describe(batch.row(row)) for row in rows]
        found = self.predict([line for line, _ in described], len(batch))
        return [
            WorkedExample(line, best.text, wanted)
            for (line, wanted), (best, *_) in zip(described, found, strict=True)
        ]
