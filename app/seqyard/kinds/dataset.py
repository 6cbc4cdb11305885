"""What training, evaluation and `predict` need of a task, whatever its kind."""

import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import count, islice
from os import fspath, sep
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from seqyard.config.schema import TrainingSettings
from seqyard.data.batch import Array, Batch
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.pair_files import joined
from seqyard.data.quality import warn_of_leak
from seqyard.data.reading import ReadLog, reading
from seqyard.data.shapes import Shapes
from seqyard.data.splits import Sources, find_sources
from seqyard.errors import InputError
from seqyard.plugin.adapters import Seeder, preserved_random_state
from seqyard.plugin.params import Params
from seqyard.plugin.task import Task
from seqyard.text.tokenizer import Tokenizer

# Each has its own random stream, numbered by its place here.
SPLITS = ("train", "valid", "test")
T = TypeVar("T")


class Dataset(ABC):
    """A task with its parameters and files. Nothing is read until a split is asked for.

    A kind's subclass writes the four abstract methods, and gets a plugin's data from `read`.

    Attributes:
        params: after `prepare`, with whatever was chosen from the data filled in.
        tokenizers: for a text task, a run's own, or else those that `prepare` builds.
        fitted: whatever else `prepare` takes from the training data and a trained run needs, such as its
            labels, in JSON's types. It is stored with the run. What the weights depend on is already there
            when a run is resumed or fine-tuned, and must then be kept.
        fingerprints: after `prepare`, those of `train` and `valid`, and maybe of `train files` and so on.
            A run is not resumed if they have changed. `evaluation_batches` adds that of its split.
        notes: what `prepare` found and chose, for the user.
        leaks: the splits in which `prepare` found training examples.
        reads_test: whether `prepare` looks the test split over, for faults and for leaks.
        log: the columns that were chosen in the training split, and what the readers have noted.
    """

    def __init__(
        self,
        task: Task,
        params: Params,
        training: TrainingSettings,
        sources: dict[str, list[str]],
        tokenizers: Mapping[str, Tokenizer],
    ) -> None:
        self.task = task
        self.params = params
        self.training = training
        self.tokenizers = dict(tokenizers)
        self.fitted: dict[str, Any] = {}
        self.notes: list[str] = []
        self.fingerprints: dict[str, Fingerprint] = {}
        self.leaks: set[str] = set()
        self.log = ReadLog()
        self.reads_test = True
        self._given = sources

    @abstractmethod
    def prepare(self) -> tuple[Shapes, Sequence[Batch]]:
        """Reads enough to size a new model. Returns the sizes and the validation batches."""

    @abstractmethod
    def training_batches(self, seed: int, start: int = 0) -> Iterator[Batch]:
        """The batches after the first `start`, without end. Each follows from the seed and its position."""

    @abstractmethod
    def evaluation_batches(self, split: str) -> Sequence[Batch]:
        """The fixed batches of a split. They depend on neither the run's seed nor its batch size."""

    @abstractmethod
    def describe(self, row: Any) -> tuple[str, str]:
        """A batch of one for a person to read: its input and its expected answer."""

    def adopt(self, tokenizer: Path, prefix: str = "") -> None:
        """In a `FineTuning`'s dataset, takes a pretrained model's `tokenizer.json`, and fits none."""
        raise NotImplementedError

    def encode_once(self, encode: Callable[[Batch], Array], validation: Sequence[Any]) -> Sequence[Batch]:
        """May add the feature `encoded` to every batch from now on. Returns the validation batches."""
        return validation

    def is_small(self) -> bool:
        """After `prepare`, whether there is so little data that a pretrained model is worth suggesting."""
        return False

    def resumed_batches(self, seed: int, start: int, replayed: Callable[[Batch], None]) -> Iterator[Batch]:
        """`training_batches`. A dataset that cannot seek gives `replayed` each batch that it passes."""
        return self.training_batches(seed, start)

    def epoch_steps(self) -> int | None:
        """After `prepare`, the steps of one pass over the training data, if it has an end."""
        return None

    def usual_steps(self) -> int:
        """After `prepare`, how long to train if the settings do not say."""
        return 2000

    def usual_rate(self, model: Mapping[str, Any]) -> float | None:
        """After `prepare`, a learning rate for that `model` section, if no settings give one."""
        return None

    def model_defaults(self, name: str) -> Mapping[str, Any]:
        """After `prepare`, the settings of the built-in model `name` that suit this data."""
        return {}

    def input_columns(self) -> Sequence[str]:
        """The roles of the columns that `predict` reads in a table."""
        return ("source",)

    def line_of_cells(self, cells: Mapping[str, Sequence[str | None]], joiner: str) -> str:
        """The line for `predict` that a row's cells make, which are given by role."""
        return joined(cells["source"], joiner)

    def harder_batches(self, examples: int) -> Sequence[Batch]:
        """Validation batches past the trained difficulties, where the task can make them."""
        return []

    def preview_arrays(self, split: str, batch: Batch) -> Mapping[str, Any]:
        """What `seqyard preview` lists of a split's first batch."""
        return batch.arrays()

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

    def units_of(self, batches: Sequence[Any]) -> Iterable[Sequence[Hashable]]:
        """For each row of some evaluation batches, what it is drawn with in a bootstrap.

        Rows that depend on each other share a unit. Two runs on one split must name their units alike.
        """
        numbers = count()
        return (list(islice(numbers, len(batch))) for batch in batches)

    def basis(self, metric: str) -> Mapping[str, Any]:
        """What a metric's value depends on beside the model and the examples, each under a plural noun."""
        return {}

    def checks(self, shapes: Shapes, validation: Sequence[Any]) -> Mapping[str, Callable[[], str]]:
        """More for `seqyard check` to try. Each returns what it found, or raises `InputError`."""
        return {}

    def class_counts(self) -> Array | None:
        """How often each class occurs in training, where that is known beforehand."""
        return None

    def report(self) -> list[str]:
        """After `prepare`, all that the user should know of the data: its files, and then its content."""
        files = self._sources.notes() if isinstance(self._sources, Sources) else []
        here = re.compile(rf"(?<!\S){re.escape(f'{Path.cwd()}{sep}')}")  # Left off the paths, for brevity
        refit = [
            "Refit: training includes the validation data, and nothing is validated"
        ] * self.training.refit
        return [*files, *(here.sub("", note) for note in self.log.notes), *self.notes, *refit]

    def blame(self, error: InputError, split: str, number: int) -> InputError:
        """`error`, with the task and the batch that caused it."""
        return InputError(
            f"the task '{self.task.name}' ({self.task.origin}), {split} batch {number}: {error}"
        )

    @cached_property
    def _sources(self) -> dict[str, list[str]]:
        found = self._given
        if not found and self.task.default_data:
            found = find_sources([fspath(self.task.default_data(self.params))], files=self.task.files)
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
                f"Give one with --data {split}=FILE."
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
            yield self.task.input_fn(self.paths(split), self.params, split == "train")

    def _chose(self, **params: Any) -> None:
        self.params = self.params.model_copy(update=params)
