"""The best and the latest checkpoint of a run.

A checkpoint is a step's weights and, for the latest, the rest of the trainer's state. `index.json`
names the two, and is replaced only when their files are whole.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from seqyard.errors import InputError
from seqyard.runs.files import read_json, write_atomically, write_json

Which = Literal["best", "latest"]


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._index = folder / "index.json"

    def steps(self) -> dict[str, int]:
        """The steps of `best` and `latest`, as far as they exist."""
        return read_json(self._index) if self._index.exists() else {}

    def save(self, step: int, model: Any, trainer_state: Mapping[str, Any], is_best: bool) -> None:
        write_atomically(self._weights(step), model.save_weights)
        write_atomically(self._state(step), lambda path: np.savez(path, **trainer_state))
        steps = self.steps() | {"latest": step} | ({"best": step} if is_best else {})
        write_json(self._index, steps)
        kept = {self._state(step), *map(self._weights, steps.values())}
        for file in set(self._folder.glob("step-*")) - kept:
            file.unlink()

    def load_weights(self, model: Any, which: Which = "best") -> int:
        """Returns the checkpoint's step. Until a run's first evaluation, its latest counts as its best."""
        if which not in ("best", "latest"):
            raise InputError(f"the checkpoint should be 'best' or 'latest'; found {which!r}.")
        steps = self.steps()
        if not steps:
            raise InputError(f"{self._folder.parent} has no checkpoint yet.")
        step = steps.get(which, steps["latest"])
        try:
            model.load_weights(self._weights(step))
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot load {self._weights(step)}: it is missing or damaged, or the settings describe "
                f"another model. {str(error).splitlines()[0]}"
            ) from None
        return step

    def _weights(self, step: int) -> Path:
        return self._folder / f"step-{step}.weights.h5"

    def _state(self, step: int) -> Path:
        return self._folder / f"step-{step}.state.npz"
