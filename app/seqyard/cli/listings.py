"""What `seqyard runs` and `seqyard tasks` print."""

import json
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from seqyard.console import escaped, print_report
from seqyard.errors import InputError, suggest
from seqyard.experiments.listing import Listed
from seqyard.kinds.metrics import LOSS
from seqyard.kinds.registry import KINDS
from seqyard.plugin.discovery import discover
from seqyard.plugin.task import TASKS
from seqyard.reporting.results import one_line
from seqyard.runs.settings import resolve_settings


def run_table(runs: list[Listed], metrics: Sequence[str] = ()) -> str:
    known = {name for run in runs for name in run.metrics}
    if unknown := [name for name in metrics if name not in known]:
        raise InputError(f"no run has the metric '{unknown[0]}'.{suggest(unknown[0], known)}")
    heading = ["run", "task", "state", "step", "weights", "best", *metrics, "settings that differ"]
    return table([heading, *(_cells(run, metrics) for run in runs)])


def table(rows: Sequence[Sequence[str]]) -> str:
    rows = [[escaped(one_line(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    )


def figure(metric: str | None, value: float | None, spread: float | None = None) -> str:
    return " ± ".join(f"{number:{_style(metric)}}" for number in (value, spread) if number is not None)


def settings_text(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={shown_setting(key, value)}" for key, value in settings.items())


def _cells(run: Listed, metrics: Sequence[str]) -> list[str]:
    step = "" if run.steps is None else str(run.step) if run.step == run.steps else f"{run.step}/{run.steps}"
    best = figure(run.best_metric, run.best, run.spreads.get(run.best_metric or "loss"))
    state = f"{len(run.seeds)} seeds" if len(run.seeds) > 1 else run.state
    others = (figure(name, run.metrics.get(name), run.spreads.get(name)) for name in metrics)
    return [
        run.run,
        run.task or "",
        state,
        step,
        "" if run.weights is None else f"{run.weights:,}",
        best and f"{run.best_metric} {best}",
        *others,
        run.error or settings_text(run.settings),
    ]


def _style(name: str | None) -> str:
    """No plugin is loaded for this table, so a plugin's own metric is shown as any number is."""
    metrics = (metric for kind in map(KINDS.get, KINDS.names()) for metric in kind.metrics)
    return next((metric for metric in metrics if metric.name == name), LOSS).style


def shown_setting(key: str, value: Any) -> str:
    if (
        key == "model.members"
        and isinstance(value, list)
        and all(isinstance(m, dict) and "run" in m for m in value)
    ):
        return ",".join(member["run"] for member in value)
    if key == "data":
        return ",".join(str(Path(*Path(entry.partition("=")[2]).parts[-2:])) for entry in value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def print_tasks(plugins: list[str]) -> None:
    """Each task with its parameters as its recipe sets them. Faults are raised after the rest is listed."""
    discover(plugins)
    width = max(map(len, TASKS.names()), default=0) + 2
    faults = []
    for name in TASKS.names():
        try:
            task, settings = resolve_settings(None, (), {"task": name})
        except InputError as error:
            faults.append(str(error))
            continue
        defaults = {
            key: "?" if f.is_required() else f.get_default(call_default_factory=True)
            for key, f in task.params.model_fields.items()
        }
        params = " ".join(f"{key}={_param(value)}" for key, value in (defaults | settings.params).items())
        print_report(f"{name:<{width}}{task.summary}".rstrip())
        for line in [
            *textwrap.wrap(params, 100 - width, break_long_words=False, break_on_hyphens=False),
            str(task.origin.file) + " (in place of the built-in one)" * bool(TASKS.notices(name)),
        ]:
            print_report(" " * width + line)
    if faults:
        raise InputError("\n".join(faults))


def _param(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, separators=(",", ":"))
