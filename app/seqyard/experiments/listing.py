"""What `seqyard runs` finds out about each run. It loads no engine and changes nothing."""

import json
import math
import operator
import os
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from seqyard.config.layers import flattened
from seqyard.config.schema import Settings
from seqyard.errors import InputError, suggest
from seqyard.runs.checkpoints import Checkpoints
from seqyard.runs.folder import RunFolder
from seqyard.training.progress import Progress

_SIGNS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass
class Listed:
    run: str
    state: str  # training, finished, refitted, stopped early, stopped, failed or unreadable
    task: str | None = None
    step: int | None = None
    steps: int | None = None
    best_metric: str | None = None
    best: float | None = None
    best_step: int | None = None
    settings: dict[str, Any] = field(default_factory=dict)  # Those that differ among this task's runs
    error: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)  # All of the best checkpoint's
    seeds: list[int] = field(default_factory=list)  # With `grouped`, several
    spreads: dict[str, float] = field(default_factory=dict)  # Then each metric's standard deviation
    best_is: str | None = None
    weights: int | None = None


def list_runs(
    folder: Path, where: Iterable[str] = (), sort: str | None = None, group_seeds: bool = False
) -> list[Listed]:
    """`where` are conditions such as `task=sort` or `loss<2`. `sort` is `best` or any other key.

    A key is one of `Listed`'s fields, a metric or a setting.
    """
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}. `seqyard train` makes ./runs.")
    paths = {
        manifest.parent for pattern in ("**/run.json", "*/run.json") for manifest in folder.glob(pattern)
    }
    paths -= {RunFolder(path).calibration for path in paths}
    runs = [_listed(RunFolder(path)) for path in sorted(paths, key=_in_natural_order)]
    keys = {key for run in runs for key in _facts(run)}
    for key, holds in map(_condition, where):
        _require_key(key, keys)
        runs = [run for run in runs if holds(_facts(run).get(key))]
    runs = _grouped(runs) if group_seeds else runs
    if sort:
        _require_key(sort.removeprefix("-"), keys)
        runs = _sorted(runs, sort)
    values = defaultdict(set)
    for run in runs:
        for key, value in run.settings.items():
            values[run.task, key].add(json.dumps(value))
    for run in runs:
        run.settings = {key: value for key, value in run.settings.items() if len(values[run.task, key]) > 1}
    return runs


def listed_settings(settings: Settings) -> dict[str, Any]:
    """Those that tell runs apart, by their dotted keys."""
    listed = flattened(settings.model_dump(mode="json", exclude={"board"}))
    return {key: value for key, value in listed if not key.endswith(".defined_by")}


def _facts(run: Listed) -> dict[str, Any]:
    names = ("run", "task", "state", "step", "steps", "weights", "best", "best_step")
    own = {name: getattr(run, name) for name in names}
    return run.settings | run.metrics | own


def _require_key(key: str, known: Collection[str]) -> None:
    if known and key not in known:
        raise InputError(f"no run has a column, metric or setting '{key}'.{suggest(key, known)}")


def _condition(text: str) -> tuple[str, Callable[[Any], bool]]:
    if not (parts := re.fullmatch(r"\s*([\w.]+)\s*(!=|<=|>=|[=<>])\s*(.*)", text)):
        raise InputError(f"--where {text}: write it as KEY=VALUE, or with !=, <, <=, > or >=.")
    key, sign, wanted = parts.groups()
    try:
        number = float(wanted)
    except ValueError:
        if "<" in sign or ">" in sign:
            raise InputError(f"--where {text}: {sign} needs a number.") from None
        number = math.nan

    def holds(value: Any) -> bool:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return bool(_SIGNS[sign](value, number))
        return sign in ("=", "!=") and (sign == "=") == fnmatchcase(
            value if isinstance(value, str) else json.dumps(value), wanted
        )

    return key, holds


def _sorted(runs: list[Listed], sort: str) -> list[Listed]:
    """Rising, or for `best` the best first. A leading `-` turns that round. Runs without the key go last."""
    key = sort.removeprefix("-")

    def order(run: Listed) -> tuple[Any, ...]:
        value = _facts(run)[key]
        if key == "best":
            return run.task, run.best_metric, -value if run.best_is == "highest" else value
        return (0, value) if isinstance(value, int | float) else (1, str(value))

    known = [run for run in runs if _facts(run).get(key) is not None]
    return sorted(known, key=order, reverse=key != sort) + [run for run in runs if run not in known]


def _grouped(runs: list[Listed]) -> list[Listed]:
    """Runs that have ended, and differ in nothing but their seed, become one with their means."""
    groups = defaultdict(list)
    for run in runs:
        run.settings.pop("training.seed", None)
        groups[json.dumps(run.settings) if run.state in ("finished", "stopped early") else run.run].append(
            run
        )
    return [_mean_of(group) if len(group) > 1 else group[0] for group in groups.values()]


def _mean_of(runs: list[Listed]) -> Listed:
    first = runs[0]
    each = {
        name: [run.metrics[name] for run in runs]
        for name in first.metrics
        if all(name in r.metrics for r in runs)
    }
    means = {name: statistics.fmean(values) for name, values in each.items()}
    return replace(
        first,
        run=os.path.commonprefix([run.run for run in runs]) + "*",  # noqa: RUF071
        step=max(run.step or 0 for run in runs),
        best=means.get(first.best_metric or "loss"),
        best_step=None,
        metrics=means,
        seeds=[seed for run in runs for seed in run.seeds],
        spreads={name: statistics.stdev(values) for name, values in each.items()},
    )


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
    best |= folder.held_out_figures()
    failed = [path.stem.removeprefix("step-") for path in folder.failures.glob("step-*.npz")]
    is_validated = any((r["split"], r["step"]) == ("valid", step) for r in records)
    is_complete = step == (training.steps or 0) and (is_validated or not step)  # An ensemble has no steps.
    states = {
        "training": is_training,
        "refitted": training.refit and is_complete,
        "finished": is_complete,
        "stopped early": 0 < training.patience <= progress.since_best
        or any((r["split"], r["step"]) == ("stop", step) for r in records),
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
        settings=listed_settings(settings),
        metrics={
            name: value for name, value in best.items() if isinstance(value, int | float) and name != "step"
        },
        seeds=[training.seed],
        best_is=training.best_is,
        weights=checkpoints.count_weights(),
    )


def _in_natural_order(path: Path) -> tuple[Path, int]:
    """`sort`, `sort-2`, ..., `sort-10`."""
    stem, _, number = path.name.rpartition("-")
    return (path.parent / stem, int(number)) if number.isdecimal() else (path, 0)
