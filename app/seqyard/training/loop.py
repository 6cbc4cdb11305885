"""The training loop."""

import errno
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from typing import Any, TypeVar

from seqyard.config.schema import Settings
from seqyard.data.batch import Batch
from seqyard.errors import CheckFailed, ContractError, InputError, Interrupted
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.metrics import Values
from seqyard.kinds.predictor import WorkedExample
from seqyard.models.base import SequenceModel
from seqyard.objectives.checks import first_failed
from seqyard.reporting.reporter import Reporter
from seqyard.runs.folder import RunFolder
from seqyard.training.distributed.devices import Devices
from seqyard.training.failures import BatchFailure
from seqyard.training.monitor import Monitor
from seqyard.training.optimizers import learning_rate
from seqyard.training.progress import Interval, Progress
from seqyard.training.step import StepResult, TrainStep

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Trainer:
    """Trains a model into a run folder, from that folder's newest checkpoint if it has one.

    In a cluster every worker runs this loop, and only the chief has a folder.

    Attributes:
        step: the last step that was taken.
    """

    def __init__(
        self,
        settings: Settings,
        model: SequenceModel,
        data: Dataset,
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
        self._cluster = (devices or Devices()).cluster
        self._objective = data.task.kind.objective(data)
        self._train_step = TrainStep(model, self._objective, settings, devices, data.task.kind.any_length)
        self._monitor = folder and Monitor(
            settings, model, data, validation, folder, reporters, self._train_step
        )
        self._progress = Progress()
        self.step = 0

    @property
    def best(self) -> Values:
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
                if self._starts_trained() and not (self.step or self.best):
                    self._score_the_start()
                self._check_best()
                if not self._is_done():
                    seed = self._settings.training.seed
                    self._run_steps(self._data.resumed_batches(seed, self.step, self._train_step.trace))
                    self._check_best()
        except CheckFailed as failure:
            raise (self._monitor.explained(self.step, failure) if self._monitor else failure) from None
        except OSError as error:
            if error.errno not in _NO_ROOM or not self._monitor:
                raise
            raise InputError(
                f"there is no room to write to {self._monitor.path}: {os.strerror(error.errno)}. "
                f"{self._monitor.last_checkpoint()} Make room, then add --resume."
            ) from None

    def _run_steps(self, source: Iterator[Batch]) -> None:
        epoch_steps = self._data.epoch_steps()
        with held_signals() as signals, closing(prefetched(source, self._steps - self.step)) as batches:
            while not self._is_done():
                self.step = step = self.step + 1
                started, interval = time.perf_counter(), self._progress.interval
                batch = next(batches)
                rate = learning_rate(self._settings.optimizer, step, self._steps, epoch_steps)
                interval.add(
                    batch,
                    self._train(batch, rate),
                    self._objective.weight(batch),
                    time.perf_counter() - started,
                )
                for reporter in self._reporters:
                    reporter.stepped(step, interval.loss / interval.weight)
                if stop := self._record(rate, signals):
                    where = f"in {self._monitor.path}" if self._monitor else "by the chief"
                    raise Interrupted(
                        f"stopped at step {step} and saved {where}. Add --resume to continue.", stop
                    )

    def _record(self, rate: float, signals: list[int]) -> int:
        """Logs, validates and saves, as far as each is due. Returns the signal to stop for, or 0."""
        step, training, monitor, progress = self.step, self._settings.training, self._monitor, self._progress
        if step == self._steps or step % training.log_every == 0:
            if monitor:
                monitor.log(step, {**progress.interval.means(), "learning_rate": rate})
            progress.interval = Interval()
        validates = self._validates()
        is_best = bool(monitor and validates and monitor.validate(step, progress))
        stop: int = max(self._cluster.gather(signals[0] if signals else 0))
        if monitor and (is_best or stop or self._is_done() or step % training.checkpoint_every == 0):
            monitor.save(step, progress, is_best)
        if validates or stop:
            self._follow_chief()
        return 0 if self._is_done() else stop

    def _validates(self) -> bool:
        return self.step == self._steps or self.step % self._eval_every == 0

    def _is_done(self) -> bool:
        return self.step >= self._steps or 0 < self._settings.training.patience <= self._progress.since_best

    def _resume(self) -> None:
        state = self._cluster.gather_arrays(self._monitor.reopen() if self._monitor else {})[0]
        self._cluster.share_weights(self._model)
        self.step, self._progress = int(state["step"]), Progress.from_json(str(state["progress"]))
        if "optimizer_0" in state:
            self._train_step.restore(state)

    def _starts_trained(self) -> bool:
        settings = self._settings
        return bool(settings.training.init_from or (settings.pretrained and not self._model.has_new_head))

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

    def _train(self, batch: Batch, rate: float) -> StepResult:
        try:
            self._model.require(batch)
        except ContractError as error:
            raise self._data.blame(error, "train", self.step) from None
        result = self._train_step(batch, rate, sampled=self._validates())
        if check := first_failed(result.checks):
            raise BatchFailure(check, batch, result.losses, self._model, self._objective, f"step {self.step}")
        return result


T = TypeVar("T")


def prefetched(items: Iterator[T], count: int, ahead: int = 2) -> Generator[T, None, None]:
    """The first `count` of `items`, made in order by one other thread.

    An error in making an item is raised when that item's turn comes.
    """
    with ThreadPoolExecutor(1, "seqyard-batches") as worker:
        waiting = deque(worker.submit(next, items) for _ in range(min(ahead, count)))
        for taken in range(count):
            if taken + ahead < count:
                waiting.append(worker.submit(next, items))
            yield waiting.popleft().result()


@contextmanager
def held_signals() -> Iterator[list[int]]:
    """Holds back Ctrl-C and SIGTERM, so that the step in hand can end.

    Yields a list that the first signal is added to. A second signal has its usual effect.
    """
    received: list[int] = []
    on_main_thread = threading.current_thread() is threading.main_thread()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if on_main_thread}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def hold(number: int, _frame: Any) -> None:
        received.append(number)
        restore()

    for number in usual:
        signal.signal(number, hold)
    try:
        yield received
    finally:
        restore()
