"""The training loop."""

import os
import time
import warnings
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, TypeVar

from seqyard.backend import determinism, tensor_float
from seqyard.config.schema import Settings
from seqyard.data.batch import Batch
from seqyard.data.passes import map_ahead
from seqyard.errors import NO_ROOM, CheckFailed, ContractError, InputError, Interrupted
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.metrics import Values
from seqyard.kinds.predictor import WorkedExample
from seqyard.kinds.protocols import ReplaysBatches
from seqyard.models.base import SequenceModel
from seqyard.objectives.checks import first_failed
from seqyard.plugin.registry import Source
from seqyard.reporting.reporter import Reporter
from seqyard.runs.folder import RunFolder
from seqyard.runs.probe import Prober
from seqyard.signals import HeldSignals
from seqyard.spelling import option
from seqyard.training.callbacks import Callbacks
from seqyard.training.distributed.devices import Devices
from seqyard.training.failures import BatchFailure
from seqyard.training.monitor import Monitor
from seqyard.training.optimizers import learning_rate
from seqyard.training.progress import Interval, Progress
from seqyard.training.step import StepResult, TrainStep


class Trainer:
    """Trains a model into a run folder, from that folder's newest checkpoint if it has one.

    In a cluster every worker runs this loop, and only the chief has a folder. With no `validation`
    batches, the latest weights count as the best.

    Attributes:
        step: the last step that was taken.
    """

    def __init__(
        self,
        settings: Settings,
        model: SequenceModel,
        data: Dataset,
        validation: Sequence[Batch],
        prober: Prober,
        folder: RunFolder | None,
        reporters: Sequence[Reporter],
        devices: Devices,
        callbacks: Sequence[Any],
        optimizer_source: Source,
        starts_trained: bool,
    ) -> None:
        assert settings.training.steps and settings.training.eval_every, "they have been through `planned`"
        self._steps, self._eval_every = settings.training.steps, settings.training.eval_every
        self._settings = settings
        self._model = model
        self._data = data
        self._starts_trained = starts_trained
        self._reporters = reporters
        self._cluster = devices.cluster
        self._objective = data.task.kind.objective(data)
        self._train_step = TrainStep(
            model, self._objective, settings, devices, data.task.kind.any_length, optimizer_source
        )
        self._callbacks = Callbacks(
            callbacks,
            model,
            self._train_step,
            settings.training,
            self._cluster,
            folder.path if folder else Path(),
        )
        self._monitor = folder and Monitor(
            settings, model, data, validation, prober, folder, reporters, self._train_step, self._callbacks
        )
        self._progress = Progress()
        self._signals = HeldSignals()
        self._is_unsaved = False  # Whether there are whole steps that no checkpoint has
        self._saved: int | None = None  # The step that was saved last
        self.step = 0

    @property
    def best(self) -> Values:
        """The validation metrics of the best checkpoint so far, with its step as `best_step`."""
        return self._progress.best

    @property
    def examples(self) -> list[WorkedExample]:
        """That checkpoint's answers to a few validation examples."""
        return self._progress.examples

    @property
    def stopped_by(self) -> str | None:
        """The callback that has ended the run before its last step."""
        return self._callbacks.stopped_by

    def run(self) -> None:
        try:
            with ExitStack() as stack:
                stack.enter_context(determinism(self._settings.training.deterministic))
                self._resume()
                for reporter in self._reporters:
                    stack.enter_context(reporter).began(self.step)
                    reporter.best_chosen(self.step, self.best)
                if self._starts_trained and not (self.step or self.best):
                    self._score_the_start()
                self._check_best()
                if self._progress.validation_due or not self._is_done():
                    with self._callbacks.training(self.step):
                        self._run_steps()
                    self._check_best()
        except CheckFailed as failure:
            self._fail(failure)
        except OSError as error:
            if error.errno not in NO_ROOM or not self._monitor:
                raise
            raise InputError(
                f"there is no room to write to {self._monitor.path}: {os.strerror(error.errno)}. "
                f"{self._monitor.last_checkpoint()} Make room, then add {option('resume', True)}."
            ) from None

    def _fail(self, failure: CheckFailed) -> None:
        """Raises, unless `TerminateOnNaN` asks for the best checkpoint instead and there is one."""
        explained = self._monitor.explained(self.step, failure) if self._monitor else failure
        is_nan = failure.check in ("loss_finite", "gradient_finite")
        is_known_to_all = self._cluster.size == 1 or not self._progress.validation_due
        if not (self._callbacks.stops_on_nan and is_nan and is_known_to_all and self.best):
            raise explained from None
        warnings.warn(f"TerminateOnNaN has ended training: {explained}", stacklevel=1)
        self._callbacks.stop("TerminateOnNaN")
        self._callbacks.end()
        self._callbacks.raise_error()

    def _run_steps(self) -> None:
        epoch_steps, seed = self._data.epoch_steps(), self._settings.training.seed
        if isinstance(self._data, ReplaysBatches):
            source = self._data.resumed_batches(seed, self.step, self._train_step.trace)
        else:
            source = self._data.training_batches(seed, self.step)
        with closing(prefetched(source, self._steps - self.step)) as batches, self._signals, self._kept():
            if self._progress.validation_due:
                self._validate_and_save()
            while not self._is_done():
                started = time.perf_counter()
                # One worker of a cluster cannot stop by itself.
                with self._signals.interruptible() if self._cluster.size == 1 else nullcontext():
                    batch = self._checked(next(batches))
                self._callbacks.before_step(self.step + 1)
                self.step, self._is_unsaved = self.step + 1, False  # A step that fails may be half applied.
                scheduled = learning_rate(self._settings.optimizer, self.step, self._steps, epoch_steps)
                rate = self._callbacks.rate(scheduled)
                result = self._train(batch, rate)
                seconds = time.perf_counter() - started
                taken = Interval.of(batch, result, self._objective.weight(batch), seconds)
                self._progress.interval.add(taken)
                self._callbacks.after_step(self.step, taken, rate)
                self._progress.validation_due, self._is_unsaved = self._validates(), True
                self._log(rate)
                self._validate_and_save()

    @contextmanager
    def _kept(self) -> Iterator[None]:
        """Saves the steps that have been taken, whatever ends training but a failed assertion."""
        advice = f"Add {option('resume', True)} to continue."
        try:
            yield
        except CheckFailed:
            raise
        except Interrupted as stop:
            self._save()
            self._follow_chief()
            where = f"in {self._monitor.path}" if self._monitor else "by the chief"
            stop.args, stop.advice = (f"stopped at step {self.step} and saved {where}.",), advice
            raise
        except (Exception, SystemExit) as error:
            with suppress(OSError, CheckFailed):  # The first fault is the one to report.
                self._save()
                if self._monitor and self._saved == self.step:
                    error.add_note(f"Step {self.step} is saved in {self._monitor.path}. {advice}")
            raise

    def _log(self, rate: float) -> None:
        step, interval = self.step, self._progress.interval
        try:
            for reporter in self._reporters:
                reporter.stepped(step, interval.loss / interval.weight)
        finally:
            if self._is_last() or step % self._settings.training.log_every == 0:
                self._progress.interval = Interval()
                if self._monitor:
                    self._monitor.log(step, {**interval.means(), "learning_rate": rate})

    def _validate_and_save(self) -> None:
        """As far as each is due. A signal cuts a validation short, and the resumed run does it again."""
        if self._progress.validation_due and not self._agreed_signal():
            with self._callbacks.shared():
                if self._monitor:
                    self._is_unsaved = True
                    with suppress(Interrupted):
                        self._monitor.validate(self.step, self._progress, self._signals.interruptible)
            self._follow_chief()
        is_finished = self._is_done() and not self._progress.validation_due
        if is_finished and self._monitor and self._callbacks.is_used:
            self._monitor.end_callbacks(self.step, self._progress)
        if is_finished or self._is_best() or self.step % self._settings.training.checkpoint_every == 0:
            self._save()
        self._callbacks.raise_error()
        if (number := self._agreed_signal()) and not is_finished:
            raise Interrupted("stopped", number)

    def _agreed_signal(self) -> int:
        return int(max(self._cluster.gather(self._signals.received)))

    def _is_best(self) -> bool:
        return self.best.get("best_step") == self.step

    def _save(self) -> None:
        if self._monitor and self._is_unsaved:
            self._is_unsaved = False
            self._monitor.save(self.step, self._progress, self._is_best())
            self._saved = self.step

    def _is_last(self) -> bool:
        return self.step >= self._steps or bool(self.stopped_by)

    def _validates(self) -> bool:
        return self._is_last() or self.step % self._eval_every == 0

    def _is_done(self) -> bool:
        return self._is_last() or 0 < self._settings.training.patience <= self._progress.since_best

    def _resume(self) -> None:
        state = self._cluster.gather_arrays(self._monitor.reopen() if self._monitor else {})[0]
        self._cluster.share_weights(self._model)
        self.step, self._progress = int(state["step"]), Progress.from_json(str(state["progress"]))
        if "optimizer_0" in state:
            self._train_step.restore(state)
        self._callbacks.restore(state)

    def _score_the_start(self) -> None:
        """Weights that were trained before stay the best checkpoint until training has improved on them."""
        if self._monitor:
            self._monitor.save(0, self._progress, self._monitor.validate(0, self._progress))

    def _check_best(self) -> None:
        """Makes sure that the figures which are reported belong to weights that the run still has."""
        if self._monitor:
            self._monitor.replace_lost_best(self.step, self._progress)
        self._follow_chief()

    def _follow_chief(self) -> None:
        chiefs = self._cluster.gather(self._progress.to_json())[0]
        if not self._cluster.is_chief:
            self._progress = Progress.from_json(chiefs)

    def _checked(self, batch: Batch) -> Batch:
        try:
            self._model.require(batch)
        except ContractError as error:
            raise self._data.error_in_batch(error, "train", self.step + 1) from None
        return batch

    def _train(self, batch: Batch, rate: float) -> StepResult:
        with tensor_float(self._settings.training.tf32):
            result = self._train_step(batch, rate, sampled=self._validates())
        if check := first_failed(result.checks):
            raise BatchFailure(check, batch, result.losses, self._model, self._objective, f"step {self.step}")
        return result


T = TypeVar("T")


def prefetched(items: Iterator[T], count: int, ahead: int = 2) -> Generator[T, None, None]:
    """The first `count` of `items`, made in order by one other thread.

    An error in making an item is raised when that item's turn comes.
    """
    worker, waits = ThreadPoolExecutor(1, "seqyard-batches"), True
    try:
        yield from map_ahead(worker, lambda _: next(items), range(count), ahead)
    except Interrupted:
        waits = False  # The steps are to be saved before a slow batch is waited for.
        raise
    finally:
        worker.shutdown(waits, cancel_futures=True)
