"""Refusing the Keras callbacks that the loop cannot serve."""

from collections.abc import Collection, Sequence
from typing import Any

import keras

from seqyard.config.schema import TrainingSettings
from seqyard.errors import InputError, suggest
from seqyard.kinds.metrics import MetricSet

_REFUSED = {
    "BackupAndRestore": "every run saves checkpoints. Continue one with resume=True",
    "OrbaxCheckpoint": "it saves the state of Model.fit. Use ModelCheckpoint, or the run's own checkpoints",
    "ProgbarLogger": "Seqyard shows the progress itself, unless quiet=True",
    "SwapEMAWeights": "the optimizer holds no average. Set optimizer.average_decay",
    "TensorBoard": "it reads the state of Model.fit. Every run has its own logs: see `seqyard board`",
}
_STEP_LOGS = ("step", "loss", "learning_rate")


def has_hook(callback: Any, *hooks: str) -> bool:
    """Whether it has one of its own."""
    base = keras.callbacks.Callback
    return any(
        getattr(getattr(callback, hook), "__func__", None) is not getattr(base, hook) for hook in hooks
    )


def require_supported(callbacks: Sequence[Any]) -> None:
    for callback in callbacks:
        name = type(callback).__name__
        if not isinstance(callback, keras.callbacks.Callback):
            raise InputError(
                f"a callback should be an instance of keras.callbacks.Callback; found {callback!r}."
            )
        for refused, reason in _REFUSED.items():
            if isinstance(callback, getattr(keras.callbacks, refused)):
                raise InputError(f"the callback {name} cannot be used: {reason}.")
        if has_hook(callback, "on_test_batch_begin", "on_test_batch_end"):
            raise InputError(
                f"the callback {name} has a hook for validation batches, and the metrics are only computed "
                "for the whole split. Use on_test_end or on_epoch_end."
            )


def prepare_monitors(
    callbacks: Sequence[Any], metrics: MetricSet, training: TrainingSettings, has_measures: bool
) -> None:
    """Tells each callback that monitors a metric which way is better, as Keras knows that only of its own."""
    scores = {f"val_{metric.name}": metric.best for metric in metrics if metric.role == "score"}
    scores[f"val_{training.best_metric}"] = training.best_is
    logged = [*_STEP_LOGS, "added_loss", "gradient_norm", *([] if training.refit else scores)]
    may_be_more = has_measures
    for callback in callbacks:
        if monitored := _monitored(callback):
            if training.refit and monitored.startswith("val_") and not may_be_more:
                raise InputError(
                    f"{type(callback).__name__} monitors {monitored}, and a refit has no validation data. "
                    "Set training.refit=false, or monitor 'loss'."
                )
            if getattr(callback, "save_freq", "epoch") != "epoch":
                require_monitored(callback, _STEP_LOGS)
            elif not may_be_more:
                require_monitored(callback, logged)
        if _is_monitor(callback) and callback.mode == "auto" and (best := scores.get(callback.monitor)):
            callback.mode = "max" if best == "highest" else "min"
        may_be_more |= not type(callback).__module__.startswith("keras.") or "on_epoch_end" in vars(callback)


def require_monitored(callback: Any, logs: Collection[str]) -> None:
    """Keras would only warn, and then do nothing."""
    if (monitored := _monitored(callback)) and monitored not in logs:
        raise InputError(
            f"{type(callback).__name__} monitors '{monitored}', which its logs do not have."
            f"{suggest(monitored, logs)} They have: {', '.join(logs)}."
        )


def _is_monitor(callback: Any) -> bool:
    own = keras.callbacks
    return isinstance(callback, own.EarlyStopping | own.ModelCheckpoint | own.ReduceLROnPlateau)


def _monitored(callback: Any) -> str | None:
    return callback.monitor if _is_monitor(callback) and getattr(callback, "save_best_only", True) else None
