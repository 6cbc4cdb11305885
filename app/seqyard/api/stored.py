"""A run folder's settings and manifest, and finding the task and the model that it was trained on."""

from os import PathLike
from pathlib import Path
from typing import Any

from seqyard.plugin import released
from seqyard.plugin.registry import Source
from seqyard.plugin.task import TASKS, Task
from seqyard.runs.fitted import load_fitted
from seqyard.runs.folder import RunFolder
from seqyard.runs.tokenizers import load_tokenizers
from seqyard.text.tokenizer import Tokenizer


class StoredRun:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.folder = RunFolder(Path(path).expanduser())
        self.settings, self.manifest = self.folder.read()

    def task(self) -> Task:
        """Plugins must have been discovered. Adds any parameter that keeps the task as it was then."""
        name, manifest = self.settings.task, self.manifest
        task = TASKS.get(
            name, manifest.sources.get("task") or released.task_source(name, manifest.replaceable_task)
        )
        params = released.former_params(task) | self.settings.params
        self.settings = self.settings.model_copy(update={"params": params})
        return task

    def model_source(self, name: str) -> Source | None:
        """Where the model `name` came from, if it is this run's."""
        is_own = name == self.settings.model.get("name")
        return (self.manifest.sources.get("model") or released.model_source(name)) if is_own else None

    def fitted(self) -> dict[str, Any]:
        return load_fitted(self.folder.path, self.manifest.checksums)

    def tokenizers(self, task: Task) -> dict[str, Tokenizer]:
        return load_tokenizers(self.folder.path, self.manifest.checksums) if task.kind.has_vocabulary else {}
