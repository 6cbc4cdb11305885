"""The training settings that depend on the data: how long to train, and what counts as best."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from seqyard.config.schema import Direction, OptimizerSettings, Settings, TrainingSettings
from seqyard.data.batch import Batch
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.protocols import ADDED
from seqyard.runs.settings import FINE_TUNING

_EVALUATIONS = 8


def planned(settings: Settings, data: Dataset, validation: Sequence[Batch]) -> TrainingSettings:
    """The `training` settings with nothing left open. `data` has been prepared."""
    training, kind = settings.training, data.task.kind
    epoch = data.epoch_steps()
    if settings.optimizer.schedule == "by_epoch" and not epoch:
        raise InputError(f"optimizer.schedule: the task '{data.task.name}' has no epochs; choose another.")
    if training.epochs and not epoch:
        raise InputError(f"training.epochs: the task '{data.task.name}' has no epochs; set training.steps.")
    if training.refit and kind.splits_apart and not data.paths("train"):
        raise InputError(
            f"training.refit: the task '{data.task.name}' cannot be refitted, as it makes its own examples."
        )
    steps = training.steps or (
        math.ceil(training.epochs * epoch)
        if training.epochs and epoch
        else data.defaults(settings.model).steps
    )
    name = training.best_metric or kind.best_metric(data)
    metric = kind.metrics_for(data.task, data).score(name, "training.best_metric")
    chosen: dict[str, Any] = {
        "keep": _kept(settings, data),
        "steps": steps,
        "eval_every": training.eval_every or (max(100, math.ceil(steps / _EVALUATIONS)) if epoch else 500),
        "best_metric": name,
        "best_is": training.best_is or metric.best or _direction(name, data, validation[0]),
    }
    return training.model_copy(update=chosen)


def planned_optimizer(settings: Settings, data: Dataset, model: Mapping[str, Any]) -> OptimizerSettings:
    """`model` is that section with nothing left open, as the rate depends on whether it has adapters."""
    optimizer, rate = settings.optimizer, data.defaults(model).learning_rate
    if settings.training.init_from:
        # Its rate is lowered, too far for a pretrained model to learn new labels.
        is_raised = settings.pretrained and ADDED in data.fitted
        rate = (rate or round(optimizer.learning_rate / FINE_TUNING, 12)) if is_raised else None
    is_open = rate and "learning_rate" not in optimizer.model_fields_set
    return optimizer.model_copy(update={"learning_rate": rate}) if is_open else optimizer


def _kept(settings: Settings, data: Dataset) -> str:
    """Too little validation data would often choose a half-trained checkpoint, by luck."""
    training = settings.training
    if training.keep != "auto":
        return training.keep
    wants_best = training.best_metric or training.init_from
    return "best" if wants_best or data.defaults(settings.model).can_choose else "latest"


def _direction(name: str, data: Dataset, batch: Batch) -> Direction:
    """For a metric that does not state it: the way in which it always moves from wrong answers to right."""
    metric, pairs = data.task.metrics[name], data.task.kind.answers.wrong_pairs(data, batch)
    gains = [float(metric(right, right)) - float(metric(wrong, right)) for wrong, right in pairs]
    rises, falls = any(gain > 0 for gain in gains), any(gain < 0 for gain in gains)
    if rises == falls:
        raise InputError(
            f"training.best_metric: is the highest '{name}' best, or the lowest? Set training.best_is, or "
            f'register the metric as "{name}": (function, "highest").'
        )
    return "highest" if rises else "lowest"


def rank(metrics: dict[str, Any], training: TrainingSettings) -> tuple[float, float]:
    """Lower is better. The loss breaks a tie, also where the metric has no value on this data."""
    value = metrics.get(training.best_metric or "loss", 0.0)
    return -value if training.best_is == "highest" else value, metrics["loss"]
