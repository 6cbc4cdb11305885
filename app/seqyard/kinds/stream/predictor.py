"""Generating and scoring text with a model that was trained on a stream."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from seqyard.backend import Tensor
from seqyard.data.batch import Array
from seqyard.decoding.sampling import sample
from seqyard.kinds.predictor import in_batches
from seqyard.kinds.stream.dataset import StreamDataset
from seqyard.models.base import SequenceModel, State
from seqyard.models.compiling import compile_for
from seqyard.objectives.cross_entropy import loss_and_checks

# Long text is read this many tokens at a time, with the state carried, so that memory stays bounded.
_WINDOW = 64


class LineScore(NamedTuple):
    log_probability: float  # Natural, of the line's tokens and its end
    tokens: int
    unknown: int  # How many of them were scored as <unk>


class LanguageModel:
    def __init__(self, model: SequenceModel, data: StreamDataset) -> None:
        self._model = model
        self._data = data
        self._read = compile_for(model, self._last_logits)
        self._losses = compile_for(model, self._line_losses)

    def generate(self, prompt: str, tokens: int, temperature: float, top_p: float, seed: int | None) -> str:
        """`prompt`, which begins a line, and `tokens` more."""
        data = self._data
        start = data.encode(prompt.split("\n"))[:-1].tolist()
        drawn = sample(
            self._step,
            self._model.initial_state(1),
            [data.vocabulary.end, *start],
            np.random.default_rng(seed),
            temperature=temperature,
            top_p=top_p,
            banned=[data.vocabulary.unknown],
        )
        # The prompt is given back as it was typed, with any tokens that the model does not know.
        whole, before = data.decode([*start, *islice(drawn, tokens)]), data.decode(start)
        if not whole.startswith(before):  # The first new character has combined with the prompt's last.
            return prompt[:-1] + whole[len(before) - 1 :]
        spaced = data.tokenizers["text"].splitter.unit == "word"
        return (prompt.rstrip(" \t") if spaced else prompt) + whole[len(before) :]

    def score(self, lines: Iterable[str], batch_size: int) -> Iterator[LineScore]:
        """Each line by itself, as if it followed a line end at the very start of a text."""
        for batch in in_batches(lines, lambda line: (self._data.encode([line]), 0), batch_size):
            yield from self._scores([question.parsed for question in batch])

    def _scores(self, lines: list[Array]) -> Iterator[LineScore]:
        vocabulary = self._data.vocabulary
        labels = np.full((len(lines), max(map(len, lines))), -1, np.int32)
        for row, ids in enumerate(lines):
            labels[row, : len(ids)] = ids
        inputs = np.pad(np.maximum(labels[:, :-1], 0), ((0, 0), (1, 0)), constant_values=vocabulary.end)
        state, totals = self._model.initial_state(len(lines)), np.zeros(len(lines))
        for at in range(0, labels.shape[1], _WINDOW):
            losses, state = self._losses(
                inputs[:, at : at + _WINDOW], labels[:, at : at + _WINDOW, None], state
            )
            totals -= losses.sum(axis=(1, 2), dtype=np.float64)
        for total, ids in zip(totals.tolist(), lines, strict=True):
            yield LineScore(total, len(ids), int((ids == vocabulary.unknown).sum()))

    def _step(self, tokens: Sequence[int], state: State) -> tuple[Array, State]:
        for at in range(0, len(tokens), _WINDOW):
            logits, state = self._read(np.array([tokens[at : at + _WINDOW]], np.int32), state)
        return logits, state

    def _last_logits(self, inputs: Tensor, state: State) -> Any:
        logits, state = self._model({"inputs": inputs}, state=state)
        return logits[0, -1, 0], state

    def _line_losses(self, inputs: Tensor, labels: Tensor, state: State) -> Any:
        logits, state = self._model({"inputs": inputs}, state=state)
        return loss_and_checks(logits, labels, labels >= 0, reduction="none")[0], state
