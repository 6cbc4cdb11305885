"""The chief's work between steps: logging, validating and saving checkpoints."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from seqyard.config.schema import Settings
from seqyard.data.batch import Batch
from seqyard.errors import CheckFailed
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.metrics import Values
from seqyard.kinds.predictor import WorkedExample
from seqyard.models.base import SequenceModel
from seqyard.objectives.checks import statement
from seqyard.reporting.reporter import Reporter
from seqyard.runs.checkpoints import Checkpoints
from seqyard.runs.folder import RunFolder
from seqyard.runs.probe import Prober
from seqyard.training.callbacks import Callbacks
from seqyard.training.evaluation import Evaluator
from seqyard.training.failures import BatchFailure
from seqyard.training.inspection import Inspector
from seqyard.training.progress import Progress
from seqyard.training.step import TrainStep

Scope = Callable[[], AbstractContextManager[None]]
_ROUNDING = 1e-6


class Monitor:
    def __init__(
        self,
        settings: Settings,
        model: SequenceModel,
        data: Dataset,
        validation: Sequence[Batch],
        prober: Prober,
        folder: RunFolder,
        reporters: Sequence[Reporter],
        train_step: TrainStep,
        callbacks: Callbacks,
    ) -> None:
        self.path = folder.path
        self._settings = settings
        self._model = model
        self._validation = validation
        self._folder = folder
        self._reporters = reporters
        self._train_step = train_step
        self._callbacks = callbacks
        self._checkpoints = Checkpoints(folder.checkpoints)
        self._prober = prober
        self._evaluate = Evaluator(model, data, settings)
        shows_all = settings.board.show == "all" and validation
        self._inspector = Inspector(self._evaluate.predictor, data, validation) if shows_all else None

    def reopen(self) -> dict[str, Any]:
        """Loads the newest checkpoint's weights, and returns its state with its `step` and `progress`."""
        step, state = self._checkpoints.restore(self._model) if self._checkpoints.exist() else (0, {})
        is_due = "progress" in state and Progress.from_json(str(state["progress"])).validation_due
        log = self._folder.rewind_log(step if state else -1, is_due)
        return {"progress": Progress.from_log(log, self._settings.training).to_json(), **state, "step": step}

    def replace_lost_best(self, step: int, progress: Progress) -> None:
        """If the best weights are gone, the present ones take their place, with their own metrics."""
        lost = progress.best.get("best_step")
        if lost == self._checkpoints.best(verify=True):
            return
        _give_up_best(lost, step, progress)
        with self._train_step.average.in_place():
            progress.note(step, *self._scores(), self._settings.training)
        self.save(step, progress, is_best=True)
        for reporter in self._reporters:
            reporter.best_chosen(step, progress.best)

    def log(self, step: int, values: dict[str, float]) -> None:
        self._folder.log({"step": step, "split": "train", **values})
        for reporter in self._reporters:
            reporter.logged(step, values)

    def validate(self, step: int, progress: Progress, interruptible: Scope = nullcontext) -> bool:
        """Returns whether the model is the best so far. Within `interruptible`, nothing is changed yet."""
        with self._train_step.average.in_place():
            self._callbacks.before_validation()
            with interruptible():
                values, examples = self._scores()
                gradients, is_due = self._train_step.gradients, self._pictures_due(step)
                inspection = self._inspector and self._inspector(values, examples, gradients, is_due)
            if self._callbacks.after_validation(step, values):
                values, examples = self._scores()  # The figures belong to the weights that are saved.
        self._folder.log({"step": step, "split": "valid", **values})
        if (lost := progress.best.get("best_step")) != self._checkpoints.best():
            _give_up_best(lost, step, progress)
        is_best = progress.note(step, values, examples, self._settings.training)
        progress.validation_due = False
        for reporter in self._reporters:
            reporter.validated(step, values, examples)
            reporter.best_chosen(step, progress.best)
            if inspection:
                reporter.inspected(step, inspection)
        return is_best

    def end_callbacks(self, step: int, progress: Progress) -> None:
        """Weights that they leave in the model, as `restore_best_weights` does, become the run's best."""
        with self._train_step.average.in_place():
            last = self._model.get_weights()
            if self._callbacks.end():
                values, progress.examples = self._scores()
                best = self._step_with(values, step)
                progress.best = {"best_step": best, **values}
                if best < step:
                    self._checkpoints.choose_best(best, self._model, self._prober.record())
                    self._model.set_weights(last)
                for reporter in self._reporters:
                    reporter.best_chosen(step, progress.best)
        if step != self._settings.training.steps:
            self._folder.log({"step": step, "split": "stop", "by": self._callbacks.stopped_by or "patience"})

    def _step_with(self, values: Values, step: int) -> int:
        """The step whose validation gave `values`, on whichever machine. If none did, `step` gets them."""
        records = [record for record in self._folder.records() if record["split"] == "valid" and values]
        gap, nearest = min(((abs(r["loss"] - values["loss"]), r["step"]) for r in records), default=(0, None))
        if nearest is not None and gap <= _ROUNDING * values["loss"]:
            return int(nearest)
        self._folder.rewind_log(step, validation_due=True)
        self._folder.log({"step": step, "split": "valid", **values})
        return step

    def save(self, step: int, progress: Progress, is_best: bool) -> None:
        # A finite gradient can still overflow a weight, which only the next step would show.
        for weight in (*self._model.weights, *self._train_step.average.means):
            if not np.isfinite(weight.numpy()).all():
                raise CheckFailed(
                    f"{statement('weights_finite', f' at step {step}')}\n"
                    f"  Found: {weight.path} is not.\n  Try: a lower optimizer.learning_rate.",
                    "weights_finite",
                )
        state = {**self._train_step.state(), **self._callbacks.state(), "progress": progress.to_json()}
        with self._train_step.average.in_place():
            self._checkpoints.save(step, self._model, state, is_best, self._prober.record())

    def explained(self, step: int, failure: CheckFailed) -> CheckFailed:
        lines = [str(failure)]
        if isinstance(failure, BatchFailure):
            path = self._folder.failures / f"step-{step}.npz"
            failure.save_batch(path)
            lines.append(f"  The batch is saved in {path}.")
        return CheckFailed("\n".join([*lines, f"  {self.last_checkpoint()}"]), failure.check)

    def last_checkpoint(self) -> str:
        """A sentence for the end of an error."""
        latest = self._checkpoints.steps().get("latest")
        return (
            "No checkpoint was saved." if latest is None else f"The checkpoint of step {latest} is untouched."
        )

    def _pictures_due(self, step: int) -> bool:
        """Whether this is the last evaluation, or the first since a multiple of `board.pictures_every`."""
        training = self._settings.training
        is_last = step == training.steps or bool(self._callbacks.stopped_by)
        return is_last or step % self._settings.board.pictures_every < (training.eval_every or 1)

    def _scores(self) -> tuple[Values, list[WorkedExample]]:
        if not self._validation:
            return {}, []
        return self._evaluate.validate(self._validation)


def _give_up_best(lost: int | None, step: int, progress: Progress) -> None:
    warnings.warn(f"the best weights, of step {lost}, are lost. Step {step} takes their place.", stacklevel=1)
    progress.best = {}
