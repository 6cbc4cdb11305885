"""What training, evaluation and `predict` need of a task, whatever its kind."""

import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from os import fspath, sep
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from seqyard.config.schema import TrainingSettings
from seqyard.data.batch import Batch
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.quality import warn_of_leak
from seqyard.data.reading import ReadLog, reading
from seqyard.data.shapes import Shapes
from seqyard.data.splits import Sources, find_sources
from seqyard.errors import InputError
from seqyard.kinds.preprocessor import Preprocessor
from seqyard.plugin.adapters import Seeder, preserved_random_state
from seqyard.spelling import split_option
from seqyard.text.tokenizer import Tokenizer

# Each has its own random stream, numbered by its place here.
SPLITS = ("train", "valid", "test")
T = TypeVar("T")


class Defaults(NamedTuple):
    """What suits some data, where the settings do not say."""

    steps: int = 2000
    learning_rate: float | None = None  # None leaves the kind's.
    model: Mapping[str, Any] = {}  # Settings, for a built-in model
    suggests_pretrained: bool = False  # Whether there is so little data that a pretrained model would help
    can_choose: bool = True  # Whether there is enough validation data to tell checkpoints apart


def tuning_rate(model: Mapping[str, Any], weights: float, adapters: float) -> float:
    """A pretrained model's learning rate, from those that suit a width of 1. Adapters need a higher one."""
    width = model["units"]
    return float(f"{adapters / width:.2g}") if model.get("lora_rank") else round(float(weights / width), 6)


