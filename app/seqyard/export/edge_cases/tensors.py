"""Made-up tensors, for the tasks whose exports read no text of their own."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from seqyard.config.schema import DecodingSettings
from seqyard.data.batch import Array, StepBatch
from seqyard.export.edge_cases.base import Case, EdgeCases, Signatures, called, each_side
from seqyard.export.edge_cases.lines import random_text
from seqyard.kinds.graphs import Spec
from seqyard.kinds.predictor import Predictor
from seqyard.kinds.protocols import Choice
from seqyard.models.protocols import longest_state
from seqyard.nests import named

GraphInputs = Mapping[str, Sequence[Any]]  # For each graph's name, its arguments' `Spec`s
_LONG = 33  # Steps
_WINDOW = 64  # A language model reads at most this many tokens at a time.


class TensorCases(EdgeCases):
    """For any kind, such as a plugin's. It calls the exported graphs themselves."""

    def __init__(self, predictor: Predictor, decoding: DecodingSettings, inputs: GraphInputs) -> None:
        super().__init__(predictor, decoding)
        self._inputs = inputs

    def cases(self) -> Iterator[Case]:
        """The trained length comes first, as a user's model may be traceable only while that is fixed."""
        usual, rng = self.model.fixed_steps or self.model.shapes.steps or _LONG, self.rng
        others = [] if self.model.fixed_steps else sorted({1, 2, usual + 1, _LONG} - {usual})
        batches = [
            (f"inputs of length {usual}", [usual], rng),
            ("inputs of zeros", [usual if self.model.shapes.steps else 3], None),  # Long ones would tie.
            ("inputs of mixed lengths", [max(1, usual // 2), usual, 1, max(1, usual - 1)], rng),
            *((f"inputs of length {length}", [length], rng) for length in others),
        ]
        for graph, specs in self._inputs.items():
            for name, lengths, values in batches:
                yield Case(name, (graph, self._made_up(specs, "", np.array(lengths), values)))

    def answers(self, predictor: Predictor, given: Any) -> list[Choice]:
        graph, arguments = given
        return _choices(predictor.graphs[graph](*arguments))

    def served(self, signatures: Signatures, given: Any) -> list[Choice]:
        return _choices(called(signatures["serving_default"], **given[1][0]))

    def _made_up(self, spec: Any, name: str, lengths: Array, rng: np.random.Generator | None) -> Any:
        """Random values, or zeros. The second half of each row is asked for, and its padding is 0."""
        if isinstance(spec, Mapping):
            return {key: self._made_up(part, key, lengths, rng) for key, part in spec.items()}
        if not isinstance(spec, Spec):
            return tuple(self._made_up(part, name, lengths, rng) for part in spec)
        shapes, step = self.model.shapes, np.arange(lengths.max())
        last = {"inputs": shapes.features, "asked": shapes.outputs, "target_mask": shapes.outputs}
        free = [len(lengths), len(step), last.get(name) or len(step), *[len(step)] * len(spec.shape)]
        shape = [own if size is None else size for size, own in zip(spec.shape, free, strict=False)]
        if name == "seq_length":
            return lengths.astype(spec.dtype)
        if spec.dtype == "string":
            return np.full(shape, "a b" if rng else "", object)
        values: Array = np.zeros(shape)
        if rng and spec.dtype.startswith("float"):
            values = rng.normal(size=shape)
        elif rng and name == "inputs":
            values = rng.integers(shapes.tokens or 1, size=shape)
        if name in last:
            real = step < lengths[:, None]
            if name != "inputs":
                values, real = np.ones(shape), real & (step >= lengths[:, None] // 2)
            values = (values.T * real.T).T
        return values.astype(spec.dtype)


def _choices(results: Any) -> list[Choice]:
    tensors = (np.asarray(values) for _, values in sorted(named(results, ""), key=lambda pair: pair[0]))
    return [(None, values) if values.dtype.kind == "f" else (values.tolist(), None) for values in tensors]


class LanguageCases(EdgeCases):
    """A case is a batch of ids, or lines to score."""

    def cases(self) -> Iterator[Case]:
        yield from self.saved_model_cases()
        limit = longest_state(self.model) or _WINDOW
        text = random_text(self.data.tokenizer, self.rng, limit + _WINDOW + 9)
        yield Case("lines of mixed lengths", ["", text(1), "Qzxjv 語🦓", text(9)])
        yield Case(f"a line of {limit + _WINDOW + 9:,} tokens", [text(limit + _WINDOW + 9)])

    def saved_model_cases(self) -> Iterator[Case]:
        most, tokenizer = self.model.fixed_steps or longest_state(self.model), self.data.tokenizer
        for steps in sorted({1, 2, *each_side([_WINDOW]), most or 1}):
            if steps <= (most or steps) and self.model.fixed_steps in (None, steps):
                ids = self.rng.integers(
                    len(tokenizer.tokens), size=(1 + (steps < _WINDOW), steps + 1), dtype="int32"
                )
                ids[-1, 0], ids[0, steps // 2] = tokenizer.end, tokenizer.unknown
                labels, lengths = ids[:, 1:, None], np.full(len(ids), steps, np.int32)
                batch = StepBatch.of(ids[:, :-1], lengths, labels, np.ones(labels.shape, np.float32))
                yield Case(f"a text of length {steps:,}", batch)

    def answers(self, predictor: Any, given: Any) -> list[Choice]:
        if isinstance(given, list):
            return [(None, found.log_probability) for found in predictor.score(given, len(given))]
        results = predictor.replay(given)
        return [(None, results.losses[..., 0]), (results.predictions[..., 0].tolist(), None)]

    def served(self, signatures: Signatures, given: StepBatch) -> list[Choice]:
        found = called(signatures["serving_default"], inputs=given.inputs)
        logits = found["logits"] - found["logits"].max(axis=-1, keepdims=True)
        losses = np.log(np.exp(logits).sum(axis=-1)) - np.take_along_axis(logits, given.labels, -1)[..., 0]
        return [(None, losses), (found["ids"].tolist(), None)]


class ExampleCases(TensorCases):
    """For a plugin's batches. Their SavedModel takes the features of the predictor's one graph."""

    def __init__(self, predictor: Predictor, decoding: DecodingSettings) -> None:
        (graph,) = predictor.data.task.kind.graphs(predictor.model, predictor.data)
        super().__init__(predictor, decoding, {graph.name: graph.inputs({})})

    def served(self, signatures: Signatures, given: Any) -> list[Choice]:
        (features,) = given[1]
        if "asked" in features:
            asked = features["asked"].astype(np.float32)
            mask = asked if self.model.shapes.has_places else asked[..., 0]
            return _choices(
                called(signatures["serving_default"], **features, target_mask=mask)["ids"].reshape(
                    asked.shape
                )
            )
        return self._compared(called(signatures["serving_default"], **features)["predictions"], features)

    def answers(self, predictor: Predictor, given: Any) -> list[Choice]:
        ((ids, floats),), (features,) = super().answers(predictor, given), given[1]
        if "asked" in features or self.data.form == "floats":
            return [(ids, floats)]
        return self._compared(self.data.chosen(np.asarray(floats if ids is None else ids)), features)

    def _compared(self, predictions: Array, features: Mapping[str, Array]) -> list[Choice]:
        if self.data.form == "unaligned":  # What follows a row's length is no part of its answer.
            return [
                (row[:length].tolist(), None)
                for row, length in zip(predictions, features["seq_length"], strict=True)
            ]
        return _choices(predictions)
