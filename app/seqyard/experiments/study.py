"""The record of a sweep or a benchmark, which processes share: an Optuna study, and a lock for each trial."""

import json
import time
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import TrialState

from seqyard.errors import InputError
from seqyard.spelling import option, setting_name

_STAGES = 8  # A trial reports by the eighth of its steps, so that runs of any length compare.
_PAUSE = 0.5  # Seconds between looks at the trials that other processes hold


class _JournalLock:
    """Held for each write to the journal. Optuna's own lock is a file that outlives a killed process."""

    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._lock = FileLock(journal.with_name(".journal.lock"))

    def acquire(self) -> bool:
        """Also drops a last line that a kill or a full disk cut short, which the next would be joined to."""
        self._lock.acquire()
        with self._journal.open("rb+") as file:
            file.seek(max(0, self._journal.stat().st_size - 1))
            if file.read(1) not in (b"", b"\n"):
                file.truncate(self._journal.read_bytes().rfind(b"\n") + 1)
        return True

    def release(self) -> None:
        self._lock.release()


class Trials:
    """The trials in a folder. `name` is "sweep" or "benchmark".

    Attributes:
        turn: held by the one process that is reading the record in order to change it.
    """

    def __init__(self, folder: Path, name: str) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._folder, self._name = folder, name
        journal = folder / f"{name}.log"
        try:
            has_files = any(not path.name.endswith(".lock") for path in folder.glob("*"))
            if has_files and not journal.exists():
                raise InputError(
                    f"{folder} is not empty, and holds no {name}. Choose another with {option('run')}."
                )
            folder.mkdir(parents=True, exist_ok=True)
            self.turn = FileLock(folder / f"{name}.lock")
            with self.turn:
                lock: Any = _JournalLock(journal)
                self._storage = JournalStorage(JournalFileBackend(str(journal), lock))
                self._open()
        except OSError as error:
            raise InputError(f"cannot write to {folder}: {error.strerror}.") from None
        except json.JSONDecodeError:
            raise InputError(
                f"{journal} is damaged: a line is not JSON. "
                f"Delete that line, or choose another {option('run')}."
            ) from None

    @property
    def trials(self) -> list[Any]:
        return list(self._study.get_trials(deepcopy=False))

    def shared(self, key: str, value: Any = None) -> Any:
        """What the first process to give a value for `key` gave."""
        with self.turn:
            if value is not None and key not in self._study.user_attrs:
                self._study.set_user_attr(key, value)
            return self._study.user_attrs.get(key)

    def tell(self, trial: Any, state: str, value: float | None = None) -> None:
        """A trial that diverged counts as the worst, so that the search turns away from it."""
        trial.set_user_attr("state", state)
        if state in ("pruned", "failed"):
            self._study.tell(trial, state=TrialState.PRUNED if state == "pruned" else TrialState.FAIL)
        else:
            self._study.tell(trial, float("inf") if value is None else value)

    def claims_of(self, due: Callable[[], Sequence[Any]]) -> Generator[Any, None, None]:
        """A trial for each of the settings that are `due`, until none is. It waits for other processes."""

        def free(settings: Any) -> Any:
            if begun := [trial for trial in self._running() if trial.user_attrs.get("settings") == settings]:
                return self._abandoned(begun)
            trial = self._study.ask()
            trial.set_user_attr("settings", settings)
            return trial

        while True:
            yield from self._claims(lambda: next(filter(None, map(free, due())), None))
            if not due():
                return
            time.sleep(_PAUSE)

    def _claims(self, choose: Callable[[], Any]) -> Generator[Any, None, None]:
        while True:
            with self.turn:
                if not (trial := choose()):
                    return
                (lock := self._lock_of(trial.number)).acquire()
            try:
                yield trial
            finally:
                lock.release()

    def _open(self) -> None:
        self._study = optuna.create_study(storage=self._storage, study_name=self._name, load_if_exists=True)

    def _running(self) -> list[Any]:
        return list(self._study.get_trials(deepcopy=False, states=[TrialState.RUNNING]))

    def _abandoned(self, trials: Sequence[Any]) -> Any:
        """The first whose process has ended."""
        study = self._storage.get_study_id_from_name(self._name)
        for trial in trials:
            try:
                with self._lock_of(trial.number):
                    number = self._storage.get_trial_id_from_study_id_trial_number(study, trial.number)
                    return optuna.Trial(self._study, number)
            except Timeout:
                continue
        return None

    def _lock_of(self, number: int) -> FileLock:
        return FileLock(self._folder / f".trial-{number}.lock", blocking=False)


class Study(Trials):
    """A sweep's trials. It minimises, so a metric of which the highest is best is negated."""

    def __init__(
        self,
        folder: Path,
        definition: Mapping[str, Any],
        seed: int,
        prunes: bool,
        given: Collection[str] = (),
        inherited: Collection[str] = (),
        varied: Collection[str] = (),
    ) -> None:
        """It refuses a folder that holds another `definition`.

        Args:
            given: the keys that the user set.
            inherited: those that the first trial supplies unless they are given. A stored definition may lack
                them. Its value is no default if it was given, so it has to be given again.
            varied: those that may differ, as each trial sets them.
        """
        super().__init__(folder, "sweep")
        self._seed = seed
        with self.turn:
            dropped = set(self._study.user_attrs.get("given", ())).intersection(inherited).difference(given)
            asked = {key: value for key, value in definition.items() if key not in dropped}
            self._require_same(asked, inherited, varied)
            self.shared("given", sorted(given))
        # Hopeless is among the worst quarter of at least three finished trials, with three eighths done.
        pruner = optuna.pruners.PercentilePruner(75, n_startup_trials=3, n_warmup_steps=3, n_min_trials=3)
        self._study.pruner = pruner if prunes else optuna.pruners.NopPruner()

    def claims(self, count: int) -> Generator[Any, None, None]:
        """Trials until there are `count`, and first those whose process has ended."""
        return self._claims(lambda: self._abandoned(self._running()) or self._new(count))

    def is_hopeless(self, trial: Any, share: float, value: float) -> bool:
        """Notes a trial's best `value` after that `share` of its steps. Near its end it may finish."""
        stage = round(_STAGES * share)
        if stage not in self.trials[trial.number].intermediate_values:
            trial.report(value, stage)
        return stage < _STAGES - 1 and bool(trial.should_prune())

    def _require_same(
        self, definition: Mapping[str, Any], inherited: Collection[str], varied: Collection[str]
    ) -> None:
        """One that never got as far as training may be given anew."""
        stored = self._study.user_attrs.get("definition", definition)
        stored = {key: definition[key] for key in inherited if key in definition} | stored
        compared = [key for key in {**stored, **definition} if key not in varied]
        if keys := [key for key in compared if stored.get(key) != definition.get(key)]:
            if "judge" in self._study.user_attrs:
                then, now = (one.get(keys[0]) for one in (stored, definition))
                raise InputError(
                    f"{self._folder} holds another sweep: {setting_name(keys[0])} is {then} there, and "
                    f"{now} now. Give the same command to go on with it, or choose another {option('run')}."
                )
            optuna.delete_study(study_name=self._name, storage=self._storage)
            self._open()
        self._study.set_user_attr("definition", definition)

    def _new(self, count: int) -> Any:
        number = len(self.trials)
        if number >= count:
            return None
        # With a seed of its own for each trial, a resumed sweep does not draw its first values again.
        seed = (self._seed * 10_007 + number) % 2**32
        self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=5, seed=seed)
        return self._study.ask()
