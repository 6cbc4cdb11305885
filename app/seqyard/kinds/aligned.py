"""`predict` for tasks whose answers stand at the steps of their inputs."""

from collections import defaultdict
from collections.abc import Sequence

from seqyard.data.batch import Array, Batch, stack
from seqyard.kinds.dataset import AlignedDataset
from seqyard.kinds.predictor import Answer, Predictor, WorkedExample
from seqyard.models.base import SequenceModel
from seqyard.models.compiling import compile_for


class AlignedPredictor(Predictor):
    def __init__(self, model: SequenceModel, data: AlignedDataset) -> None:
        self._model = model
        self._data = data
        # From features to ids. A built-in model takes any B and T, so one graph serves them all.
        self.choose = compile_for(
            model,
            lambda features: model.answer(features, data.banned_answers()),
            any_length=not model.autograph,
        )

    def worked_examples(self, batches: Sequence[Batch], count: int) -> list[WorkedExample]:
        shown = self._data.samples(batches, count)
        write = self._data.worked_answer
        return [
            WorkedExample(line, write(ids, line), write(row.answer(row.labels), line))
            for (line, row), ids in zip(shown, self._ids([row for _, row in shown]), strict=True)
        ]

    def _parse(self, line: str) -> tuple[Batch, int]:
        question = self._data.parse(line, self._model.shapes)
        self._model.require(question)
        return question, question.inputs.shape[1]

    def _answer(self, lines: list[str], questions: list[Batch]) -> list[list[Answer]]:
        return [
            [Answer(self._data.format(ids, line))]
            for line, ids in zip(lines, self._ids(questions), strict=True)
        ]

    def _ids(self, questions: list[Batch]) -> list[Array]:
        """Only questions that differ in nothing but T share a batch, so none affects another's answer."""
        groups = defaultdict(list)
        for index, question in enumerate(questions):
            groups[question.inputs.shape[2:], question.mask.shape[2]].append(index)
        answers: dict[int, Array] = {}
        for indices in groups.values():
            ids = self.choose(stack([questions[index] for index in indices]).features())
            answers |= {index: questions[index].answer(ids[row, None]) for row, index in enumerate(indices)}
        return [answers[index] for index in range(len(questions))]
