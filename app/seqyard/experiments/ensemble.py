"""`seqyard.ensemble`."""

import shutil
import warnings
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from seqyard.api.load import load
from seqyard.api.run import Run
from seqyard.data.batch import Batch
from seqyard.errors import InputError
from seqyard.plugin.discovery import Paths
from seqyard.runs.assets import FITTED, asset_checksums
from seqyard.runs.checkpoints import Checkpoints
from seqyard.runs.folder import FORMAT, RunFolder, require_unused
from seqyard.runs.source import keep_source
from seqyard.runs.stored import StoredRun
from seqyard.training.scoring import Scoring

_SIZES = ("kind", "features", "tokens", "outputs", "classes", "output", "pooled", "has_places")
# Fitted, but no weight depends on it
_NOT_LEARNT = ("trivial", "conventions", "token_rows", "last_step", "added", "rehearsed")


def ensemble(
    runs: Iterable[Run | str | PathLike[str]], run: str | PathLike[str], *, plugins: Paths = ()
) -> Run:
    """Writes a run folder that averages the probabilities of `runs`, and needs none of them afterwards.

    It takes the first one's data and settings, and is validated on those.

    Raises:
        InputError: the runs differ in their task, vocabulary or labels.
    """
    given = [runs] if isinstance(runs, str | PathLike | Run) else list(runs)
    paths, path = (
        [Path(one.path if isinstance(one, Run) else one).expanduser() for one in given],
        Path(run).expanduser(),
    )
    if len(paths) < 2:
        raise InputError("an ensemble needs two runs or more.")
    require_unused(path)
    stored = list(map(StoredRun, paths))
    for other in stored[1:]:
        _require_alike(stored[0], other)
    result = _joined([load(one, plugins=plugins) for one in paths], stored, path)

    values: dict[str, Any] = {}
    validation: Sequence[Batch] = ()
    is_refit = result.settings.training.refit
    held_out = (
        _held_out_ensemble(stored, plugins, path) if is_refit and result.model.shapes.calibrated else None
    )
    if held_out or not is_refit:
        scoring = Scoring(held_out or result, "valid")
        values, result.examples = scoring.evaluator.validate(validation := scoring.batches)
    if held_out:
        result.model.temperature.assign(held_out.model.temperature)
    result.metrics = {"step": 0, "best_step": 0, **values}
    _write(result, stored[0], values, validation)
    if held_out:
        _write(held_out, stored[0], values, validation)
    return result


def _held_out_ensemble(members: list[StoredRun], plugins: Paths, path: Path) -> Run:
    """With each refitted member's first training in its place, as that has not seen the validation data."""
    stored, runs = [], []
    for member in members:
        folder, is_refit = member.folder, member.settings.training.refit
        if is_refit and not folder.calibration.exists():
            raise InputError(
                f"{folder.path} was refitted and has no folder `calibration`, so the ensemble cannot be "
                "calibrated. Refit it again into a new run."
            )
        stored.append(StoredRun(folder.calibration) if is_refit else member)
        _require_alike(stored[0], stored[-1])
        runs.append(
            load(stored[-1].folder.path, plugins=plugins, checkpoint="latest" if is_refit else "best")
        )
    joined = _joined(runs, stored, RunFolder(path).calibration)
    joined.settings = joined.settings.model_copy(
        update={"data": members[0].settings.data}
    )  # It may have moved.
    return joined


def _require_alike(first: StoredRun, other: StoredRun) -> None:
    def traits(run: StoredRun) -> dict[str, Any]:
        return {
            "tasks": run.settings.task,
            "vocabularies": asset_checksums(run.folder.path) | {FITTED: ""},
            "sizes of input or output": [getattr(run.manifest.shapes, size) for size in _SIZES],
            "labels or scales": {k: v for k, v in run.assets().fitted.items() if k not in _NOT_LEARNT},
        }

    ours, theirs, both = traits(first), traits(other), f"{first.folder.path} and {other.folder.path}"
    if unlike := next((name for name in ours if ours[name] != theirs[name]), None):
        raise InputError(
            f"{both} have different {unlike}, so their outputs cannot be averaged. Train the members on the "
            "same data with the same params, and vary the seed, the model or the optimizer."
        )
    params = first.settings.params, other.settings.params
    if keys := [key for key in params[0] if params[1].get(key, params[0][key]) != params[0][key]]:
        valid = first.manifest.data.get("valid")
        if not valid or valid != other.manifest.data.get("valid"):
            raise InputError(
                f"{both} differ in params.{keys[0]} and in their validation data, so one of them might be "
                "given inputs that it was not trained for. Train the members with the same params."
            )
        warnings.warn(
            f"{both} differ in params.{keys[0]}, and the ensemble has the first one's.", stacklevel=1
        )


def _joined(members: list[Run], stored: list[StoredRun], path: Path) -> Run:
    from seqyard.models.building import build_model, resolve_model

    first = members[0]
    if first.chats:
        raise InputError(f"{first.path} is a chat model, and those cannot be joined in an ensemble.")
    entries = [
        {
            "run": member.path.resolve().name,
            "model": member.settings.model,
            "source": own.model_source(member.settings.model["name"]),
            "shapes": own.manifest.shapes,
        }
        for member, own in zip(members, stored, strict=True)
    ]
    averaging = first.task.kind.objective(first.dataset()).averaging
    section = resolve_model({"name": "ensemble", "members": entries, "averaging": averaging}, "built-in")
    model = build_model(section, first.model.shapes, source="built-in")
    for inner, member in zip(model.members, members, strict=True):
        inner.set_weights(member.model.get_weights())
    training = first.settings.training.model_copy(
        update={
            "steps": None,
            "precision": "float32",
            "refit": any(one.settings.training.refit for one in members),
        }
    )
    settings = first.settings.model_copy(update={"model": section, "training": training})
    sources = {"task": first.task.source, "model": "built-in"}
    manifest = first.manifest.model_copy(update={"format": FORMAT, "sources": sources})
    return Run(path, first.task, settings, manifest, model, first.assets, 0)


def _write(result: Run, first: StoredRun, values: dict[str, Any], validation: Sequence[Batch]) -> None:
    """A folder that cannot be finished is removed."""
    from seqyard.runs.probe import Prober

    manifest, rows = result.manifest, first.folder.data
    folder = RunFolder.create(result.path, result.settings, manifest, result.assets, rows)
    try:
        folder.log({"step": 0, "split": "valid", **values})
        keep_source(folder.path, result.task, result.model)
        probe = Prober(result.model, validation).record()
        Checkpoints(folder.checkpoints).save(0, result.model, {}, is_best=True, probe=probe)
    except BaseException as error:
        shutil.rmtree(folder.path)
        if isinstance(error, OSError):
            raise InputError(f"cannot write to {folder.path}: {error.strerror}.") from None
        raise
    finally:
        folder.unlock()
    result.settings = folder.located(result.settings, manifest)
