"""Generating and scoring text with a model that was trained on a stream."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.data.batch import Array, Batch, StepBatch
from seqyard.decoding.sampling import sample
from seqyard.errors import InputError
from seqyard.kinds.aligned import AlignedPredictor
from seqyard.kinds.metrics import Results
from seqyard.kinds.predictor import Outcome, in_batches
from seqyard.kinds.protocols import Choice, Expected, LineScore
from seqyard.kinds.stream.dataset import StreamDataset
from seqyard.kinds.stream.preprocessor import StreamPreprocessor
from seqyard.models.protocols import longest_state, reading_state

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel, State

# Long text is read this many tokens at a time, with the state carried, so that memory stays bounded.
_WINDOW = 64
_SAMPLES, _SAMPLE_TOKENS = 2, 80


class LanguageModel(AlignedPredictor):
    data: StreamPreprocessor

    def __init__(self, model: SequenceModel, data: StreamPreprocessor) -> None:
        super().__init__(model, data)
        # A model whose state is full starts again, from the last half of what it has read.
        half = (longest_state(model) or 2 * _WINDOW) // 2
        self._window = min(_WINDOW, half)
        self._kept = half - half % self._window

    def expects(self) -> Expected:
        return Expected("The start of a text, which may have several lines.", "The")

    def generate(self, prompt: str, tokens: int, temperature: float, top_p: float, seed: int | None) -> str:
        """`prompt`, which begins a line, and `tokens` more, or fewer if the model ends the document."""
        data, document_end = self.data, self.data.fitted.get("document_end")
        start = data.encode(prompt.split("\n"))[:-1].tolist()
        drawn = sample(
            self._step,
            ([], reading_state(self.model, 1)),
            data.opening(start),
            np.random.default_rng(seed),
            temperature=temperature,
            top_p=top_p,
            banned=list({data.tokenizer.unknown} - {document_end}),
        )
        added = takewhile(lambda token: token != document_end, islice(drawn, tokens))
        # The prompt is given back as it was typed, with any tokens that the model does not know.
        whole, before = data.decode([*start, *added]), data.decode(start)
        if not whole.startswith(before):  # The first new character has combined with the prompt's last.
            return prompt[:-1] + whole[len(before) - 1 :]
        spaced = data.tokenizer.unit == "word"
        return (prompt.rstrip(" \t") if spaced else prompt) + whole[len(before) :]

    def score(self, lines: Iterable[str], batch_size: int) -> Iterator[LineScore]:
        """Each line by itself, as if it followed a line end at the very start of a text."""
        for batch in in_batches(lines, lambda line: (self.data.encode([line]), 0), batch_size):
            yield from self._scores([question.parsed for question in batch])

    def with_cache(self, size: int, fitted_on: Sequence[Batch], scored: Sequence[Batch]) -> dict[str, Any]:
        from seqyard.kinds.stream.neural_cache import NeuralCache

        return NeuralCache(self.model, size).report(fitted_on, scored)

    def with_dynamic_evaluation(
        self, trained: StreamDataset, fitted_on: Sequence[Batch], scored: Sequence[Batch], cache: int
    ) -> dict[str, Any]:
        from seqyard.kinds.stream.dynamic import DynamicEvaluation

        return DynamicEvaluation(self.model, trained.windows("train"), cache).report(fitted_on, scored)

    def samples(self) -> list[str]:
        """With the same seeds each time, so that only the model's learning changes them."""
        return [self.generate("", _SAMPLE_TOKENS, 1.0, 0.95, seed) for seed in range(_SAMPLES)]

    def unknown_tokens(self, line: str) -> tuple[int, int]:
        ids = self.data.encode([line])[:-1]
        return int((ids == self.data.tokenizer.unknown).sum()), len(ids)

    def review(self, batch: Batch, predictions: Array) -> list[Outcome]:
        raise InputError("a language model has no wrong examples to write; `score` rates single lines.")

    def _scores(self, lines: list[Array]) -> Iterator[LineScore]:
        tokenizer = self.data.tokenizer
        labels = np.full((len(lines), max(map(len, lines))), -1, np.int32)
        for row, ids in enumerate(lines):
            labels[row, : len(ids)] = ids
        inputs = np.pad(np.maximum(labels[:, :-1], 0), ((0, 0), (1, 0)), constant_values=tokenizer.end)
        totals = -self._losses(inputs, labels, self._window).sum(axis=1, dtype=np.float64)
        for total, ids in zip(totals.tolist(), lines, strict=True):
            yield LineScore(total, len(ids), int((ids == tokenizer.unknown).sum()))

    def _losses(self, inputs: Array, labels: Array, window: int) -> Array:
        """`[B, T]`, and 0 where a label is -1."""
        state, first, found = reading_state(self.model, len(inputs)), 0, []
        for at in range(0, labels.shape[1], window):
            now = slice(at, at + window)
            if self._is_full(now.stop - first):
                first, state = at - self._kept, reading_state(self.model, len(inputs))
                for start in range(first, at, window):
                    again = slice(start, start + window)
                    state = self.graphs["read"](inputs[:, again], labels[:, again], state)[2]
            losses, _, state = self.graphs["read"](inputs[:, now], labels[:, now], state)
            found.append(losses)
        return np.concatenate(found, axis=1)

    def _step(self, tokens: Sequence[int], before: tuple[list[int], State]) -> tuple[Array, Any]:
        """`before` has the tokens that its state has read."""
        read, state = before
        read += tokens
        if self._is_full(len(read)):
            tokens = read = read[-self._kept :]
            state = reading_state(self.model, 1)
        for at in range(0, len(tokens), self._window):
            ids = np.array([tokens[at : at + self._window]], np.int32)
            _, logits, state = self.graphs["read"](ids, ids[:0], state)
        return logits, (read, state)

    def _is_full(self, tokens: int) -> bool:
        return tokens > (longest_state(self.model) or tokens)

    def replay(self, batch: StepBatch) -> Results:
        """Each batch is read from a blank state, in two halves so that the state is put to use."""
        window = min(self._window, -(-batch.inputs.shape[1] // 2))
        losses = self._losses(batch.inputs, batch.labels[..., 0], window)[..., None] * batch.mask
        return Results(self, batch, losses, float(batch.mask.sum()), self.predicted(batch.features()))

    def choices(self, results: Results) -> Iterable[Choice]:
        scored = results.batch.mask > 0
        return zip(results.predictions[scored].tolist(), results.losses[scored], strict=True)
