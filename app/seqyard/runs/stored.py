"""A run's settings, manifest and weights, and finding the task and the model that it was trained on."""

import math
from os import PathLike
from pathlib import Path
from typing import Any

from seqyard.config.schema import Settings
from seqyard.errors import InputError
from seqyard.kinds.registry import for_model, of_kind
from seqyard.plugin.registry import Source, unrecorded_model_source
from seqyard.plugin.task import TASKS, Task
from seqyard.runs import migrations
from seqyard.runs.assets import Assets, load_assets
from seqyard.runs.checkpoints import Checkpoints, Which
from seqyard.runs.folder import RunFolder
from seqyard.runs.source import edited_source
from seqyard.spelling import option


class StoredRun:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.folder = RunFolder(Path(path).expanduser())
        self.settings, self.manifest = self.folder.read()

    def task(self) -> Task:
        """Plugins must have been discovered. Adds any parameter that keeps the task as it was then."""
        name, manifest = self.settings.task, self.manifest
        source = manifest.sources.get("task") or migrations.task_source(name, manifest.replaceable_task)
        task = of_kind(TASKS.get(name, source), manifest.shapes.kind)
        self.settings = migrations.with_former_params(task, self.settings)
        return for_model(task, self.settings)

    def model_source(self, name: str) -> Source | None:
        """Where the model `name` came from, if it is this run's."""
        is_own = name == self.settings.model.get("name")
        return (self.manifest.sources.get("model") or unrecorded_model_source(name)) if is_own else None

    def optimizer_source(self, asked: Settings) -> Source | None:
        """Where the optimizer of `asked` came from, if it is this run's."""
        is_own = asked.optimizer.name == self.settings.optimizer.name
        return self.manifest.sources.get("optimizer", "built-in") if is_own else None

    def load_weights(self, model: Any, which: Which = "best") -> int:
        """Returns the checkpoint's step. Refuses a model that no longer computes what it did then."""
        from seqyard.runs.probe import Prober

        checkpoints = Checkpoints(self.folder.checkpoints)
        step = checkpoints.load_weights(model, which)
        if checkpoints.probe and (excess := Prober(model).excess(checkpoints.probe)):
            raise InputError(self._changed_code(model, step, excess))
        return step

    def _changed_code(self, model: Any, step: int, excess: float) -> str:
        path = self.folder.path
        found = f"differ by up to {excess:.1%}" if excess < math.inf else "have other shapes"
        edited = [
            f"  {file} has been edited. The run's copy is {copy}."
            for file, copy in edited_source(path, self.task(), model)
        ]
        unknown = (
            "  The cause may be a module that it imports, a random value that is not one of its weights, an "
            f"edit of config.yaml, or a library: {path / 'run.json'} lists the versions that it had."
        )
        return "\n".join(
            [
                f"the model '{self.settings.model['name']}' has changed since {path} was trained. With the "
                f"weights of step {step}, its outputs for a test batch {found}.",
                *(edited or [unknown]),
                "Put the earlier code back. To train the new code from these weights, "
                f"choose another {option('run')} and set training.init_from.",
            ]
        )

    def assets(self) -> Assets:
        return load_assets(self.folder.path, self.manifest.checksums)
