"""A run's checkpoints: the two newest, and the weights that were best when each was saved.

A checkpoint is a step's weights and the rest of the trainer's state. It exists once `step-N.json`, which
holds their checksums, has been written after them. The weights' file also holds the arrays of `probe.py`.
A pretrained model's frozen weights are in `base.npz`, whose checksum the weights' file holds.
"""

import io
import re
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from seqyard.errors import InputError
from seqyard.models.protocols import HasFrozenWeights
from seqyard.runs.base_weights import beside_base, load_with_base, write_base
from seqyard.runs.files import checksum, read_json, write_atomically, write_json

Which = Literal["best", "latest"]
_PROBE, _OWN = "probe", "beside_base"


class _Record(BaseModel):
    """The checksums are None in format 1, which had none."""

    step: int
    weights: str | None = None
    state: str | None = None
    best: int | None = None
    best_weights: str | None = None


class _WeightsInMemory(io.BytesIO):
    """HDF5 crashes the process if the disk fills up under it, so it never writes to the disk itself."""

    def __str__(self) -> str:
        return "memory.weights.h5"  # Keras checks the name's ending.


class Checkpoints:
    """Attributes:
    probe: that of the weights which were loaded last. It is empty if an earlier release saved them.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._index = folder / "index.json"
        self._base, self._base_checksum = folder / "base.npz", ""
        # Newest first. A trainer keeps them in memory, so that a failed read cannot make it prune them.
        self._kept: list[_Record] = []
        self._chosen: int | None = None
        self.probe: dict[str, Any] = {}

    def exist(self) -> bool:
        """Whether one was ever saved, even if it is now damaged."""
        return bool(self._listed()) or self._index.exists()

    def steps(self) -> dict[str, int]:
        """The steps of `best` and `latest`, as far as they exist."""
        return _steps_of(next(self._records([]), None))

    def count_weights(self) -> int | None:
        """Those of the latest checkpoint, read with no engine. None if there is none, or it is damaged."""
        import h5py

        sizes: list[int] = []
        try:
            with h5py.File(self._weights(self.steps()["latest"]), locking=False) as file:
                if _OWN in file:
                    return int(file.attrs["weights"])
                for part in file.keys() - {_PROBE}:
                    file[part].visititems(lambda _, found: sizes.append(getattr(found, "size", 0)))
        except (KeyError, OSError):
            return None
        return int(sum(sizes))

    def best(self, verify: bool = False) -> int | None:
        """The step of the best weights, unless they are gone or, with `verify`, damaged."""
        record = next(iter(self._kept or self._records([])), None)
        if not record or record.best is None:
            return None
        file = self._weights(record.best)
        return (
            record.best if (_is_whole(file, record.best_weights, []) if verify else file.exists()) else None
        )

    def save(
        self,
        step: int,
        model: Any,
        trainer_state: Mapping[str, Any],
        is_best: bool,
        probe: Mapping[str, Any] = {},
    ) -> None:
        self._kept = self._kept or list(self._records([]))
        before = next((record for record in self._kept if record.step < step), None)
        best = _steps_of(before).get("best") if self._chosen is None else self._chosen
        try:
            self._folder.mkdir(exist_ok=True)
            write_atomically(self._state(step), lambda path: np.savez(path, **trainer_state))
            self._write_weights(step, model, probe)
            self._commit(step, step if is_best else best, before)
        finally:
            self._chosen = None
            self._prune()

    def choose_best(self, step: int, model: Any, probe: Mapping[str, Any]) -> None:
        """The next save names the earlier `step` as the best. `model` holds that step's weights again."""
        self._chosen = step
        if not self._weights(step).exists():
            self._folder.mkdir(exist_ok=True)
            self._write_weights(step, model, probe)

    def load_weights(self, model: Any, which: Which = "best") -> int:
        """Returns the checkpoint's step. Until a run's first evaluation, its latest counts as its best."""
        if which not in ("best", "latest"):
            raise InputError(f"the checkpoint should be 'best' or 'latest'; found {which!r}.")
        while True:
            listed, faults = self._listed(), list[str]()
            records = list(self._records(faults))
            bests = {r.best: r.best_weights for r in records if r.best is not None}
            latest = {r.step: r.weights for r in records}
            order = bests | latest if which == "best" else latest | bests
            whole = (step for step in order if _is_whole(self._weights(step), order[step], faults))
            step = next((step for step in whole if self._load(model, step, faults)), None)
            if faults and self._listed() != listed:
                continue  # A trainer has saved meanwhile, and pruned the files that were listed.
            if step is None:
                raise self._none_whole(faults)
            _warn_of(faults, step)
            return step

    def restore(self, model: Any) -> tuple[int, dict[str, Any]]:
        """Loads the newest whole checkpoint and makes it the latest. Returns its step and trainer's state.

        If the best weights are damaged, the run no longer has a best.
        """
        faults: list[str] = []
        for record in self._records(faults):
            step, best = record.step, record.best
            files = (self._weights(step), record.weights), (self._state(step), record.state)
            if not (all(_is_whole(*file, faults) for file in files) and self._load(model, step, faults)):
                continue
            with np.load(self._state(step)) as state:
                values = dict(state)
            if best is not None and not _is_whole(self._weights(best), record.best_weights, faults):
                best = None
            _warn_of(faults, step)
            for newer in (listed for listed in self._listed() if listed > step):
                self._files(newer)[0].unlink()
            self._commit(step, best, record)
            return step, values
        raise self._none_whole(faults)

    def _write_weights(self, step: int, model: Any, probe: Mapping[str, Any]) -> None:
        import h5py  # Answering from an export imports this module, and has no h5py.

        weights, has_base = _WeightsInMemory(), isinstance(model, HasFrozenWeights) and model.frozen_weights()
        if not has_base:
            model.save_weights(weights)
        elif not _is_whole(self._base, self._base_checksum, []):
            write_base(self._base, model)  # If it has been damaged, the same Python writes the same bytes.
            self._base_checksum = checksum(self._base)
        with h5py.File(weights, "w" if has_base else "r+") as file:
            file.create_group(_PROBE).update(probe)
            if has_base:
                file.create_group(_OWN).update(beside_base(self._base, model))
                file.attrs.update(base=self._base_checksum, weights=model.count_params())
        write_atomically(self._weights(step), lambda path: path.write_bytes(weights.getbuffer()))

    def _prune(self) -> None:
        """Also removes what a failed or killed save left behind."""
        kept: set[Path] = set()
        for record in self._kept[:2]:
            kept |= {
                *self._files(record.step),
                self._weights(record.step if record.best is None else record.best),
            }
        # The records go first, so that none is ever without its files.
        for pattern in ("step-*.json", "step-*", "partial-*"):
            for file in set(self._folder.glob(pattern)) - kept:
                file.unlink()

    def _commit(self, step: int, best: int | None, before: _Record | None) -> None:
        known = before.best_weights if before and before.best == best != step else None
        record = _Record(
            step=step,
            weights=checksum(self._weights(step)),
            state=checksum(self._state(step)),
            best=best,
            best_weights=known or (None if best is None else checksum(self._weights(best))),
        )
        write_json(self._files(step)[0], record.model_dump())
        older = self._kept or self._records([])
        self._kept = [record, *(other for other in older if other.step < step)][:2]
        write_json(self._index, _steps_of(record))

    def _listed(self) -> list[int]:
        found = (re.fullmatch(r"step-(\d+)\.json", file.name) for file in self._folder.glob("*.json"))
        return sorted((int(name[1]) for name in found if name), reverse=True)

    def _records(self, faults: list[str]) -> Iterator[_Record]:
        """Newest first. Those that cannot be read are added to `faults`."""
        listed = self._listed()
        for step in listed:
            try:
                record = _Record.model_validate_json(self._files(step)[0].read_bytes())
            except (OSError, ValueError):
                faults.append(f"{self._files(step)[0]}: it is missing or damaged")
            else:
                yield record
        if not listed and self._index.exists():
            steps = read_json(self._index)
            yield _Record(step=steps["latest"], best=steps.get("best"))

    def _load(self, model: Any, step: int, faults: list[str]) -> bool:
        import h5py

        try:
            with h5py.File(self._weights(step)) as file:
                self.probe = {name: np.asarray(values) for name, values in file.get(_PROBE, {}).items()}
                own = {name: np.asarray(values) for name, values in file.get(_OWN, {}).items()}
                base = file.attrs.get("base")
            if not base:
                model.load_weights(self._weights(step))
            elif _is_whole(self._base, base, faults):
                load_with_base(self._base, model, own)
                self._base_checksum = base
            else:
                return False
        except (OSError, ValueError) as error:
            faults.append(
                f"{self._weights(step)}: it is missing or damaged, or the settings describe another model, "
                f"or the model's code has changed ({str(error).splitlines()[0]})"
            )
            return False
        return True

    def _none_whole(self, faults: list[str]) -> InputError:
        if not faults:
            return InputError(f"{self._folder.parent} has no checkpoint yet.")
        return InputError(f"cannot load {'; nor '.join(dict.fromkeys(faults))}.")

    def _files(self, step: int) -> tuple[Path, Path, Path]:
        return self._folder / f"step-{step}.json", self._weights(step), self._state(step)

    def _weights(self, step: int) -> Path:
        return self._folder / f"step-{step}.weights.h5"

    def _state(self, step: int) -> Path:
        return self._folder / f"step-{step}.state.npz"


def _steps_of(record: _Record | None) -> dict[str, int]:
    return {"latest": record.step, **({} if record.best is None else {"best": record.best})} if record else {}


def _is_whole(file: Path, wanted: str | None, faults: list[str]) -> bool:
    try:
        whole = wanted in (checksum(file), None)
    except OSError:
        whole = False
    if not whole:
        faults.append(f"{file}: it is missing or damaged")
    return whole


def _warn_of(faults: list[str], step: int) -> None:
    if faults:
        warnings.warn(
            f"cannot load {'; nor '.join(faults)}. Using the checkpoint of step {step}.", stacklevel=1
        )
