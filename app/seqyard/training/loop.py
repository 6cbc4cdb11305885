"""The training loop."""

import errno
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import islice

import numpy as np

from seqyard.config.schema import Settings
from seqyard.errors import CheckFailed, InputError, Interrupted
from seqyard.models.base import SequenceModel
from seqyard.ops.checks import first_failed, statement
from seqyard.reporting.reporter import Reporter
from seqyard.runs.checkpoints import Checkpoints
from seqyard.runs.folder import RunFolder
from seqyard.runs.predictor import WorkedExample
from seqyard.tasks.batch import Batch
from seqyard.tasks.contract import ContractError
from seqyard.tasks.data import TaskData
from seqyard.training.evaluation import Evaluator
from seqyard.training.failures import BatchFailure
from seqyard.training.metrics import Metrics
from seqyard.training.optimizers import learning_rate
from seqyard.training.prefetch import prefetched
from seqyard.training.progress import Progress, Stretch
from seqyard.training.signals import held_signals
from seqyard.training.step_tf import StepResult, TrainStep

_WORKED_EXAMPLES = 4
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Trainer:
    """Trains a model into a run folder, from that folder's newest checkpoint if it has one.

    Attributes:
        step: the last step that was taken.
    """

    def __init__(
        self,
        settings: Settings,
        model: SequenceModel,
        data: TaskData,
        validation: Sequence[Batch],
        folder: RunFolder,
        reporters: Sequence[Reporter],
    ) -> None:
        assert settings.training.steps and settings.training.eval_every, "they have been through `planned`"
        self._steps, self._eval_every = settings.training.steps, settings.training.eval_every
        self._settings = settings
        self._model = model
        self._data = data
        self._validation = validation
        self._folder = folder
        self._reporters = reporters
        self._checkpoints = Checkpoints(folder.checkpoints)
        self._update = TrainStep(model, settings)
        self._evaluate = Evaluator(model, data, settings)
        self._progress = Progress()
        self.step = 0

    @property
    def best(self) -> Metrics:
        """The validation metrics of the best checkpoint so far, with its step as `best_step`."""
        return self._progress.best

    @property
    def examples(self) -> list[WorkedExample]:
        """That checkpoint's answers to a few validation examples."""
        return self._progress.examples

    def run(self) -> None:
        try:
            with ExitStack() as stack:
                self._resume()
                for reporter in self._reporters:
                    stack.enter_context(reporter).began(self.step)
                if not self._is_done():
                    self._run_steps(self._remaining_batches())
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            raise InputError(
                f"there is no room to write to {self._folder.path}: {os.strerror(error.errno)}. "
                f"{self._what_is_safe()} Make room, then add --resume."
            ) from None

    def _run_steps(self, source: Iterator[Batch]) -> None:
        training, progress, epoch_steps = self._settings.training, self._progress, self._data.epoch_steps()
        with held_signals() as signals, closing(prefetched(source, self._steps - self.step)) as batches:
            while not self._is_done():
                self.step = step = self.step + 1
                try:
                    started = time.perf_counter()
                    batch = next(batches)
                    rate = learning_rate(self._settings.optimizer, step, self._steps, epoch_steps)
                    progress.stretch.add(batch, self._train(batch, rate), time.perf_counter() - started)
                    for reporter in self._reporters:
                        reporter.stepped(step, progress.stretch.loss / progress.stretch.weight)

                    last = step == self._steps
                    if last or step % training.log_every == 0:
                        self._log({**progress.stretch.means(), "learning_rate": rate})
                        progress.stretch = Stretch()
                    is_best = (last or step % self._eval_every == 0) and self._validate()
                    stopping = bool(signals) and not self._is_done()
                    if is_best or stopping or self._is_done() or step % training.checkpoint_every == 0:
                        self._save(is_best)
                except CheckFailed as failure:
                    raise self._explained(failure) from None
                if stopping:
                    raise Interrupted(
                        f"stopped at step {step} and saved in {self._folder.path}. Add --resume to continue.",
                        signals[0],
                    )

    def _is_done(self) -> bool:
        return self.step >= self._steps or 0 < self._settings.training.patience <= self._progress.since_best

    def _resume(self) -> None:
        """Also brings the folder to the present format, and to the steps that are now asked for."""
        self.step, state = self._checkpoints.restore(self._model) if self._checkpoints.exist() else (0, {})
        log = self._folder.rewind_log(self.step)
        self._folder.describe(self._settings, self._model.shapes, self._data.fingerprints)
        if not self.step:
            return
        saved = state.pop("progress", None)
        training = self._settings.training
        self._progress = Progress.from_log(log, training) if saved is None else Progress.from_json(str(saved))
        self._update.restore(state)
        if self.best.get("best_step") != self._checkpoints.steps().get("best"):  # Those weights were lost.
            self._progress.best = {}
            self._save(self._progress.judge(self.step, *self._scores(), training))

    def _remaining_batches(self) -> Iterator[Batch]:
        """The earlier ones are made again and dropped, since a plugin may keep state between batches."""
        batches = self._data.training_batches(self._settings.training.seed)
        self._update.rehearse(islice(batches, self.step))
        return batches

    def _train(self, batch: Batch, rate: float) -> StepResult:
        try:
            self._model.require(batch)
        except ContractError as error:
            raise self._data.blame(error, "train", self.step) from None
        result = self._update(batch, rate)
        if check := first_failed(result.checks):
            raise BatchFailure(check, batch, result.losses, self._model, f"step {self.step}")
        return result

    def _log(self, values: dict[str, float]) -> None:
        self._folder.log({"step": self.step, "split": "train", **values})
        for reporter in self._reporters:
            reporter.logged(self.step, values)

    def _scores(self) -> tuple[Metrics, list[WorkedExample]]:
        with self._update.average.in_place():
            metrics = self._evaluate(self._validation, "valid").metrics()
            return metrics, self._evaluate.predictor.worked_examples(self._validation, _WORKED_EXAMPLES)

    def _validate(self) -> bool:
        """Returns whether the model is the best so far."""
        metrics, examples = self._scores()
        self._folder.log({"step": self.step, "split": "valid", **metrics})
        for reporter in self._reporters:
            reporter.validated(self.step, metrics, examples)
        return self._progress.judge(self.step, metrics, examples, self._settings.training)

    def _save(self, is_best: bool) -> None:
        # A finite gradient can still overflow a weight, which only the next step would show.
        for weight in (*self._model.weights, *self._update.average.means):
            if not np.isfinite(weight.numpy()).all():
                raise CheckFailed(
                    f"{statement('weights_finite', f' at step {self.step}')}\n"
                    f"  Found: {weight.path} is not.\n  Try: a lower optimizer.learning_rate.",
                    "weights_finite",
                )
        state = {**self._update.state(), "progress": self._progress.to_json()}
        with self._update.average.in_place():
            self._checkpoints.save(self.step, self._model, state, is_best)

    def _explained(self, failure: CheckFailed) -> CheckFailed:
        lines = [str(failure)]
        if isinstance(failure, BatchFailure):
            path = self._folder.failures / f"step-{self.step}.npz"
            failure.save_batch(path)
            lines.append(f"  The batch is saved in {path}.")
        return CheckFailed("\n".join([*lines, f"  {self._what_is_safe()}"]), failure.check)

    def _what_is_safe(self) -> str:
        latest = self._checkpoints.steps().get("latest")
        return f"The checkpoint of step {latest} is untouched." if latest else "No checkpoint was saved."
