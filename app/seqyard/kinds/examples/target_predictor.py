"""Answering with a label, floats or an unaligned sequence: from lines, in evaluation, and exported."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.kinds.aligned import input_specs
from seqyard.kinds.base import Signature
from seqyard.kinds.examples.dataset import ExampleDataset
from seqyard.kinds.examples.predictor import padding_zeroed, with_extras
from seqyard.kinds.metrics import Results
from seqyard.kinds.predictor import Answer, Outcome, Predictor, Tracer, WorkedExample
from seqyard.kinds.protocols import Choice
from seqyard.lazy import Tensor, ops
from seqyard.objectives.base import Objective
from seqyard.plugin.targets import TargetBatch

if TYPE_CHECKING:
    from seqyard.models.base import Features, SequenceModel


class TargetPredictor(Predictor):
    data: ExampleDataset

    def __init__(self, model: SequenceModel, data: ExampleDataset) -> None:
        super().__init__(model, data)
        self._predict = model.graph_of(self.predicted, any_length=not model.autograph)

    @cached_property
    def _objective(self) -> Objective:
        objective: Objective = self.data.task.kind.objective(self.data)
        return objective

    def parse(self, line: str) -> tuple[TargetBatch, int]:
        question: Any = self.data.question(line, self.model.shapes)
        self.model.require(question)
        return question, question.inputs.shape[1]

    def answer(self, lines: list[str], questions: list[TargetBatch]) -> list[list[Answer]]:
        answers = []
        for line, question, found in zip(lines, questions, self._predicted(questions), strict=True):
            answer = Answer(self.data.format(question.answer(self.chosen(found)), line))
            answers.append([answer.told(quantiles=found[0].tolist()) if self.data.has_quantiles else answer])
        return answers

    def chosen(self, predictions: Array) -> Array:
        """A batch's predictions as answers, shaped as its labels unless those are unaligned."""
        target = self.data.target
        assert target
        if target.form == "floats":
            return np.asarray(self._objective.point(predictions))
        has_logits = target.form == "classes" and predictions.ndim > 1 + target.per_step + len(target.shape)
        return np.asarray(predictions.argmax(axis=-1)) if has_logits else predictions

    def review(self, batch: TargetBatch, predictions: Array) -> list[Outcome]:
        """A float answer is right if it is written as the expected one is."""
        from rapidfuzz.distance import Levenshtein

        outcomes, chosen = [], self.chosen(predictions)
        for row in np.flatnonzero(batch.scored_rows()):
            one, found = batch.rows(slice(row, row + 1)), batch.answer(chosen, row)
            (line, expected), text = (
                self.data.describe(one),
                self.data.worked_answer(found, self.data.line_of(one)),
            )
            edits = Levenshtein.distance(found.ravel().tolist(), one.answer(one.labels).ravel().tolist())
            is_floats = self.data.form == "floats"
            outcomes.append(
                Outcome(
                    line,
                    Answer(text),
                    expected,
                    text == expected if is_floats else not edits,
                    None if is_floats else edits,
                )
            )
        return outcomes

    def worked_examples(self, batches: Sequence[TargetBatch], count: int) -> list[WorkedExample]:
        shown, write = self.data.samples(batches, count), self.data.worked_answer
        return [
            WorkedExample(
                line, write(row.answer(self.chosen(found)), line), write(row.answer(row.labels), line)
            )
            for (line, row), found in zip(shown, self._predicted([row for _, row in shown]), strict=True)
        ]

    def signature(self) -> Signature:
        """To the model's `outputs`, and the `predictions` that the objective makes of them."""
        shapes, steps = self.model.shapes, self.model.fixed_steps

        def answers(extras: Features, inputs: Tensor, seq_length: Tensor) -> dict[str, Tensor]:
            features = {**extras, "inputs": padding_zeroed(inputs, seq_length), "seq_length": seq_length}
            outputs = ops.cast(self.model(features)[0], "float32")
            predictions = self._objective.decode(outputs)
            if self.data.form == "unaligned":
                predictions = ops.where(
                    ops.arange(ops.shape(inputs)[1]) < seq_length[:, None], predictions, -1
                )
            elif self.data.form == "classes" and ops.ndim(predictions) == ops.ndim(outputs):
                predictions = ops.argmax(predictions, axis=-1)
            return {"outputs": outputs, "predictions": predictions}

        inputs = ([None, steps], "int32") if shapes.tokens else ([None, steps, shapes.features], "float32")
        return with_extras(self.model, answers, {"inputs": inputs, "seq_length": ([None], "int32")})

    def trace(self, graph: Tracer) -> None:
        graph(self.predicted, input_specs(self.model))

    def replay(self, batch: TargetBatch) -> Results:
        return Results.without_loss(self, batch, self._predict(batch.features()))

    def choices(self, results: Results) -> Iterable[Choice]:
        rows = zip(self.chosen(results.predictions).tolist(), results.predictions, strict=True)
        return ((None if self.data.form == "floats" else chosen, numbers) for chosen, numbers in rows)

    def predicted(self, features: Features) -> Tensor:
        return self._objective.decode(self.model(features)[0])

    def _predicted(self, questions: Sequence[Batch]) -> list[Array]:
        """Each question's predictions as a batch of one. Only questions of one shape share a batch."""
        groups = defaultdict(list)
        for index, question in enumerate(questions):
            groups[tuple((name, values.shape) for name, values in question.x.items())].append(index)
        found: dict[int, Array] = {}
        for indices in groups.values():
            parts = [questions[index].features() for index in indices]
            together = self._predict(
                {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            )
            found |= {index: together[row, None] for row, index in enumerate(indices)}
        return [found[index] for index in range(len(questions))]
