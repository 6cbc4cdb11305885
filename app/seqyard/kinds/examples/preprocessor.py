"""From a plugin's batches and from lines of text to arrays, and from answers back to text."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np

from seqyard.data.batch import Array, StepBatch
from seqyard.data.shapes import Shapes
from seqyard.kinds.examples import number_lines
from seqyard.kinds.examples.objectives import form_for, objective_for
from seqyard.kinds.preprocessor import Preprocessor
from seqyard.objectives.base import Objective
from seqyard.plugin.contract import to_batch, to_question
from seqyard.plugin.targets import Form, Target, TargetBatch, detected

ExampleBatch = StepBatch | TargetBatch

_DIGITS = 6  # Of a float answer


def target_in(fitted: Mapping[str, Any]) -> Target | None:
    return Target(**fitted["target"]) if fitted.get("target") else None


class ExamplePreprocessor(Preprocessor):
    # The lowest and highest difficulty in the first training batches. Only training's charts use it.
    trained_range: tuple[float, float] | None = None

    @property
    def target(self) -> Target | None:
        """What `y` is, or None for class ids at each step."""
        return target_in(self.fitted)

    @property
    def form(self) -> Form:
        return self.target.form if self.target else "classes"

    @property
    def has_one_label(self) -> bool:
        """Whether the model gives logits `[B, C]`. A task's own objective may read outputs in another way."""
        is_label = self.target is not None and replace(self.target, one_hot=False) == Target("classes")
        return is_label and isinstance(self.task.objective, str | None)

    @cached_property
    def objective(self) -> Objective:
        """For a task with a `target`, what turns the model's outputs into answers."""
        return objective_for(self.task.objective, self.target, label_smoothing=0)

    def fit_target(self, raw: Any) -> None:
        """From the first training batch, as the plugin gives it."""
        given = self.task.objective
        target = detected(raw, form_for(given), has_own_objective=not isinstance(given, str | None))
        self.fitted["target"] = target and asdict(target)

    def batch(self, raw: Any) -> ExampleBatch:
        """From a plugin's `(features, y)`. Raises `ContractError` for a malformed one."""
        return self.target.batch(raw) if self.target else to_batch(raw)

    def question(self, line: str, shapes: Shapes) -> ExampleBatch:
        """A line for `predict` as a batch of one. Raises ValueError for a malformed line."""
        if self.task.parse:
            example = self.task.parse(line.strip(), self.params)
        else:
            example = number_lines.parse(line, shapes.features)
        if self.target:
            return self.target.question(example)
        return to_question(example, shapes.outputs, shapes.has_places)

    def chosen(self, predictions: Array) -> Array:
        """A batch's predictions as answers, shaped as its labels unless those are unaligned."""
        if not (target := self.target):
            return predictions
        if target.form == "floats":
            return np.asarray(self.objective.point(predictions))
        has_logits = target.form == "classes" and predictions.ndim > 1 + target.per_step + len(target.shape)
        return np.asarray(predictions.argmax(axis=-1)) if has_logits else predictions

    def format(self, answer: Array, line: str) -> str:
        """The text of `answer`, as a batch's `answer` gives it. The task's own `format` needs the line."""
        if self.task.format and line:
            return str(self.task.format(answer, line.strip(), self.params))
        return number_lines.write(answer, _DIGITS)

    def samples(self, batches: Sequence[ExampleBatch], count: int) -> list[tuple[str, ExampleBatch]]:
        """Examples to show, each as a line and a batch of one, from an easy one to the hardest."""
        batch = batches[0]
        order = np.argsort(batch.seq_length if batch.difficulty is None else batch.difficulty, kind="stable")
        order = order[batch.scored_rows()[order]]
        picked = [part[-1] for part in np.array_split(order, count) if len(part)]
        rows = [batch.row(row) for row in picked]
        return [(self.line_of(row), row) for row in rows]

    def describe(self, row: ExampleBatch) -> tuple[str, str]:
        line, answer = self.line_of(row), row.answer(row.labels)
        expected = self.format(answer, line) if row.mask.any() else "nothing is scored"
        return line or number_lines.write(row.inputs[0, : row.seq_length[0]]), expected

    def line_of(self, row: ExampleBatch) -> str:
        """A batch of one as a line that `predict` reads, or nothing if only the plugin could write that."""
        length = int(row.seq_length[0])
        if self.task.describe:
            features = {
                name: values[0] for name, values in row.arrays().items() if name in (*row.x, "target_mask")
            }
            features["seq_length"] = length
            return str(self.task.describe(features, self.params))
        return "" if self.task.parse else number_lines.write(row.inputs[0, :length])
