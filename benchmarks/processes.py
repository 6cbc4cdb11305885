"""Running a command for its output, time and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

SEQYARD = [sys.executable, "-m", "seqyard"]
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}


class Finished(NamedTuple):
    result: Any  # The last line of its output, as JSON
    seconds: float
    peak_mb: int


def run(*command: object) -> Finished:
    """Exits if the command fails. It can import the modules of this folder."""
    words = list(map(str, command))
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(words, stdout=output, stderr=errors, env=ENVIRONMENT)
        peak_mb = wait(process)
        seconds = time.perf_counter() - started
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(words)} failed:\n{errors.read()[-2000:]}")
        return Finished(json.loads(output.readlines()[-1]), seconds, peak_mb)


def wait(process: "subprocess.Popen[Any]") -> int:
    """Returns the process's peak memory in MB."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return round(usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))


def changes(*settings: str) -> list[str]:
    return [word for setting in settings for word in ("--set", setting)]
