"""Answering with a model of separate examples: from lines, in evaluation, and for TensorBoard."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.data.batch import Array, StepBatch
from seqyard.errors import ContractError
from seqyard.kinds.aligned import AlignedPredictor
from seqyard.kinds.examples import number_lines
from seqyard.kinds.examples.preprocessor import ExampleBatch, ExamplePreprocessor
from seqyard.kinds.metrics import Results
from seqyard.kinds.predictor import Answer, Outcome, WorkedExample
from seqyard.kinds.protocols import ByDifficulty, Choice, Expected, HeatMap
from seqyard.lazy import Tensor, ops
from seqyard.models.compiling import compile_for, heat_map_weights
from seqyard.models.protocols import measures

if TYPE_CHECKING:
    from seqyard.models.base import Features

_DRAWN = 16  # Examples, from which an easy one is shown


class ExamplePredictor(AlignedPredictor):
    data: ExamplePreprocessor

    def expects(self) -> Expected:
        """A built-in task makes an example up. A plugin's might be its data."""
        task, width = self.data.task, self.model.shapes.features
        if task.source == "built-in":
            params = self.data.params.with_batch_size(_DRAWN)
            batch = self.data.batch(task.read([], params, False)(np.random.default_rng(0)))
            return Expected("One question in each line.", self.data.samples([batch], 3)[0][0])
        if task.parse:
            return Expected("One question in each line.", "")
        if not width:
            return Expected("In each line, token ids with spaces between them.", "1 0 1")
        what = f"steps of {width} numbers with commas between those," if width > 1 else "numbers"
        steps = np.linspace(-1, 1, 3 * width).reshape(3, width).round(1)
        return Expected(f"In each line, {what} with spaces between them.", number_lines.write(steps))

    def review(self, batch: ExampleBatch, predictions: Array) -> list[Outcome]:
        """A float answer is right if it is written as the expected one is."""
        from rapidfuzz.distance import Levenshtein

        outcomes, chosen = [], self.data.chosen(predictions)
        for row in np.flatnonzero(batch.scored_rows()):
            one, found = batch.row(row), batch.answer(chosen, row)
            (line, expected), text = self.data.describe(one), self.data.format(found, self.data.line_of(one))
            if self.data.form == "floats":
                outcomes.append(Outcome(line, Answer(text), expected, text == expected))
            else:
                edits = Levenshtein.distance(found.ravel().tolist(), one.answer(one.labels).ravel().tolist())
                outcomes.append(Outcome(line, Answer(text), expected, not edits, edits))
        return outcomes


class TargetPredictor(ExamplePredictor):
    """For a label, floats or an unaligned sequence."""

    def predicted(self, features: dict[str, Array]) -> Any:
        return self.graphs["predicted"](features)

    def choices(self, results: Results) -> Iterable[Choice]:
        rows = zip(self.data.chosen(results.predictions).tolist(), results.predictions, strict=True)
        return ((None if self.data.form == "floats" else chosen, numbers) for chosen, numbers in rows)

    def _answer(self, line: str, question: Any, predictions: Array) -> Answer:
        answer = super()._answer(line, question, self.data.chosen(predictions))
        has_quantiles = self.data.form == "floats" and hasattr(self.data.objective, "quantiles")
        return replace(answer, details={"quantiles": predictions[0].tolist()}) if has_quantiles else answer

    def _paddable(self) -> tuple[str, ...]:
        return ()


