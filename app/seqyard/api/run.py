"""`seqyard.load`, and what can be done with a trained run."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqyard.config.layers import Overrides, merge, override_layer
from seqyard.config.schema import Settings, validate
from seqyard.errors import InputError
from seqyard.runs.checkpoints import Checkpoints, Which
from seqyard.runs.folder import RunFolder
from seqyard.startup import load_engine
from seqyard.tasks.discovery import Paths, as_list, discover
from seqyard.tasks.kinds import open_task
from seqyard.tasks.registry import TASKS, Task
from seqyard.tasks.sources import entries_for, find_sources
from seqyard.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel
    from seqyard.runs.predictor import Predictor, WorkedExample


class Run:
    """A trained model with its task. `seqyard.train` and `seqyard.load` make one.

    Attributes:
        path: the run folder.
        settings: the resolved settings.
        model: the Keras model, holding the checkpoint of `step`.
        metrics: from `train` only, the best checkpoint's validation metrics.
        examples: from `train` only, a few `(line, answer, expected)` from the validation split.
    """

    def __init__(
        self,
        folder: RunFolder,
        task: Task,
        settings: Settings,
        model: "SequenceModel",
        vocabulary: Vocabulary | None,
        checkpoint: Which,
    ) -> None:
        self.path = folder.path
        self.settings = settings
        self.model = model
        self.step = Checkpoints(folder.checkpoints).load_weights(model, checkpoint)
        self.metrics: dict[str, Any] = {}
        self.examples: list[WorkedExample] = []
        self._task = task
        self._vocabulary = vocabulary

    def predict(self, lines: Iterable[str], batch_size: int = 64) -> list[str]:
        """The model's answer to each line."""
        return list(self.predict_lazily(lines, batch_size))

    def predict_lazily(self, lines: Iterable[str], batch_size: int = 64) -> Iterator[str]:
        """`predict`, reading no further ahead than one batch."""
        if isinstance(lines, str):
            raise InputError(f"predict takes a list of lines; for one line, write predict([{lines[:40]!r}]).")
        if batch_size < 1:
            raise InputError(f"the batch size should be positive; found {batch_size}.")
        return self._predictor.predict(lines, batch_size)

    def evaluate(
        self, split: str = "valid", *, data: Paths = (), overrides: Overrides = ()
    ) -> dict[str, Any]:
        """The metrics on `valid` or `test`.

        Args:
            data: files to use in place of the run's own.
            overrides: changes to `params` and `training`, such as longer examples or more of them.
        """
        from seqyard.training.evaluation import Evaluator

        if split not in ("valid", "test"):
            raise InputError(f"the split should be 'valid' or 'test'; found {split!r}.")
        changes = override_layer(overrides)
        settings = validate(Settings, merge(self.settings.model_dump(), changes))
        if fixed := set(changes) - {"params", "training"}:
            raise InputError(
                f"'{min(fixed)}' is fixed by the run; evaluate can change only params and training."
            )
        entries = as_list(data) or entries_for(split, settings.data) or settings.data
        task_data = open_task(self._task, settings, find_sources(entries, unnamed=split), self._vocabulary)
        batches = task_data.evaluation_batches(split, settings.training.eval_examples)
        return {"step": self.step, **Evaluator(self.model, task_data, settings.training.jit)(batches, split)}

    @cached_property
    def _predictor(self) -> "Predictor":
        from seqyard.runs.predictor import Predictor

        return Predictor(self.model, open_task(self._task, self.settings, {}, self._vocabulary))

    def __repr__(self) -> str:
        return f"<Run of {self.settings.task} at step {self.step} in {self.path}>"


def load(run: str | PathLike[str], *, plugins: Paths = (), checkpoint: Which = "best") -> Run:
    """Opens a run folder with its `best` or `latest` checkpoint.

    The folder holds no code: a task or model of your own must be found as it was for training.
    """
    folder = RunFolder(Path(run).expanduser())
    settings, shapes, vocabulary = folder.read()
    discover(plugins)
    task = TASKS.get(settings.task)
    load_engine()
    from seqyard.models.registry import build_model

    return Run(folder, task, settings, build_model(settings.model, shapes), vocabulary, checkpoint)
