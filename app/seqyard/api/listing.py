"""What `seqyard runs` finds out about each run. It loads no engine and changes nothing."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from seqyard.config.layers import flattened
from seqyard.errors import InputError
from seqyard.runs.checkpoints import Checkpoints
from seqyard.runs.folder import RunFolder
from seqyard.training.progress import Progress


@dataclass
class Listed:
    run: str
    state: str  # training, finished, stopped early, stopped, failed or unreadable
    task: str | None = None
    step: int | None = None
    steps: int | None = None
    best_metric: str | None = None
    best: float | None = None
    best_step: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # Those that differ among this task's runs
    error: str | None = None


def list_runs(folder: Path) -> list[Listed]:
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}. `seqyard train` makes ./runs.")
    paths = {
        manifest.parent for pattern in ("**/run.json", "*/run.json") for manifest in folder.glob(pattern)
    }
    runs = [_listed(RunFolder(path)) for path in sorted(paths, key=_in_natural_order)]
    values = defaultdict(set)
    for run in runs:
        for key, value in run.settings.items():
            values[run.task, key].add(json.dumps(value))
    for run in runs:
        run.settings = {key: value for key, value in run.settings.items() if len(values[run.task, key]) > 1}
    return runs


def _listed(folder: RunFolder) -> Listed:
    try:
        return _read(folder)
    except (InputError, OSError) as error:
        return Listed(str(folder.path), "unreadable", error=str(error))
    except (KeyError, TypeError):
        return Listed(
            str(folder.path), "unreadable", error="its metrics.jsonl or checkpoint index is damaged"
        )


def _read(folder: RunFolder) -> Listed:
    settings, records, checkpoints = folder.read()[0], folder.records(), Checkpoints(folder.checkpoints)
    saved, best_step = checkpoints.steps().get("latest", 0), checkpoints.best()
    training, is_training = settings.training, folder.is_locked()
    step = max([saved, *(record["step"] for record in records if is_training)])
    progress = Progress.from_log([record for record in records if record["step"] <= step], training)
    best = next((r for r in records if (r["split"], r["step"]) == ("valid", best_step)), {})
    failed = [path.stem.removeprefix("step-") for path in folder.failures.glob("step-*.npz")]
    states = {
        "training": is_training,
        "finished": step == training.steps,
        "stopped early": 0 < training.patience <= progress.since_best,
        "failed": any(at.isdigit() and int(at) > saved for at in failed),
        "stopped": True,
    }
    return Listed(
        run=str(folder.path),
        state=next(state for state, holds in states.items() if holds),
        task=settings.task,
        step=step,
        steps=training.steps,
        best_metric=training.best_metric,
        best=best.get(training.best_metric or "loss"),
        best_step=best_step,
        settings={k: v for k, v in flattened(settings.model_dump(mode="json")) if not k.startswith("board.")},
    )


def _in_natural_order(path: Path) -> tuple[Path, int]:
    """`sort`, `sort-2`, ..., `sort-10`."""
    stem, _, number = path.name.rpartition("-")
    return (path.parent / stem, int(number)) if number.isdecimal() else (path, 0)