class StepPredictor(ExamplePredictor):
    """For class ids at each step."""

    def review(self, batch: ExampleBatch, predictions: Array) -> list[Outcome]:
        """Each answer also gets its log-probability."""
        chosen, scored = np.where(batch.asked, predictions, -1).astype(np.int32), batch.mask > 0
        rows, losses = batch.scored_rows(), self._losses(batch.features(), chosen, scored)
        totals, counts = (v.reshape(len(batch), -1).sum(axis=1)[rows].tolist() for v in (-losses, scored))
        return [
            outcome._replace(answer=Answer(outcome.answer.text, total / count, total))
            for outcome, total, count in zip(super().review(batch, predictions), totals, counts, strict=True)
        ]

    def worked_examples(self, batches: Sequence[StepBatch], count: int) -> list[WorkedExample]:
        """There are none if the task's `format` needs a line, which only a `describe` could write."""
        can_show = not self.data.task.format or all(line for line, _ in self.data.samples(batches, count))
        return super().worked_examples(batches, count) if can_show else []

    def heat_maps(
        self, validation: Sequence[StepBatch], examples: Sequence[WorkedExample]
    ) -> dict[str, HeatMap]:
        found = {}
        for line, row in self.data.samples(validation, 2)[:1]:  # Of middling difficulty
            answers, asked = self.predicted(row.features()), np.flatnonzero(row.asked[0, :, 0])
            points = "classes" in self.model.free_sizes  # Its answers are positions among the earlier steps.
            count, words = asked[0] if points else row.seq_length[0], line.split()
            inputs = words if len(words) == count else number_lines.write(row.inputs[0, :count]).split()
            outputs = [
                inputs[min(ids[0], count - 1)] if points else ",".join(map(str, ids))
                for ids in answers[0, asked]
            ]
            for name, weights in heat_map_weights(self.model, row.replaced(labels=answers)).items():
                found[f"{name}/1"] = HeatMap(weights[0, asked, :count], outputs, inputs)
        return found

    def by_difficulty(
        self, values: Mapping[str, Any], harder: Sequence[StepBatch]
    ) -> dict[str, ByDifficulty]:
        known = {
            key.removesuffix("by_difficulty").rstrip("_") or "error": levels
            for key, levels in values.items()
            if key.endswith("by_difficulty")
        }
        beyond: dict[str, dict[float, list[float]]] = defaultdict(lambda: defaultdict(list))
        has_measures = bool(known.keys() - {"error", "token_accuracy"})
        for name, level, value in self._results(harder if known else [], has_measures):
            beyond[name][level].append(value)
        return {
            name: ByDifficulty(
                {level: fmean(found) for level, found in beyond[name].items()}
                | {float(level): value for level, value in levels.items()},
                self.data.trained_range,
            )
            for name, levels in known.items()
        }

    @cached_property
    def _measures(self) -> Any:
        return compile_for(self.model, partial(measures, self.model))

    @cached_property
    def _losses(self) -> Any:
        from seqyard.objectives.cross_entropy import loss_and_checks

        def losses(features: Features, ids: Tensor, scored: Tensor) -> Tensor:  # [B, T, K]
            state = self.model.initial_state(ops.shape(ids)[0])
            logits, ids, _ = self.model.for_loss(features, ids, state, training=False)
            return loss_and_checks(logits, ids, scored, reduction="none")[0]

        return compile_for(self.model, losses)

    def _results(
        self, batches: Sequence[StepBatch], has_measures: bool
    ) -> Iterator[tuple[str, float, float]]:
        """Each example's error, token accuracy and measures, as `(name, difficulty, value)`."""
        for batch in batches:
            try:
                self.model.require(batch)
            except ContractError:  # The model takes only the sizes that it was trained on.
                return
            answers = self.predicted(batch.features())
            own = self._measures(batch.features()) if has_measures else {}
            wrong = ((batch.mask > 0) & (answers != batch.labels)).sum(axis=(1, 2))
            accuracy = 1 - wrong / np.maximum((batch.mask > 0).sum(axis=(1, 2)), 1)
            found = {"error": wrong > 0, "token_accuracy": accuracy, **own}
            assert batch.difficulty is not None, "the harder batches have no difficulty"
            for row in np.flatnonzero(batch.scored_rows()):
                for name, values in found.items():
                    yield name, float(batch.difficulty[row]), float(values[row])
