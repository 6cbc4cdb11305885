"""A run or an export in memory: all that answering, scoring and exporting work from."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqyard.config.schema import Settings
from seqyard.data.splits import entries_for, sources_to_score
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.graphs import StoredGraphs
from seqyard.kinds.predictor import Predictor
from seqyard.kinds.registry import open_dataset, open_preprocessor
from seqyard.plugin.task import Task
from seqyard.runs.assets import Assets
from seqyard.runs.folder import Manifest
from seqyard.runs.migrations import with_former_fitted
from seqyard.runs.settings import changed

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel


class LoadedRun:
    """The parts of a trained model. `seqyard.Run` adds the methods that users call.

    Attributes:
        path: the run folder, or an export's version.
        task: the registered task.
        settings: the resolved settings.
        manifest: the values of `run.json` or `export.json`.
        model: the Keras model, holding the checkpoint of `step`. An export has a stand-in.
        assets: the tokenizers, and whatever else was fitted on the training data.
    """

    def __init__(
        self,
        path: Path,
        task: Task,
        settings: Settings,
        manifest: Manifest,
        model: "SequenceModel",
        assets: Assets,
        step: int,
    ) -> None:
        self.path = path
        self.task = task
        self.settings = settings
        self.manifest = manifest
        self.model = model
        self.assets = with_former_fitted(assets, manifest.columns)
        self.step = step
        self._predictors: dict[int, Predictor] = {}  # By the width of the beam
        self._call_graph: Callable[..., Any] | None = None

    @property
    def is_export(self) -> bool:
        return isinstance(self.model, StoredGraphs)

    @cached_property
    def preprocessor(self) -> Any:
        return open_preprocessor(self.task, self.settings, *self.assets, self.manifest.columns)

    def predictor(self, beam: int | None = None) -> Predictor:
        beam = self.settings.decoding.beam if beam is None else beam
        if beam not in self._predictors:
            decoding = changed(self.task, self.settings, {"decoding.beam": beam})[0].decoding
            made = self.task.kind.predictor(self.model, self.preprocessor, decoding)
            if self._call_graph:
                made.graphs = {name: partial(self._call_graph, graph) for name, graph in made.graphs.items()}
            self._predictors[beam] = made
        return self._predictors[beam]

    def call_graphs_through(self, call: Callable[..., Any]) -> None:
        """From now on its predictors run each graph as `call(graph, *arguments)`."""
        self._call_graph, self._predictors = call, {}

    def dataset(
        self, split: str | None = None, entries: Sequence[str] = (), settings: Settings | None = None
    ) -> Dataset:
        """For scoring `split`, from `entries` or else the run's own files. With no split, it has no files."""
        settings, sources = settings or self.settings, dict[str, list[str]]()
        if split:
            own = entries_for(split, settings.data) if self.task.kind.splits_apart else []
            sources = sources_to_score(split, list(entries or own or settings.data), self.task.files)
        tokenizers, fitted = self.assets
        dataset = open_dataset(self.task, settings, sources, tokenizers, self.manifest.columns, fitted)
        dataset.log.is_shown = False
        return dataset

    def refuse_export(self, done: str) -> None:
        """Raises for an export, which cannot be `done`, as in "evaluated"."""
        if self.is_export:
            raise InputError(f"{self.path} is an export, and only a run can be {done}.")
