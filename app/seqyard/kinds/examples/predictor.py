"""Answering with a model of separate examples: from lines, in evaluation, for TensorBoard, and exported."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.data.batch import Array, StepBatch
from seqyard.errors import ContractError
from seqyard.kinds.aligned import AlignedPredictor
from seqyard.kinds.base import Signature
from seqyard.kinds.examples import number_lines
from seqyard.kinds.examples.dataset import ExampleDataset
from seqyard.kinds.predictor import Answer, Outcome, WorkedExample
from seqyard.kinds.protocols import ByDifficulty, HeatMap
from seqyard.lazy import Tensor, ops
from seqyard.models.compiling import heat_map_weights

if TYPE_CHECKING:
    from seqyard.models.base import Features, SequenceModel


class ExamplePredictor(AlignedPredictor):
    data: ExampleDataset

    def __init__(self, model: SequenceModel, data: ExampleDataset) -> None:
        super().__init__(model, data)
        self._measure = model.graph_of(self._measures)
        self._losses = model.graph_of(self._losses_of)

    def chosen(self, predictions: Array) -> Array:
        return predictions

    def signature(self) -> Signature:
        return _signature(self.model)

    def review(self, batch: StepBatch, predictions: Array) -> list[Outcome]:
        from rapidfuzz.distance import Levenshtein

        outcomes, chosen = [], np.where(batch.asked, predictions, -1).astype(np.int32)
        losses = self._losses(batch.features(), chosen, batch.mask > 0)  # Of its own answers
        for row in np.flatnonzero(batch.scored_rows()):
            one = batch.rows(slice(row, row + 1))
            (line, expected), ids = self.data.describe(one), batch.answer(predictions, row)
            total = -float(losses[row].sum())
            answer = Answer(
                self.data.worked_answer(ids, self.data.line_of(one)),
                total / np.count_nonzero(one.mask),
                total,
            )
            edits = Levenshtein.distance(ids.ravel().tolist(), one.answer(one.labels).ravel().tolist())
            outcomes.append(Outcome(line, answer, expected, not edits, edits))
        return outcomes

    def worked_examples(self, batches: Sequence[StepBatch], count: int) -> list[WorkedExample]:
        """There are none if the task's `format` needs a line, which only a `describe` could write."""
        can_show = not self.data.task.format or all(line for line, _ in self.data.samples(batches, count))
        return super().worked_examples(batches, count) if can_show else []

    def heat_maps(
        self, validation: Sequence[StepBatch], examples: Sequence[WorkedExample]
    ) -> dict[str, HeatMap]:
        found = {}
        for line, row in self.data.samples(validation, 2)[:1]:  # Of middling difficulty
            answers, asked = self.choose(row.features()), np.flatnonzero(row.asked[0, :, 0])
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
        for name, level, value in self._results(harder if known else [], len(known) > 1):
            beyond[name][level].append(value)
        return {
            name: ByDifficulty(
                {level: fmean(found) for level, found in beyond[name].items()}
                | {float(level): value for level, value in levels.items()},
                self.data.trained_range,
            )
            for name, levels in known.items()
        }

    def _measures(self, features: Features) -> dict[str, Tensor]:
        return self.model.measures(features)

    def _losses_of(self, features: Features, ids: Tensor, scored: Tensor) -> Tensor:
        from seqyard.objectives.cross_entropy import loss_and_checks

        state = self.model.initial_state(ops.shape(ids)[0])
        logits, ids, _ = self.model.for_loss(features, ids, state, training=False)
        return loss_and_checks(logits, ids, scored, reduction="none")[0]

    def _results(
        self, batches: Sequence[StepBatch], has_measures: bool
    ) -> Iterator[tuple[str, float, float]]:
        """Each example's error and measures, as `(name, difficulty, value)`."""
        for batch in batches:
            try:
                self.model.require(batch)
            except ContractError:  # The model takes only the sizes that it was trained on.
                return
            answers = self.choose(batch.features())
            measures = self._measure(batch.features()) if has_measures else {}
            found = {"error": ((batch.mask > 0) & (answers != batch.labels)).any(axis=(1, 2)), **measures}
            assert batch.difficulty is not None, "the harder batches have no difficulty"
            for row in np.flatnonzero(batch.scored_rows()):
                for name, values in found.items():
                    yield name, float(batch.difficulty[row]), float(values[row])


def _signature(model: SequenceModel) -> Signature:
    """From a batch's features to the chosen ids and their logits."""
    shapes, free, steps = model.shapes, model.free_sizes, model.fixed_steps
    width = None if "features" in free else shapes.features
    places = [None if "outputs" in free else shapes.outputs] if shapes.has_places else []

    def answers(
        extras: Features, inputs: Tensor, seq_length: Tensor, target_mask: Tensor
    ) -> dict[str, Tensor]:
        inputs = padding_zeroed(inputs, seq_length)
        scored = (target_mask if places else target_mask[..., None]) > 0  # [B, T, K]
        asked = ops.any(scored, axis=2, keepdims=True) & ops.ones_like(scored)
        features = {**extras, "inputs": inputs, "seq_length": seq_length, "asked": asked}
        ids = model.answer(features)
        logits = model(features, labels=ids if model.feeds_back else None)[0]
        found = {"ids": ops.where(scored, ids, -1), "logits": ops.cast(logits, "float32")}
        return found if places else {name: value[:, :, 0] for name, value in found.items()}

    return with_extras(
        model,
        answers,
        {
            "inputs": ([None, steps], "int32") if shapes.tokens else ([None, steps, width], "float32"),
            "seq_length": ([None], "int32"),
            "target_mask": ([None, steps, *places], "float32"),
        },
    )


def with_extras(model: SequenceModel, function: Callable[..., Any], inputs: Mapping[str, Any]) -> Signature:
    """`function(extras, *inputs)`, with one more input for each further feature that the model reads."""
    extras = {name: model.shapes.extras[name] for name in model.extra_inputs}

    def served(*tensors: Tensor) -> Any:
        return function(dict(zip(extras, tensors[len(inputs) :], strict=True)), *tensors[: len(inputs)])

    return Signature(served, {**inputs, **{name: ([None, *s], dtype) for name, (s, dtype) in extras.items()}})


def padding_zeroed(inputs: Tensor, seq_length: Tensor) -> Tensor:
    real = ops.arange(ops.shape(inputs)[1], dtype="int32") < seq_length[:, None]
    return ops.where(real if ops.ndim(inputs) == 2 else real[..., None], inputs, ops.zeros_like(inputs))
