"""Calibrating and judging a refitted model, which has no held-out data of its own.

A first training, into the run's folder `calibration`, holds the validation data out as usual. The refitted
model takes what was calibrated there for the last weights, and those weights' figures are reported for it.
"""

from collections.abc import Mapping
from typing import Any

from seqyard.config.schema import Settings
from seqyard.data.splits import entries_for
from seqyard.errors import InputError
from seqyard.plugin.adapters import preserved_random_state
from seqyard.reporting.reporter import Reporter
from seqyard.runs.folder import RunFolder
from seqyard.runs.loaded import LoadedRun
from seqyard.runs.stored import StoredRun
from seqyard.spelling import option

_CALIBRATED = ("temperature", "correction", "caution")  # The weights that are fitted on validation data


def held_out(settings: Settings) -> Settings:
    """Those of the first training. Like the refit, it takes all its steps."""
    training = settings.training.model_copy(update={"refit": False, "patience": 0})
    return settings.model_copy(update={"training": training})


def calibration_of(model: Any) -> dict[str, float]:
    return {name: getattr(model, name).numpy().item() for name in _CALIBRATED if hasattr(model, name)}


class CarriedCalibration(Reporter):
    """Sets it once any checkpoint has been restored, since a run that is extended gets a new one."""

    def __init__(self, model: Any, values: Mapping[str, float]) -> None:
        self._model, self._values = model, values

    def began(self, step: int) -> None:
        for name, value in self._values.items():
            getattr(self._model, name).assign(value)


def to_score(run: LoadedRun, split: str) -> LoadedRun:
    """`run`, or its first training if it has learnt from its own `split`."""
    has_own_test = run.task.kind.splits_apart or entries_for("test", run.settings.data)
    if not run.settings.training.refit or (split == "test" and has_own_test):
        return run
    if not (path := RunFolder(run.path).calibration).exists():
        raise InputError(
            f"{run.path} was refitted on its validation data, so it has no validation figure. "
            f"Score it on a test file, or give other examples with {option('data')}."
        )
    from seqyard.models.building import build_model  # It needs Keras, which an export does without.

    first = StoredRun(path)
    section, manifest = first.settings.model, first.manifest
    with preserved_random_state():
        model = build_model(section, manifest.shapes, source=first.model_source(section["name"]))
    step = first.load_weights(model, "latest")
    return LoadedRun(run.path, run.task, held_out(run.settings), manifest, model, first.assets(), step)
