"""Answering, for the kinds whose answers stand at the steps of their inputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from seqyard.data.batch import Array, StepBatch, stack
from seqyard.kinds.graphs import Spec
from seqyard.kinds.metrics import Results
from seqyard.kinds.predictor import Answer, Predictor, Tracer, WorkedExample
from seqyard.kinds.protocols import Choice
from seqyard.lazy import Tensor
from seqyard.objectives.base import Objective

if TYPE_CHECKING:
    from seqyard.models.base import Features, SequenceModel


def input_specs(model: SequenceModel) -> dict[str, Spec]:
    """The features that a model reads of a plugin's batch."""
    shapes = model.shapes
    width = None if "features" in model.free_sizes else shapes.features
    extras = ((name, *shapes.extras[name]) for name in model.extra_inputs)
    return {
        "inputs": Spec((None, None)) if shapes.tokens else Spec((None, None, width), "float32"),
        "seq_length": Spec((None,)),
        **{name: Spec((None, *sizes), dtype) for name, sizes, dtype in extras},
    }


class AlignedPredictor(Predictor):
    """Its dataset has `question`, `format`, `worked_answer` and `samples`, as `ExampleDataset` does."""

    def __init__(self, model: SequenceModel, data: Any, banned: Sequence[int] = ()) -> None:
        """`banned` are the classes that it never writes."""
        super().__init__(model, data)
        # A built-in model takes any B and T, so one graph serves them all, and it ignores padding.
        self._is_built_in = not model.autograph
        self._banned = banned
        self.choose = model.graph_of(self.answer_ids, any_length=self._is_built_in)

    def answer_ids(self, features: Features) -> Tensor:
        return self.model.answer(features, self._banned)

    def trace(self, graph: Tracer) -> None:
        places = None if "outputs" in self.model.free_sizes else self.model.shapes.outputs
        graph(self.answer_ids, {**input_specs(self.model), "asked": Spec((None, None, places), "bool")})

    def replay(self, batch: StepBatch) -> Results:
        return Results.without_loss(self, batch, self.choose(batch.features()))

    def choices(self, results: Results) -> Iterable[Choice]:
        return ((ids.tolist(), 0.0) for ids in results.predictions)

    def predictions(self, features: Features, outputs: Any, objective: Objective) -> Any:
        return self.model.answer(features) if self.model.feeds_back else objective.decode(outputs)

    def parse(self, line: str) -> tuple[StepBatch, int]:
        question = self.data.question(line, self.model.shapes)
        self.model.require(question)
        return question, question.inputs.shape[1]

    def answer(self, lines: list[str], questions: list[StepBatch]) -> list[list[Answer]]:
        return [
            [Answer(self.data.format(ids, line))]
            for line, ids in zip(lines, self._ids(questions), strict=True)
        ]

    def worked_examples(self, batches: Sequence[StepBatch], count: int) -> list[WorkedExample]:
        shown, write = self.data.samples(batches, count), self.data.worked_answer
        return [
            WorkedExample(line, write(ids, line), write(row.answer(row.labels), line))
            for (line, row), ids in zip(shown, self._ids([row for _, row in shown]), strict=True)
        ]

    def _ids(self, questions: list[StepBatch]) -> list[Array]:
        """A plugin's model might read padding, so there only questions of one length share a batch."""
        groups = defaultdict(list)
        for index, question in enumerate(questions):
            sizes = question.inputs.shape[2 if self._is_built_in else 1 :]
            extras = tuple((name, values.shape) for name, values in question.x.items() if name != "inputs")
            groups[sizes, extras, question.mask.shape[2]].append(index)
        answers: dict[int, Array] = {}
        for indices in groups.values():
            ids = self.choose(stack([questions[index] for index in indices]).features())
            answers |= {index: questions[index].answer(ids[row, None]) for row, index in enumerate(indices)}
        return [answers[index] for index in range(len(questions))]
