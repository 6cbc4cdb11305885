"""The training settings that depend on the data: how long to train, and what counts as best."""

import math
from typing import Any

from seqyard.config.schema import OptimizerSettings, TrainingSettings
from seqyard.errors import InputError, suggest
from seqyard.kinds.dataset import Dataset

_HIGHER_IS_BETTER = ("bleu", "chrf", "token_accuracy")
_EVALUATIONS = 8


def planned(
    training: TrainingSettings, data: Dataset, optimizer: OptimizerSettings | None = None
) -> TrainingSettings:
    """`training` with nothing left open. `data` has been prepared."""
    epoch = data.epoch_steps()
    if optimizer and optimizer.schedule == "by_epoch" and not epoch:
        raise InputError(f"optimizer.schedule: the task '{data.task.name}' has no epochs; choose another.")
    if training.epochs and not epoch:
        raise InputError(f"training.epochs: the task '{data.task.name}' has no epochs; set training.steps.")
    steps = training.steps or (
        math.ceil(training.epochs * epoch) if training.epochs and epoch else data.usual_steps()
    )
    metric = training.best_metric or data.best_metric()
    if metric not in (known := [*data.scores, *data.task.metrics]):
        raise InputError(
            f"training.best_metric: the task has no metric '{metric}'.{suggest(metric, known)} "
            f"It has: {', '.join(known)}."
        )
    chosen: dict[str, Any] = {
        "steps": steps,
        "eval_every": training.eval_every or (max(100, math.ceil(steps / _EVALUATIONS)) if epoch else 500),
        "best_metric": metric,
        "best_is": training.best_is or ("highest" if metric in _HIGHER_IS_BETTER else "lowest"),
    }
    return training.model_copy(update=chosen)


def rank(metrics: dict[str, Any], training: TrainingSettings) -> tuple[float, float]:
    """Lower is better. The loss breaks a tie."""
    value = metrics[training.best_metric or "loss"]
    return -value if training.best_is == "highest" else value, metrics["loss"]
