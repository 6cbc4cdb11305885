"""A moving average of the weights, which is what is validated and saved."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import keras
from keras import ops

from seqyard.ops.backend import Tensor


class Average:
    """With a `decay` of 0 it holds nothing and changes nothing."""

    def __init__(self, weights: Sequence[Any], decay: float) -> None:
        self._decay = decay
        self.weights = list(weights) if decay else []
        self.means = [keras.Variable(weight.numpy(), trainable=False) for weight in self.weights]

    def update(self, step: Tensor) -> None:
        """Early on it forgets faster, so that the initial weights do not linger."""
        step = ops.cast(step, "float32")
        share = 1 - ops.minimum(self._decay, step / (step + 9))
        for mean, weight in zip(self.means, self.weights, strict=True):
            mean.assign_add(share * (weight - mean))

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Puts the averages into the model for a while."""
        trained = [weight.numpy() for weight in self.weights]
        for mean, weight in zip(self.means, self.weights, strict=True):
            weight.assign(mean)
        try:
            yield
        finally:
            for value, weight in zip(trained, self.weights, strict=True):
                weight.assign(value)
