"""Answering, for the kinds whose model answers in one call, with no search."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.data.batch import Array, Batch, padded
from seqyard.kinds.graphs import Graph, Spec
from seqyard.kinds.metrics import Results
from seqyard.kinds.predictor import Answer, Predictor, WorkedExample
from seqyard.kinds.protocols import Choice
from seqyard.lazy import Tensor
from seqyard.models.answering import greedy_answers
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


def answer_graph(model: SequenceModel, banned: Sequence[int] = ()) -> Graph:
    """From features to class ids `[B, T, K]`. It never chooses one of `banned`."""

    def answer_ids(features: Features) -> Tensor:
        return greedy_answers(model, features, banned)

    def inputs(_: Any) -> list[dict[str, Spec]]:
        places = None if "outputs" in model.free_sizes else model.shapes.outputs
        return [{**input_specs(model), "asked": Spec((None, None, places), "bool")}]

    return Graph("answer_ids", answer_ids, inputs, any_length=not model.is_user_model)


class AlignedPredictor(Predictor):
    """Its preprocessor has `question`, `format` and `samples`."""

    def predicted(self, features: dict[str, Array]) -> Any:
        return self.graphs["answer_ids"](features)

    def parse(self, line: str) -> tuple[Batch, int]:
        question = self.data.question(line, self.model.shapes)
        self.model.require(question)
        return question, question.inputs.shape[1]

    def answer(self, lines: list[str], questions: list[Any]) -> list[list[Answer]]:
        return [[self._answer(*one)] for one in zip(lines, questions, self._each(questions), strict=True)]

    def worked_examples(self, batches: Sequence[Any], count: int) -> list[WorkedExample]:
        shown = self.data.samples(batches, count)
        return [
            WorkedExample(
                line, self._answer(line, row, found).text, self.data.format(row.answer(row.labels), line)
            )
            for (line, row), found in zip(shown, self._each([row for _, row in shown]), strict=True)
        ]

    def predictions(self, features: Features, outputs: Any, objective: Objective) -> Any:
        feeds_back = self.model.feeds_back and self.model.shapes.output is None
        return greedy_answers(self.model, features) if feeds_back else objective.decode(outputs)

    def replay(self, batch: Any) -> Results:
        return Results.without_loss(self, batch, self.predicted(batch.features()))

    def choices(self, results: Results) -> Iterable[Choice]:
        return ((ids.tolist(), 0.0) for ids in results.predictions)

    def _answer(self, line: str, question: Any, predictions: Array) -> Answer:
        return Answer(self.data.format(question.answer(predictions), line))

    def _paddable(self) -> tuple[str, ...]:
        """The features that may be padded to share a batch. A plugin's model might read the padding."""
        return () if self.model.is_user_model else ("inputs", "asked")

    def _each(self, questions: Sequence[Batch]) -> list[Array]:
        """Each question's predictions, as a batch of one."""
        paddable, groups = self._paddable(), defaultdict[Any, dict[int, dict[str, Array]]](dict)
        for index, features in enumerate(question.features() for question in questions):
            sizes = tuple((name, v.shape[2 if name in paddable else 1 :]) for name, v in features.items())
            groups[sizes][index] = features
        found: dict[int, Array] = {}
        for sizes, group in groups.items():
            steps = max(one["inputs"].shape[1] for one in group.values())
            together = {
                name: np.concatenate(
                    [padded(one[name], steps) if name in paddable else one[name] for one in group.values()]
                )
                for name, _ in sizes
            }
            found |= zip(group, self.predicted(together)[:, None], strict=True)
        return [found[index] for index in range(len(questions))]
