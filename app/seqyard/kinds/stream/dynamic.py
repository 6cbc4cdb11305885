"""Dynamic evaluation (Krause et al. 2018): the model goes on learning from the text that it has scored.

After each window has been scored, with g its gradient and r that gradient's usual size in training:

    w += decay * r * (trained - w) - rate * g / (r + floor)

r is in units of its mean over all weights, so that one ladder of rates suits every model.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import keras
import numpy as np
from keras import ops

from seqyard.backend import Compiled, Tensor, dense, gradients_of
from seqyard.data.batch import Batch
from seqyard.kinds.stream.neural_cache import NeuralCache, Reading
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.protocols import with_hidden
from seqyard.objectives.base import Tensors
from seqyard.objectives.cross_entropy import CrossEntropy

_FIRST_RATE, _LADDER, _RUNGS = 1e-4, 1.6, 16
_DECAY = 0.001
_FLOOR = 2.0
_TRAINING_TOKENS = 50_000  # From which the gradient's usual size is taken
_FITTING_TOKENS = 12_000  # From the start of the validation text


class DynamicEvaluation:
    """It changes the model's weights while it reads, and puts them back afterwards."""

    def __init__(self, model: SequenceModel, training: Iterable[Batch], cache: int = 0) -> None:
        self._model, self._cache = model, cache
        self._weights = model.trainable_variables
        self._trained, self._sizes = (
            [keras.Variable(start(weight.numpy()), trainable=False) for weight in self._weights]
            for start in (np.array, np.zeros_like)
        )
        variables = [*model.variables, *self._trained, *self._sizes]
        self._adapt, self._measure = (
            Compiled(function, autograph=model.is_user_model, variables=variables)
            for function in (self._adapted, self._measured)
        )
        self._unit = self._measure_sizes(_first(training, _TRAINING_TOKENS))

    def report(self, fitted_on: Sequence[Batch], scored: Sequence[Batch]) -> dict[str, Any]:
        """The perplexity of `scored`, with the rate that is best on the start of `fitted_on`."""
        rate, fitting = self._best_rate(_first(fitted_on, _FITTING_TOKENS))
        if not self._cache:
            return {"perplexity": float(np.exp(_mean_loss(self.readings(scored, rate)))), "rate": rate}
        cache = NeuralCache(self._model, self._cache)
        return {**cache.report_readings(fitting, self.readings(scored, rate)), "rate": rate}

    def readings(self, batches: Sequence[Batch], rate: float) -> Iterator[Reading]:
        """Each batch as it was scored before the model learned from it."""
        state, scale = self._model.initial_state(len(batches[0])), np.float32(rate / self._unit)
        try:
            for batch in batches:
                losses, hidden, state = self._adapt(batch.features(), batch.y, batch.weights, state, scale)
                yield Reading(batch, losses, hidden)
        finally:
            for weight, trained in zip(self._weights, self._trained, strict=True):
                weight.assign(trained)

    def _best_rate(self, batches: Sequence[Batch]) -> tuple[float, list[Reading]]:
        """Goes up the ladder for as long as the loss falls, and then down it."""
        tried = {0: list(self.readings(batches, _FIRST_RATE))}
        best = 0
        for way in (1, -1):
            while abs(best) < _RUNGS and (rung := best + way) not in tried:
                tried[rung] = list(self.readings(batches, _FIRST_RATE * _LADDER**rung))
                if _mean_loss(tried[rung]) < _mean_loss(tried[best]):
                    best = rung
        return _FIRST_RATE * _LADDER**best, tried[best]

    def _measure_sizes(self, batches: Sequence[Batch]) -> float:
        """Fills in r, and returns the mean that is its unit."""
        state = self._model.initial_state(len(batches[0]))
        for batch in batches:
            state = self._measure(batch.features(), batch.y, batch.weights, state)
        sizes = [np.sqrt(squares.numpy() / len(batches)) for squares in self._sizes]
        unit = sum(size.sum(dtype=np.float64) for size in sizes) / sum(size.size for size in sizes) or 1.0
        for variable, size in zip(self._sizes, sizes, strict=True):
            variable.assign(size / np.float32(unit))
        return float(unit)

    def _measured(self, features: Features, targets: Tensors, weights: Tensors, state: State) -> State:
        gradients, (*_, state) = self._gradients(features, targets, weights, state)
        for squares, gradient in zip(self._sizes, gradients, strict=True):
            squares.assign_add(ops.square(gradient))
        return state

    def _adapted(
        self, features: Features, targets: Tensors, weights: Tensors, state: State, rate: Tensor
    ) -> Any:
        gradients, found = self._gradients(features, targets, weights, state)
        for weight, trained, size, g in zip(
            self._weights, self._trained, self._sizes, gradients, strict=True
        ):
            weight.assign_add(
                ops.minimum(_DECAY * size, 1.0) * (trained - weight) - rate * g / (size + _FLOOR)
            )
        return found

    def _gradients(
        self, features: Features, targets: Tensors, weights: Tensors, state: State
    ) -> tuple[list[Tensor], tuple[Tensor, Tensor, State]]:
        def mean_loss() -> tuple[Tensor, Any]:
            if self._cache:
                logits, hidden, after = with_hidden(self._model, features, state)
            else:
                (logits, after), hidden = self._model(features, state=state), ops.zeros(())
            losses = CrossEntropy()(logits, targets, weights).values
            return ops.mean(losses), (losses, hidden, after)

        gradients, found = gradients_of(mean_loss, self._model)
        return list(map(dense, gradients)), found


def _first(batches: Iterable[Batch], tokens: int) -> list[Batch]:
    first = next(rest := iter(batches))
    return [first, *islice(rest, max(0, tokens // first.inputs.size - 1))]


def _mean_loss(readings: Iterable[Reading]) -> float:
    """A rate at which the model diverges has an infinite loss."""
    loss, tokens = np.array([(one.losses.sum(), one.batch.mask.sum()) for one in readings], float).sum(axis=0)
    return float(np.nan_to_num(loss / tokens, nan=np.inf, posinf=np.inf))
