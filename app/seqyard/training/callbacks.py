"""Calling Keras callbacks as `Model.fit` does. An epoch is the steps from one validation to the next."""

import json
import math
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any

import keras
import numpy as np

from seqyard.config.schema import TrainingSettings
from seqyard.data.batch import Array
from seqyard.errors import InputError
from seqyard.kinds.metrics import Values
from seqyard.models.base import SequenceModel
from seqyard.training.callback_checks import has_hook, require_monitored
from seqyard.training.callback_state import CallbackState
from seqyard.training.distributed.cluster import Cluster
from seqyard.training.progress import Interval
from seqyard.training.step import TrainStep

_KEY = "callbacks"  # In a checkpoint's state
_STEP_HOOKS = ("on_batch_begin", "on_batch_end", "on_train_batch_begin", "on_train_batch_end")


@dataclass
class _Record:
    """What a checkpoint holds of the callbacks."""

    rate: float | None = None  # The learning rate that one has set
    stopped_by: str | None = None
    stopped_of: int = 0  # The run's steps at that time. Given more, it goes on.
    epoch: int | None = None  # The one that has begun and not ended
    attributes: dict[str, Any] = field(default_factory=dict)  # By each callback's name
    csv_sizes: dict[str, int] = field(default_factory=dict)


class Callbacks:
    """They run on the chief, and the other workers take over what they change.

    An error in one is held until `raise_error`, so that the others and the loop can finish the step.
    """

    def __init__(
        self,
        callbacks: Sequence[Any],
        model: SequenceModel,
        train_step: TrainStep,
        training: TrainingSettings,
        cluster: Cluster,
        run: Path,
    ) -> None:
        assert training.steps and training.eval_every
        self._steps, self._epoch_steps = training.steps, training.eval_every
        self._model, self._optimizer, self._average = model, train_step.optimizer, train_step.average
        self._cluster, self._run = cluster, run
        self._callbacks = _by_name(callbacks) if cluster.is_chief else {}
        self._has_step_hooks = any(has_hook(callback, *_STEP_HOOKS) for callback in callbacks)
        own = [bool(callbacks), any(map(_stops_on_nan, callbacks))]
        self.is_used, self.stops_on_nan = cluster.gather(own)[0]
        self._trained, self._rate = list(map(id, model.trainable_variables)), self._optimizer.learning_rate
        self._record, self._means = _Record(), Interval()
        self._arrays: Mapping[str, Array] = {}  # Those of the stored attributes
        self._states: dict[str, CallbackState] = {}
        self._logs: dict[str, Any] = {}
        self._stopping: str | None = None
        self._has_chosen_weights = False
        self._error: Exception | None = None

    @property
    def stopped_by(self) -> str | None:
        return self._record.stopped_by if self._record.stopped_of == self._steps else None

    def rate(self, scheduled: float) -> float:
        """The schedule holds until a callback sets the rate."""
        return scheduled if self._record.rate is None else self._record.rate

    def stop(self, name: str | None) -> None:
        self._record.stopped_by, self._record.stopped_of = name, self._steps

    def raise_error(self) -> None:
        if error := self._error:
            self._error = None
            raise error

    # The hooks, in their order

    @contextmanager
    def training(self, step: int) -> Iterator[None]:
        """A scope for the steps after `step`. `end` is not called if it is left by an error."""
        if self._cluster.is_chief and (missing := self._record.attributes.keys() - self._callbacks.keys()):
            warnings.warn(f"the run had the callback {min(missing)}, and goes on without it.", stacklevel=1)
        try:
            if self.is_used:
                with self.shared():
                    self._begin(step)
                    self.raise_error()
            yield
        finally:
            for logger in self._csv_loggers():
                logger.on_train_end()  # It closes the file.

    def before_step(self, step: int) -> None:
        if not self.is_used:
            return
        epoch, batch = divmod(step - 1, self._epoch_steps)
        with self.shared(self._has_step_hooks or self._record.epoch is None):
            if self._record.epoch is None:
                self._record.epoch, self._means = epoch, Interval()
                with self._average.in_place():
                    self._call("on_epoch_begin", epoch, {})
            self._call("on_train_batch_begin", batch, {})
            self.raise_error()

    def after_step(self, step: int, taken: Interval, rate: float) -> None:
        if not self.is_used:
            return
        self._means.add(replace(taken, seconds=0.0))  # So that equal runs store equal records
        with self.shared(self._has_step_hooks):
            logs = {"step": step, **self._means.losses(), "learning_rate": rate}
            self._call("on_train_batch_end", (step - 1) % self._epoch_steps, logs)
            self._note_stop(step)

    def before_validation(self) -> None:
        if self._record.epoch is not None and self._states:
            self._call("on_test_begin", {})

    def after_validation(self, step: int, values: Values) -> bool:
        """Ends the epoch. Returns whether a callback has changed the weights."""
        epoch, self._record.epoch = self._record.epoch, None
        if epoch is None or not self._states:
            return False
        scores = {name: float(value) for name, value in values.items() if isinstance(value, Real)}
        means = {**self._means.losses(), "gradient_norm": self._means.gradient_norm / self._means.steps}
        rate = _as_float(self._rate)
        self._logs = {"step": step, **means, "learning_rate": rate} | {
            f"val_{k}": v for k, v in scores.items()
        }
        before = self._model.get_weights()
        self._call("on_test_end", scores)
        self._call("on_epoch_end", epoch, self._logs)
        self._note_stop(step)
        has_changed = bool(_changed(self._model.weights, before))
        self._has_chosen_weights = has_changed and bool(self.stopped_by)
        return has_changed

    def end(self) -> bool:
        """Returns whether a callback has chosen the weights to keep, which the model then holds."""
        before = self._model.get_weights()
        self._call("on_train_end", self._logs)
        stoppers = self._of_type(keras.callbacks.EarlyStopping)
        restores = any(one.restore_best_weights and one.best_weights for one in stoppers)
        return bool(restores or self._has_chosen_weights or _changed(self._model.weights, before))

    # Checkpoints and workers

    def state(self) -> dict[str, Any]:
        """Nothing, unless there is something to remember."""
        arrays: dict[str, Array] = {}
        saved = {name: state.saved(arrays) for name, state in self._states.items()}
        self._record.attributes = {name: attributes for name, attributes in saved.items() if attributes}
        files = [Path(logger.filename) for logger in self._csv_loggers()]
        self._record.csv_sizes = {str(file): file.stat().st_size for file in files if file.is_file()}
        if self._record == _Record(stopped_of=self._record.stopped_of):
            return {}
        return {_KEY: json.dumps([asdict(self._record), asdict(self._means)]), **arrays}

    def restore(self, state: Mapping[str, Array]) -> None:
        if _KEY in state:
            record, means = json.loads(str(state[_KEY]))
            self._record, self._means = _Record(**record), Interval(**means)
            self._arrays = {key: array for key, array in state.items() if key.startswith("callback_")}

    @contextmanager
    def shared(self, may_assign: bool = True) -> Iterator[None]:
        """A scope after which every worker has the chief's rate, its stop, and the variables that changed."""
        if self._cluster.size == 1 or not self.is_used:
            yield
            return
        variables, record = self._variables(), self._record
        watched = variables if may_assign and self._cluster.is_chief else []
        before = [variable.numpy() for variable in watched]
        yield
        own = {_KEY: json.dumps([record.rate, self.stopped_by]), **_changed(watched, before)}
        chiefs = self._cluster.gather_arrays(own)[0]
        record.rate, stopped_by = json.loads(str(chiefs.pop(_KEY)))
        self.stop(stopped_by)
        for number, value in chiefs.items():
            variables[int(number)].assign(value)

    def _begin(self, step: int) -> None:
        """On resuming, the hooks that began the training and its epoch run again, to open files and the like.
        Then the checkpoint's values replace all that they set.
        """
        record, stored_rate = self._record, self._record.rate
        before = [(variable, variable.numpy()) for variable in self._variables()] if step else []
        epochs = math.ceil(self._steps / self._epoch_steps)
        self._model.stop_training = False
        for callback in self._callbacks.values():
            callback.set_params(
                {"epochs": epochs, "steps": self._epoch_steps, "verbose": 0, "run": self._run}
            )
            callback.set_model(self._model)
        with self._average.in_place():
            with self._csv_files_continued():
                self._call("on_train_begin", {})
            self._states = {name: CallbackState(callback) for name, callback in self._callbacks.items()}
            if record.epoch is not None:
                self._call("on_epoch_begin", record.epoch, {})
        for name in self._states.keys() & record.attributes.keys():
            self._states[name].restore(record.attributes[name], self._arrays)
        for variable, value in before:
            variable.assign(value)
        record.rate, self._arrays = record.rate if stored_rate is None else stored_rate, {}

    @contextmanager
    def _csv_files_continued(self) -> Iterator[None]:
        """A resumed `CSVLogger` keeps its rows up to the checkpoint, where it would start a new file."""
        loggers = [(logger, logger.append) for logger in self._csv_loggers()]
        for logger, _ in loggers:
            file, logger.append_header = Path(logger.filename), True
            if str(file) in self._record.csv_sizes and file.is_file():
                os.truncate(file, min(self._record.csv_sizes[str(file)], file.stat().st_size))
                logger.append = True
        yield
        for logger, append in loggers:
            logger.append = append

    def _call(self, hook: str, *arguments: Any) -> None:
        if hook in _STEP_HOOKS and not self._has_step_hooks:
            return
        with self._optimizer_in_model():
            for name, callback in self._callbacks.items():
                try:
                    if hook == "on_epoch_end":
                        require_monitored(callback, self._logs)
                    getattr(callback, hook)(*arguments)
                    if hook not in _STEP_HOOKS:
                        self._require_same_step(name)
                except Exception as error:
                    self._error = self._error or error
                self._stopping = (self._stopping or name) if self._model.stop_training else None

    @contextmanager
    def _optimizer_in_model(self) -> Iterator[None]:
        """Only for a while, since Keras would save it with the weights. It notes each rate that is set."""
        rate, untracked = self._rate, self._model.__dict__

        def assign(value: Any) -> None:
            type(rate).assign(rate, value)
            self._record.rate = _as_float(rate)

        untracked["optimizer"], rate.assign = self._optimizer, assign
        try:
            yield
        finally:
            del untracked["optimizer"], rate.assign

    def _require_same_step(self, name: str) -> None:
        """The step is compiled once, so it would go on as before."""
        if list(map(id, self._model.trainable_variables)) != self._trained:
            raise InputError(
                f"the callback {name} has changed which weights are trainable, and those are fixed for a "
                "run. Start another from this one with training.init_from."
            )
        if self._optimizer.learning_rate is not self._rate:
            raise InputError(
                f"the callback {name} has set the learning rate to a schedule. Set it to a number."
            )

    def _note_stop(self, step: int) -> None:
        if self._stopping and step < self._steps:
            self.stop(self._stopping)

    def _variables(self) -> list[Any]:
        return [*self._model.variables, *self._optimizer.variables, *self._average.means]

    def _of_type(self, kind: type) -> list[Any]:
        return [callback for callback in self._callbacks.values() if isinstance(callback, kind)]

    def _csv_loggers(self) -> list[Any]:
        return self._of_type(keras.callbacks.CSVLogger)


def _by_name(callbacks: Sequence[Any]) -> dict[str, Any]:
    """`EarlyStopping`, `EarlyStopping 2`, ..."""
    names = [type(callback).__name__ for callback in callbacks]
    counts = (names[:at].count(name) for at, name in enumerate(names))
    return {
        f"{name} {count + 1}" if count else name: callback
        for name, count, callback in zip(names, counts, callbacks, strict=True)
    }


def _stops_on_nan(callback: Any) -> bool:
    return isinstance(callback, keras.callbacks.TerminateOnNaN) and not callback.raise_error


def _changed(variables: Sequence[Any], before: Sequence[Array]) -> dict[str, Array]:
    """The values that differ now, by their variable's place."""
    now = (variable.numpy() for variable in variables)
    pairs = enumerate(zip(now, before, strict=True))
    return {str(at): new for at, (new, old) in pairs if not np.array_equal(new, old, equal_nan=True)}


def _as_float(variable: Any) -> float:
    """The shortest number that rounds to its float32 value."""
    return float(str(variable.numpy()))
