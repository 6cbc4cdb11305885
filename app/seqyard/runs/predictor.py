"""Answering lines of text with a trained model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from seqyard.errors import InputError
from seqyard.models.base import SequenceModel
from seqyard.ops.backend import compiled
from seqyard.tasks.batch import Array, Batch, stack
from seqyard.tasks.data import TaskData

LONGEST_LINE = 100_000
# Long lines go through in smaller batches, so that memory stays bounded.
_STEPS_A_BATCH = 4096


class WorkedExample(NamedTuple):
    line: str
    answer: str
    expected: str


class Predictor:
    def __init__(self, model: SequenceModel, data: TaskData) -> None:
        self._model = model
        self._data = data
        self._answer = compiled(lambda features: model.answer(features, data.banned_answers()))

    def predict(self, lines: Iterable[str], batch_size: int) -> Iterator[str]:
        """One answer a line, as each batch is done. A blank line's answer is blank.

        A malformed line raises, after the answers to the lines before it.
        """
        waiting: list[tuple[str, Batch | None]] = []
        steps = 0
        for number, line in enumerate(lines, 1):
            line = line.strip()
            try:
                question = self._parse(line) if line else None
            except ValueError as error:
                yield from self._written(waiting)
                raise InputError(f"line {number}: {str(error).rstrip('.')}.") from None
            waiting.append((line, question))
            steps = max(steps, question.inputs.shape[1] if question else 0)
            if len(waiting) >= batch_size or len(waiting) * steps >= _STEPS_A_BATCH:
                yield from self._written(waiting)
                waiting, steps = [], 0
        yield from self._written(waiting)

    def worked_examples(self, batches: Sequence[Batch], count: int) -> list[WorkedExample]:
        shown = self._data.showcase(batches, count)
        write = self._data.worked_answer
        return [
            WorkedExample(line, write(answer, line), write(row.answer(row.labels), line))
            for (line, row), answer in zip(shown, self._answers([row for _, row in shown]), strict=True)
        ]

    def _parse(self, line: str) -> Batch:
        if len(line) > LONGEST_LINE:
            raise ValueError(f"it has {len(line):,} characters, and the limit is {LONGEST_LINE:,}")
        question = self._data.parse(line, self._model.shapes)
        self._model.require(question)
        return question

    def _written(self, waiting: list[tuple[str, Batch | None]]) -> Iterator[str]:
        answers = iter(self._answers([question for _, question in waiting if question]))
        for line, question in waiting:
            yield self._data.format(next(answers), line) if question else ""

    def _answers(self, questions: list[Batch]) -> list[Array]:
        """Only questions that differ in nothing but T share a batch, so none affects another's answer."""
        groups = defaultdict(list)
        for index, question in enumerate(questions):
            groups[question.inputs.shape[2:], question.mask.shape[2]].append(index)
        answers = {}
        for indices in groups.values():
            ids = self._answer(stack([questions[index] for index in indices]).features())
            answers |= {index: questions[index].answer(ids[row, None]) for row, index in enumerate(indices)}
        return [answers[index] for index in range(len(questions))]
