"""What `seqyard runs` and `seqyard tasks` print."""

import json
import textwrap
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from seqyard.api.listing import Listed
from seqyard.api.settings import resolve_settings
from seqyard.errors import InputError
from seqyard.kinds.metrics import LOSS
from seqyard.kinds.registry import KINDS
from seqyard.plugin.discovery import discover
from seqyard.plugin.task import TASKS
from seqyard.reporting.results import one_line


def run_table(runs: list[Listed]) -> str:
    rows = [["run", "task", "state", "step", "best", "settings that differ"], *map(_cells, runs)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    )


def _cells(run: Listed) -> list[str]:
    step = "" if run.step is None else str(run.step) if run.step == run.steps else f"{run.step}/{run.steps}"
    best = "" if run.best is None else f"{run.best_metric} {run.best:{_style(run.best_metric)}}"
    settings = " ".join(f"{key}={_shown(key, value)}" for key, value in run.settings.items())
    return [
        one_line(cell) for cell in (run.run, run.task or "", run.state, step, best, run.error or settings)
    ]


def _style(name: str | None) -> str:
    """No plugin is loaded for this table, so a plugin's own metric is shown as any number is."""
    metrics = (metric for kind in map(KINDS.get, KINDS.names()) for metric in kind.metrics)
    return next((metric for metric in metrics if metric.name == name), LOSS).style


def _shown(key: str, value: Any) -> str:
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
        print(f"{name:<{width}}{task.summary}".rstrip())
        for line in [
            *textwrap.wrap(params, 100 - width, break_long_words=False, break_on_hyphens=False),
            str(task.origin.file) + " (in place of the built-in one)" * bool(TASKS.notices(name)),
        ]:
            print(" " * width + line)
    if faults:
        raise InputError("\n".join(faults))


def _param(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, separators=(",", ":"))
