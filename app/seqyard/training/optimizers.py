"""The learning rate, the moving average of the weights, and loss scaling."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import ops

from seqyard.backend import Tensor
from seqyard.config.schema import OptimizerSettings


def learning_rate(
    settings: OptimizerSettings, step: int, steps: int, epoch_steps: int | None = None
) -> float:
    """The rate of update `step`, from 1 to `steps`: a linear rise, a level stretch, and a fall towards 0."""
    rise = min(1.0, step / max(1.0, settings.warmup_fraction * steps))
    if settings.schedule == "by_epoch":
        assert epoch_steps, "the settings have been through `planned`"
        falls = max(0, math.ceil(step / epoch_steps) - settings.level_epochs)
        return settings.learning_rate * min(rise, settings.epoch_decay**falls)
    left = min(1.0, (steps - step + 1) / max(1.0, settings.decay_fraction * steps))
    fall = {"constant": 1.0, "linear": left, "cosine": (1 - math.cos(math.pi * left)) / 2}[settings.schedule]
    return settings.learning_rate * min(rise, fall)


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
        """Puts the averages into the model for a while. A weight that is changed meanwhile stays changed."""
        trained = [weight.numpy() for weight in self.weights]
        for mean, weight in zip(self.means, self.weights, strict=True):
            weight.assign(mean)
        try:
            yield
        finally:
            for value, mean, weight in zip(trained, self.means, self.weights, strict=True):
                if np.array_equal(weight.numpy(), mean.numpy(), equal_nan=True):
                    weight.assign(value)
                else:
                    mean.assign(weight)


_STEPS_TO_DOUBLE, _LARGEST = 2000, 2.0**24


@dataclass
class LossScale:
    """A gradient that overflows is computed again at half the scale, so no batch is skipped.

    One that overflows with no scaling at all has diverged.
    """

    value: float = 2.0**15
    steps: float = 0  # Since it last changed

    def lower(self) -> bool:
        """After an overflow. Returns whether another try is worth it."""
        if self.value <= 1:
            return False
        self.value, self.steps = self.value / 2, 0
        return True

    def held(self) -> None:
        self.steps += 1
        if self.steps >= _STEPS_TO_DOUBLE:
            self.value, self.steps = min(2 * self.value, _LARGEST), 0
