"""What `seqyard runs` prints."""

import json
from pathlib import Path
from typing import Any

from rich.cells import cell_len

from seqyard.api.listing import Listed
from seqyard.reporting.summary import one_line, shown_score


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
    best = "" if run.best is None else f"{run.best_metric} {shown_score(run.best_metric or '', run.best)}"
    settings = " ".join(f"{key}={_shown(key, value)}" for key, value in run.settings.items())
    return [
        one_line(cell) for cell in (run.run, run.task or "", run.state, step, best, run.error or settings)
    ]


def _shown(key: str, value: Any) -> str:
    if key == "data":
        return ",".join(str(Path(*Path(entry.partition("=")[2]).parts[-2:])) for entry in value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
