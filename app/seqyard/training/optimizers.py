"""The optimizer and its learning rate."""

import math
from collections.abc import Sequence
from typing import Any

import keras

from seqyard.config.schema import OptimizerSettings


def build_optimizer(settings: OptimizerSettings, variables: Sequence[Any]) -> Any:
    """Weight decay is decoupled from the gradient, as in AdamW, and spares biases and gains."""
    common = {"learning_rate": settings.learning_rate, "weight_decay": settings.weight_decay or None}
    if settings.name == "sgd":
        optimizer = keras.optimizers.SGD(momentum=settings.momentum, **common)
    elif settings.name == "rmsprop":
        optimizer = keras.optimizers.RMSprop(momentum=settings.momentum, **common)
    else:
        optimizer = keras.optimizers.Adam(beta_1=settings.beta_1, beta_2=settings.beta_2, **common)
    optimizer.exclude_from_weight_decay([variable for variable in variables if not decays(variable)])
    optimizer.build(variables)
    return optimizer


def decays(variable: Any) -> bool:
    return len(variable.shape) > 1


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
