"""What a training starts from. It loads no engine, so that a mistake in it is told at once."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

from seqyard.config.schema import Settings
from seqyard.data.reading import stored_rules
from seqyard.data.splits import find_sources
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.protocols import AddsLabels
from seqyard.kinds.registry import open_dataset
from seqyard.plugin.task import Task
from seqyard.runs.assets import Assets
from seqyard.runs.checkpoints import Checkpoints
from seqyard.runs.fine_tuning import pretrained_files
from seqyard.runs.folder import RunFolder
from seqyard.runs.settings import (
    sources_of,
)
from seqyard.runs.stored import StoredRun
from seqyard.training.distributed.cluster import Cluster
from seqyard.training.resume import require_same_settings

_TRIAL = ContextVar[tuple[bool, dict[str, Any] | None]]("TRIAL", default=(False, None))


@contextmanager
def as_trial(reading_rules: dict[str, Any] | None = None) -> Iterator[None]:
    """A scope for a training that is only compared on validation data, so it leaves the test split unread.

    With the `reading_rules` of another run, a new run reads its files as that did.
    """
    token = _TRIAL.set((True, reading_rules))
    try:
        yield
    finally:
        _TRIAL.reset(token)


def reopened(path: Path, cluster: Cluster, cleanup: ExitStack) -> StoredRun | None:
    """The run at `path`, if there is one. The chief locks it before reading it."""
    folder = RunFolder(path)
    if not folder.exists():
        return None
    if cluster.is_chief:
        folder.lock()
        cleanup.callback(folder.unlock)
    return StoredRun(path)


def _own_dataset(run: StoredRun) -> Dataset:
    task, (tokenizers, fitted) = run.task(), run.assets()
    entries = [entry for entry in run.settings.data if not entry.startswith("test=")]
    sources = find_sources(entries, files=task.files)
    return open_dataset(task, run.settings, sources, tokenizers, run.manifest.columns, fitted)


class Setup:
    """The task's dataset, still unread, and where the first weights come from.

    Attributes:
        resumed: the run to go on with.
        continues: whether that has a checkpoint.
        start: the run that `training.init_from` names, unless there is such a checkpoint.
        parent: whichever of the two runs this one takes its sizes, vocabulary and class of model from.
        pretrained: the files of a pretrained model, if the first weights are its.
        callbacks: those given from Python.
    """

    def __init__(
        self, task: Task, settings: Settings, resumed: StoredRun | None, callbacks: Sequence[Any] = ()
    ) -> None:
        self.task, self.settings, self.resumed, self.callbacks = task, settings, resumed, callbacks
        self.continues = resumed is not None and Checkpoints(resumed.folder.checkpoints).exist()
        init_from = None if self.continues else settings.training.init_from
        self.start = StoredRun(init_from) if init_from else None
        if resumed and resumed.settings.task != settings.task:
            require_same_settings(resumed.folder, resumed.settings, settings)
        if self.start and (kind := self.start.manifest.shapes.kind) != task.kind.name:
            raise InputError(
                f"training.init_from: {init_from} is for {kind}, and this task for {task.kind.name}."
            )
        self.parent = parent = resumed or self.start
        self.model_source = parent.model_source(settings.model["name"]) if parent else None
        self.sources = sources_of(task, settings)
        tokenizers, fitted = parent.assets() if parent else Assets()
        is_trial, rules = _TRIAL.get()
        rules = stored_rules(resumed.manifest.columns) if resumed else rules
        self.open_data = partial(open_dataset, task, settings, self.sources, tokenizers, rules, fitted)
        self.data = self.open_data()
        self.data.reads_test = not is_trial
        trained_on = self.start.manifest.data.get("train") if self.start and not resumed else None
        if self.start and trained_on and isinstance(self.data, AddsLabels):
            self.data.start_from(str(init_from), trained_on, partial(_own_dataset, self.start))
        is_first = settings.pretrained and not (self.continues or self.start)
        self.pretrained = pretrained_files(settings) if is_first else None
        if self.pretrained and not tokenizers:
            self.data.preprocessor.use_tokenizer(self.pretrained.tokenizer(), settings.pretrained_prefix)
