"""How long each command takes to its first answer or step, as a multiple of importing the engine.

    python benchmarks/start_up.py RUN LINE [--rounds N]

It prints one JSON object a command. Keras also imports SciPy, pandas and scikit-learn if they are there, so
run it in an environment with and one without them.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import SEQYARD, changes

_IMPORT = "import tensorflow, keras"


def seconds(command: Sequence[str], line: str, first_step: Path) -> float:
    """Until the command has ended, or has written to `first_step`."""
    started = time.perf_counter()
    silent = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=silent, stderr=silent, text=True) as process:
        assert process.stdin
        with process.stdin as lines:
            lines.write(line + "\n")
        while process.poll() is None and not (first_step.exists() and first_step.stat().st_size):
            time.sleep(0.01)
        taken = time.perf_counter() - started
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed.")
        process.kill()
    return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    parser.add_argument("line", help="for the run to answer")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    times: dict[str, list[float]] = {}
    for _ in range(options.rounds):
        with TemporaryDirectory() as scratch:
            run, task = Path(scratch, "run"), ["--task", "addition"]
            commands = {
                _IMPORT: [sys.executable, "-c", _IMPORT],
                "predict": [*SEQYARD, "predict", options.run],
                "preview": [*SEQYARD, "preview", *task],
                "check": [*SEQYARD, "check", *task],
                "train": [*SEQYARD, "train", *task, "--run", str(run), *changes("training.log_every=1")],
            }
            for name, command in commands.items():
                times.setdefault(name, []).append(seconds(command, options.line, run / "metrics.jsonl"))
    for name, own in times.items():
        ratios = [round(one / plain, 2) for one, plain in zip(own, times[_IMPORT], strict=True)]
        print(json.dumps({"command": name, "seconds": round(statistics.median(own), 2), "ratios": ratios}))


if __name__ == "__main__":
    main()
