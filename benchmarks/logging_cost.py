"""The share of a run's time that goes to TensorBoard.

    python benchmarks/logging_cost.py --task sort        any arguments of `seqyard train`

It times all that `board.show=nothing` leaves out, within one run, since whole runs differ from each
other by more than that. Only the step's check of whether to sample its gradients escapes it.
"""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from seqyard.startup import load_engine

seconds: Counter[str] = Counter()


def timed(owner: type, name: str) -> None:
    method: Callable[..., Any] = getattr(owner, name)

    def timing(*arguments: Any) -> Any:
        started = time.perf_counter()
        result = method(*arguments)
        seconds[f"{owner.__name__}.{name}"] += time.perf_counter() - started  # type: ignore[assignment]
        return result

    setattr(owner, name, timing)


def main() -> None:
    load_engine()
    from seqyard.cli.commands import app
    from seqyard.reporting.board import Board
    from seqyard.reporting.overview import Overview
    from seqyard.training.inspection import Inspector

    for name in ("began", "logged", "validated", "inspected", "best_chosen"):
        timed(Board, name)
        timed(Overview, name)
    timed(Inspector, "__init__")
    timed(Inspector, "__call__")
    with TemporaryDirectory() as scratch, redirect_stdout(sys.stderr):
        started = time.perf_counter()
        app(["train", *sys.argv[1:], "--run", str(Path(scratch, "run"))], standalone_mode=False)
        whole = time.perf_counter() - started
    parts = {name: round(value, 2) for name, value in seconds.most_common(3)}
    print(json.dumps({"seconds": round(whole, 1), "share": round(seconds.total() / whole, 3), **parts}))


if __name__ == "__main__":
    main()
