"""Calibrating a refitted model, which has no held-out data of its own.

A first training, into the run's folder `calibration`, holds the validation data out as usual. The refitted
model takes the temperature that was fitted there for the last weights.
"""

from typing import Any

from seqyard.config.schema import Settings
from seqyard.reporting.reporter import Reporter


def held_out(settings: Settings) -> Settings:
    """Those of the first training. Like the refit, it takes all its steps."""
    training = settings.training.model_copy(update={"refit": False, "patience": 0})
    board = settings.board.model_copy(update={"show": "nothing"})
    return settings.model_copy(update={"training": training, "board": board})


class CarriedTemperature(Reporter):
    """Sets it once any checkpoint has been restored, since a run that is extended gets a new one."""

    def __init__(self, model: Any, temperature: float) -> None:
        self._model, self._temperature = model, temperature

    def began(self, step: int) -> None:
        self._model.temperature.assign(self._temperature)