class Dataset(ABC):
    """A task's splits and batches. Nothing is read until a split is asked for.

    A kind's subclass writes the three abstract methods, and gets a plugin's data from `read`. If the kind
    names no `Preprocessor`, it writes `describe` too. `protocols.py` has what only some datasets do.

    Attributes:
        fingerprints: after `prepare`, those of `train` and `valid`, and maybe of `train files` and so on.
            A run is not resumed if they have changed. `evaluation_batches` adds that of its split.
        notes: what `prepare` found and chose, for the user.
        leaks: the splits in which `prepare` found training examples.
        reads_test: whether `prepare` looks the test split over, for faults and for leaks.
        log: the columns that were chosen in the training split, and what the readers have noted.
    """

    def __init__(
        self, preprocessor: Preprocessor, training: TrainingSettings, sources: dict[str, list[str]]
    ) -> None:
        self.task = preprocessor.task
        self.training = training
        self._preprocessor = preprocessor
        self.notes: list[str] = []
        self.fingerprints: dict[str, Fingerprint] = {}
        self.leaks: set[str] = set()
        self.log = ReadLog()
        self.reads_test = True
        self._given = sources

    @property
    def preprocessor(self) -> Any:
        """What `prepare` fits. A kind that has no class for that answers with its dataset."""
        return self._preprocessor if self.task.kind.preprocessor else self

    @property
    def params(self) -> Any:
        return self._preprocessor.params

    @property
    def tokenizers(self) -> dict[str, Tokenizer]:
        return self._preprocessor.tokenizers

    @property
    def fitted(self) -> dict[str, Any]:
        return self._preprocessor.fitted

    @fitted.setter
    def fitted(self, fitted: dict[str, Any]) -> None:
        self._preprocessor.fitted = fitted

    @abstractmethod
    def prepare(self) -> tuple[Shapes, Sequence[Batch]]:
        """Reads enough to size a new model. Returns the sizes and the validation batches."""

    @abstractmethod
    def training_batches(self, seed: int, start: int = 0) -> Iterator[Batch]:
        """The batches after the first `start`, without end. Each follows from the seed and its position."""

    @abstractmethod
    def evaluation_batches(self, split: str) -> Sequence[Batch]:
        """The fixed batches of a split. They depend on neither the run's seed nor its batch size."""

    def epoch_steps(self) -> int | None:
        """After `prepare`, the steps of one pass over the training data, if it has an end."""
        return None

    def defaults(self, model: Mapping[str, Any]) -> Defaults:
        """After `prepare`, the settings that suit this data, for that `model` section."""
        return Defaults()

    def comparable(self, split: str, batches: Sequence[Batch]) -> Iterable[Sequence[Hashable]]:
        """A split's inputs as sequences of steps, to find those that two splits share."""
        rows = (row for batch in batches for row in zip(batch.inputs, batch.seq_length, strict=True))
        return (tuple(hash(step.tobytes()) for step in inputs[:length]) for inputs, length in rows)

    def unseen(self, batches: Sequence[Batch]) -> Sequence[Batch]:
        """Evaluation batches without the inputs that training has too. If there are none, `batches`."""
        inputs = list(self.comparable("valid", batches))
        if not (seen := set(inputs).intersection(self._training_inputs())):
            return batches
        is_new = np.array([one not in seen for one in inputs])
        parts = np.split(is_new, np.cumsum([len(batch) for batch in batches])[:-1])
        return [
            batch.rows(np.flatnonzero(new)) for batch, new in zip(batches, parts, strict=True) if new.any()
        ]

    def _training_inputs(self) -> Iterable[Sequence[Hashable]]:
        """All of them, as `comparable` gives them. It also notes the training split's fingerprint."""
        return self.comparable("train", self.evaluation_batches("train"))

    def report(self) -> list[str]:
        """After `prepare`, all that the user should know of the data: its files, and then its content."""
        files = self._sources.notes() if isinstance(self._sources, Sources) else []
        here = re.compile(rf"(?<!\S){re.escape(f'{Path.cwd()}{sep}')}")  # Left off the paths, for brevity
        refit = ["Refit: training includes the held-out data"] * self.training.refit
        return [*files, *(here.sub("", note) for note in self.log.notes), *self.notes, *refit]

    def error_in_batch(self, error: InputError, split: str, number: int) -> InputError:
        """`error`, with the task and the batch that caused it."""
        return InputError(
            f"the task '{self.task.name}' ({self.task.origin}), {split} batch {number}: {error}"
        )

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        if not self._given and self.task.default_data:
            return find_sources([fspath(self.task.default_data(self.params))], files=self.task.files)
        return self._given

    @cached_property
    def _sources(self) -> dict[str, list[str]]:
        found = self._files
        if self.training.refit and "train" in found:  # Its validation batches only size the model.
            train, valid = found["train"], found.get("valid", [])
            return Sources({**found, "train": [*train, *valid], "valid": valid or train}.items())
        return found

    def _warn_of_leak(self, split: str, sentence: str) -> None:
        if not (self.training.refit and split == "valid"):
            self.leaks.add(split)
            warn_of_leak(sentence)

    def paths(self, split: str) -> list[str]:
        if self._sources and split not in self._sources:
            raise InputError(
                f"there is no file for the {split} split, only for {' and '.join(self._sources)}. "
                f"Give one with {split_option(split)}."
            )
        return list(self._sources.get(split, []))

    def files_of(self, split: str) -> list[str]:
        """The paths that a split comes from, also where it is held out of the training files."""
        return self.paths("train" if split == "valid" and self._holds_out() else split)

    def _read_test(self, read: Callable[[str], T]) -> T | None:
        """The test split, if it has files. It is only looked over, so a fault in it stops nothing."""
        try:
            return read("test") if self.reads_test and "test" in self._sources else None
        except InputError as error:
            warnings.warn(f"the test split cannot be read: {error}", stacklevel=1)
            return None

    def _holds_out(self) -> bool:
        """Whether the validation split has to come out of its training files."""
        return "train" in self._sources and "valid" not in self._sources

    @contextmanager
    def read(self, split: str) -> Iterator[Any]:
        """What the input function gives for a split. Within this scope, the global generators are seeded."""
        with preserved_random_state(), reading(self.log):
            Seeder(SPLITS.index(split)).seed(0)
            yield self.task.read(self.paths(split), self.params, split == "train")
