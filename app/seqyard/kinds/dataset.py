"""What training, evaluation and `predict` need of a task, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from os import fspath
from typing import Any, ClassVar

from seqyard.config.schema import TrainingSettings
from seqyard.data.batch import Array, Batch
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.shapes import Shapes
from seqyard.data.splits import find_sources
from seqyard.errors import InputError
from seqyard.plugin.adapters import Seeder
from seqyard.plugin.params import Params
from seqyard.plugin.task import Task
from seqyard.text.tokenizer import Tokenizer

# Each has its own random stream, numbered by its place here.
SPLITS = ("train", "valid", "test")


class Dataset(ABC):
    """A task with its parameters and files. Nothing is read until a split is asked for.

    Attributes:
        defaults: the settings that suit this kind of task; its recipe goes over them.
        model: the name of the model for this kind of task.
        scores: the metrics that this kind of task reports.
        params: after `prepare`, with whatever was chosen from the data filled in.
        tokenizers: for a text task, a run's own, or else those that `prepare` builds.
        fingerprints: after `prepare`, those of `train` and `valid`, and maybe of `train files` and so on.
        notes: what `prepare` found and chose, for the user.
    """

    defaults: ClassVar[dict[str, Any]] = {}
    model: ClassVar[str]
    scores: ClassVar[tuple[str, ...]]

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
        self.notes: list[str] = []
        self.fingerprints: dict[str, Fingerprint] = {}
        self._given = sources

    @abstractmethod
    def prepare(self) -> tuple[Shapes, Sequence[Batch]]:
        """Reads enough to size a new model. Returns the sizes and the validation batches."""

    @abstractmethod
    def training_batches(self, seed: int) -> Iterator[Batch]:
        """The batches of steps 1, 2, ... without end: the same for the same seed."""

    @abstractmethod
    def evaluation_batches(self, split: str) -> Sequence[Batch]:
        """The fixed batches of a split. They depend on neither the run's seed nor its batch size."""

    def epoch_steps(self) -> int | None:
        """After `prepare`, the steps of one pass over the training data, if it has an end."""
        return None

    def usual_steps(self) -> int:
        """After `prepare`, how long to train if the settings do not say."""
        return 2000

    def best_metric(self) -> str:
        return self.scores[0]

    def class_counts(self) -> Array | None:
        """How often each class occurs in training, where that is known beforehand."""
        return None

    def blame(self, error: InputError, split: str, number: int) -> InputError:
        """`error`, with the task and the batch that caused it."""
        return InputError(
            f"the task '{self.task.name}' ({self.task.origin}), {split} batch {number}: {error}"
        )

    @cached_property
    def _sources(self) -> dict[str, list[str]]:
        if self._given or self.task.default_data is None:
            return self._given
        return find_sources([fspath(self.task.default_data(self.params))], files=self.task.files)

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

    def _holds_out(self) -> bool:
        """Whether a text task's validation split has to come out of its training files."""
        return "train" in self._sources and "valid" not in self._sources

    def _call_seeded(self, split: str) -> Any:
        Seeder(SPLITS.index(split)).seed(0)
        return self.task.input_fn(self.paths(split), self.params, split == "train")

    def _chose(self, **params: Any) -> None:
        self.params = self.params.model_copy(update=params)


class AlignedDataset(Dataset):
    """A task whose answers stand at the steps of its inputs."""

    @abstractmethod
    def parse(self, line: str, shapes: Shapes) -> Batch:
        """A line for `predict` as a batch of one. Raises ValueError for a malformed line."""

    @abstractmethod
    def format(self, answer: Array, line: str) -> str:
        """The text of the class ids in `answer`, as `Batch.answer` gives them."""

    @abstractmethod
    def samples(self, batches: Sequence[Batch], count: int) -> list[tuple[str, Batch]]:
        """Up to `count` examples to show a person, each as a line and a labelled batch of one."""

    def worked_answer(self, answer: Array, line: str) -> str:
        """`format`, for a line that came from `samples`."""
        return self.format(answer, line)

    def banned_answers(self) -> tuple[int, ...]:
        """The classes that `predict` never writes."""
        return ()
