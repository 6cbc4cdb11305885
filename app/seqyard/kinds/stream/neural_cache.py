"""Scoring text with a neural cache (Grave, Joulin and Usunier 2017).

A word that followed a similar hidden vector a short while ago becomes likelier. Over the last `size`
steps i of the same row:

    p(w) = (1 - share) model(w) + share * sum(softmax(sharpness * cos(h[t], h[i])) where word[i] = w)

The cosine stands in for the paper's dot product, so that one grid of settings suits every model.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.compiling import compile_for
from seqyard.models.protocols import with_hidden
from seqyard.objectives.base import Tensors
from seqyard.objectives.cross_entropy import CrossEntropy

SHARPNESSES = (2.0, 4.0, 6.0, 8.0, 11.0, 15.0, 20.0, 28.0, 40.0)
SHARES = tuple(percent / 100 for percent in range(41))


class Reading(NamedTuple):
    """What a model made of a batch."""

    batch: Batch
    losses: Array  # [B, T, 1]
    hidden: Array  # [B, T, H]


class NeuralCache:
    def __init__(self, model: SequenceModel, size: int) -> None:
        self._model = model
        self._size = size
        self._read = compile_for(model, self._losses_and_hidden)

    def report(self, fitted_on: Sequence[Batch], scored: Sequence[Batch]) -> dict[str, Any]:
        """The perplexity of `scored`, with the sharpness and share that are best on `fitted_on`."""
        return self.report_readings(
            self._readings(fitted_on), None if scored is fitted_on else self._readings(scored)
        )

    def report_readings(
        self, fitted_on: Iterable[Reading], scored: Iterable[Reading] | None
    ) -> dict[str, Any]:
        """`report`, for batches that have been read. With no `scored`, it is `fitted_on` that is scored."""
        losses = self._mixed(fitted_on, SHARPNESSES, SHARES)
        row, column = np.unravel_index(losses.argmin(), losses.shape)
        sharpness, share = SHARPNESSES[row], SHARES[column]
        loss = losses.min() if scored is None else self._mixed(scored, [sharpness], [share]).item()
        return {"perplexity": float(np.exp(loss)), "size": self._size, "sharpness": sharpness, "share": share}

    def _readings(self, batches: Sequence[Batch]) -> Iterator[Reading]:
        state = self._model.initial_state(len(batches[0]))
        for batch in batches:
            losses, hidden, state = self._read(batch.features(), batch.y, batch.weights, state)
            yield Reading(batch, losses, hidden)

    def _mixed(
        self, readings: Iterable[Reading], sharpnesses: Sequence[float], shares: Sequence[float]
    ) -> Array:
        """The mean loss under each sharpness (rows) and share (columns)."""
        weights = np.array(shares)[:, None]
        totals, tokens = np.zeros((len(sharpnesses), len(shares))), 0
        keys: list[Array] = []
        words: list[Array] = []
        for batch, losses, hidden in readings:
            hidden = hidden / (np.linalg.norm(hidden, axis=-1, keepdims=True) + 1e-12)  # [B, T, H]
            labels, scored = batch.labels[..., 0], batch.mask[..., 0] > 0
            keys, words = (
                [np.concatenate([*(part[:, -self._size :] for part in old), new], axis=1)]
                for old, new in ((keys, hidden), (words, labels))
            )
            slots = np.arange(words[0].shape[1])
            age = slots[-labels.shape[1] :, None] - slots  # [T, S]
            cosines = np.where((age > 0) & (age <= self._size), hidden @ keys[0].swapaxes(1, 2), -np.inf)[
                scored
            ]
            same = (labels[..., None] == words[0][:, None])[scored]  # [tokens, S]
            own = np.exp(-losses[..., 0][scored].astype(np.float64))
            for total, sharpness in zip(totals, sharpnesses, strict=True):
                odds = np.exp(sharpness * cosines)
                mass = odds.sum(axis=1)
                # A row's first token has nothing to recall, and keeps the model's probability.
                recalled = np.divide((odds * same).sum(axis=1), mass, out=own.copy(), where=mass > 0)
                total -= np.log((1 - weights) * own + weights * recalled).sum(axis=1)
            tokens += len(own)
        return totals / tokens

    def _losses_and_hidden(self, features: Features, targets: Tensors, weights: Tensors, state: State) -> Any:
        logits, hidden, state = with_hidden(self._model, features, state)
        return CrossEntropy()(logits, targets, weights).values, hidden, state
