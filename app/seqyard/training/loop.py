"""The training loop."""

import errno
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from itertools import islice

from seqyard.config.schema import Settings
from seqyard.errors import CheckFailed, InputError, Interrupted
from seqyard.models.base import SequenceModel
from seqyard.ops.checks import first_failed
from seqyard.reporting.reporter import Reporter
from seqyard.runs.folder import RunFolder
from seqyard.runs.predictor import WorkedExample
from seqyard.tasks.batch import Batch
from seqyard.tasks.contract import ContractError
from seqyard.tasks.data import TaskData
from seqyard.training.devices import Devices
from seqyard.training.failures import BatchFailure
from seqyard.training.keeper import Keeper
from seqyard.training.metrics import Metrics
from seqyard.training.optimizers import learning_rate
from seqyard.training.prefetch import prefetched
from seqyard.training.progress import Progress, Stretch
from seqyard.training.signals import held_signals
from seqyard.training.step import StepResult, TrainStep

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Trainer:
    """Trains a model into a run folder, from that folder's newest checkpoint if it has one.

    In a team every member runs this loop, and only the chief has a folder.

    Attributes:
        step: the last step that was taken.
    """

    def __init__(
        self,
        settings: Settings,
        model: SequenceModel,
        data: TaskData,
        validation: Sequence[Batch],
        folder: RunFolder | None,
        reporters: Sequence[Reporter],
        devices: Devices | None = None,
    ) -> None:
        assert settings.training.steps and settings.training.eval_every, "they have been through `planned`"
        self._steps, self._eval_every = settings.training.steps, settings.training.eval_every
        self._settings = settings
        self._model = model
        self._data = data
        self._reporters = reporters
        self._team = (devices or Devices()).team
        self._update = TrainStep(model, settings, devices)
        self._keeper = folder and Keeper(settings, model, data, validation, folder, reporters, self._update)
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
                    reporter.chose(self.step, self.best)
                if not self._is_done():
                    self._run_steps(self._remaining_batches())
        except CheckFailed as failure:
            raise (self._keeper.explained(self.step, failure) if self._keeper else failure) from None
        except OSError as error:
            if error.errno not in _NO_ROOM or not self._keeper:
                raise
            raise InputError(
                f"there is no room to write to {self._keeper.path}: {os.strerror(error.errno)}. "
                f"{self._keeper.what_is_safe()} Make room, then add --resume."
            ) from None

    def _run_steps(self, source: Iterator[Batch]) -> None:
        epoch_steps = self._data.epoch_steps()
        with held_signals() as signals, closing(prefetched(source, self._steps - self.step)) as batches:
            while not self._is_done():
                self.step = step = self.step + 1
                started, stretch = time.perf_counter(), self._progress.stretch
                batch = next(batches)
                rate = learning_rate(self._settings.optimizer, step, self._steps, epoch_steps)
                stretch.add(batch, self._train(batch, rate), time.perf_counter() - started)
                for reporter in self._reporters:
                    reporter.stepped(step, stretch.loss / stretch.weight)
                if signal := self._record(rate, signals):
                    where = f"in {self._keeper.path}" if self._keeper else "by the chief"
                    raise Interrupted(
                        f"stopped at step {step} and saved {where}. Add --resume to continue.", signal
                    )

    def _record(self, rate: float, signals: list[int]) -> int:
        """Logs, validates and saves, as far as each is due. Returns the signal to stop for, or 0."""
        step, training, keeper, progress = self.step, self._settings.training, self._keeper, self._progress
        if step == self._steps or step % training.log_every == 0:
            if keeper:
                keeper.log(step, {**progress.stretch.means(), "learning_rate": rate})
            progress.stretch = Stretch()
        validates = self._validates()
        is_best = bool(keeper and validates and keeper.validate(step, progress))
        signal: int = max(self._team.gather(signals[0] if signals else 0))
        if keeper and (is_best or signal or self._is_done() or step % training.checkpoint_every == 0):
            keeper.save(step, progress, is_best)
        if validates or signal:
            self._follow_chief()
        return 0 if self._is_done() else signal

    def _validates(self) -> bool:
        return self.step == self._steps or self.step % self._eval_every == 0

    def _is_done(self) -> bool:
        return self.step >= self._steps or 0 < self._settings.training.patience <= self._progress.since_best

    def _resume(self) -> None:
        state = self._team.gather_arrays(self._keeper.reopen() if self._keeper else {})[0]
        self._team.share_weights(self._model)
        self.step, self._progress = int(state["step"]), Progress.from_json(str(state["progress"]))
        if self.step:
            self._update.restore(state)
            if self._keeper:
                self._keeper.replace_lost_best(self.step, self._progress)
            self._follow_chief()

    def _follow_chief(self) -> None:
        chiefs = self._team.gather(self._progress.to_json())[0]
        if not self._team.is_chief:
            self._progress = Progress.from_json(chiefs)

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
        result = self._update(batch, rate, sampled=self._validates())
        if check := first_failed(result.checks):
            raise BatchFailure(check, batch, result.losses, self._model, f"step {self.step}")
        return result
