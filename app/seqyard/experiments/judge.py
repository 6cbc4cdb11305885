"""The callback that prunes a sweep's trials."""

from typing import Any

import keras

from seqyard.errors import InputError
from seqyard.experiments.study import Study
from seqyard.runs.folder import RunFolder
from seqyard.training.plan import rank


class Judge(keras.callbacks.Callback):
    """Holds one run to the sweep's metric and validation split, and stops it if it is hopeless."""

    def __init__(self, study: Study, trial: Any, may_prune: bool) -> None:
        super().__init__()
        self._study, self._trial, self._may_prune = study, trial, may_prune

    def on_train_begin(self, logs: Any = None) -> None:
        self._folder = RunFolder(self.params["run"])
        settings, manifest = self._folder.read()
        self._training, valid = settings.training, manifest.data.get("valid")
        own = [self._training.best_metric, self._training.best_is, valid and valid.sha256]
        if self._study.shared("judge", own) != own:
            raise InputError(
                "its validation data or its metric is not the first trial's, so they do not compare."
            )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        earlier = [record for record in self._folder.records() if record["split"] == "valid"]
        latest = {name.removeprefix("val_"): value for name, value in logs.items() if name.startswith("val_")}
        best, _ = min(rank(metrics, self._training) for metrics in [*earlier, latest])
        if self._may_prune and self._study.is_hopeless(
            self._trial, logs["step"] / self._training.steps, best
        ):
            self.model.stop_training = True
