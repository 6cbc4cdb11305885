"""What training, evaluation and `predict` need of a task, whatever its kind."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from os import fspath

from seqyard.errors import InputError
from seqyard.tasks.batch import Array, Batch
from seqyard.tasks.params import Params
from seqyard.tasks.registry import Task
from seqyard.tasks.shapes import Shapes
from seqyard.tasks.sources import find_sources
from seqyard.text.vocabulary import Vocabulary


class TaskData(ABC):
    """A task with its parameters and files. Nothing is read until a split is asked for.

    Attributes:
        vocabulary: for a text task, the run's own, or else the one that `prepare` builds.
    """

    def __init__(
        self, task: Task, params: Params, sources: dict[str, list[str]], vocabulary: Vocabulary | None = None
    ) -> None:
        self.task = task
        self.params = params
        self.vocabulary = vocabulary
        self._given = sources

    @abstractmethod
    def prepare(self, seed: int, eval_examples: int) -> tuple[Shapes, list[Batch]]:
        """Reads enough to size a new model. Returns the sizes and the validation batches."""

    @abstractmethod
    def training_batches(self, seed: int) -> Iterator[Batch]:
        """The batches of steps 1, 2, ... without end: the same for the same seed."""

    @abstractmethod
    def evaluation_batches(self, split: str, examples: int) -> list[Batch]:
        """The fixed batches of a split. They depend on neither the run's seed nor its batch size."""

    @abstractmethod
    def parse(self, line: str, shapes: Shapes) -> Batch:
        """A line for `predict` as a batch of one. Raises ValueError for a malformed line."""

    @abstractmethod
    def format(self, answer: Array, line: str) -> str:
        """The text of the class ids in `answer`, as `Batch.answer` gives them."""

    @abstractmethod
    def showcase(self, batches: Sequence[Batch], count: int) -> list[tuple[str, Batch]]:
        """Up to `count` examples to show a person, each as a line and a labelled batch of one."""

    def worked_answer(self, answer: Array, line: str) -> str:
        """`format`, for a line that came from `showcase`."""
        return self.format(answer, line)

    def blame(self, error: InputError, split: str, number: int) -> InputError:
        """`error`, with the task and the batch that caused it."""
        return InputError(
            f"the task '{self.task.name}' ({self.task.origin}), {split} batch {number}: {error}"
        )

    def class_counts(self) -> Array | None:
        """How often each class occurs in training, where that is known beforehand."""
        return None

    def banned_answers(self) -> tuple[int, ...]:
        """The classes that `predict` never writes."""
        return ()

    @cached_property
    def _sources(self) -> dict[str, list[str]]:
        if self._given or self.task.default_data is None:
            return self._given
        return find_sources([fspath(self.task.default_data(self.params))])

    def paths(self, split: str) -> list[str]:
        if self._sources and split not in self._sources:
            raise InputError(
                f"there is no file for the {split} split, only for {' and '.join(self._sources)}. "
                f"Give one with --data {split}=FILE."
            )
        return list(self._sources.get(split, []))
