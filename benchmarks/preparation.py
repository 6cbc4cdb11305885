"""Training on generated corpora that are large: the memory, and the time to start and to resume.

    python benchmarks/preparation.py [--text-mb 2000] [--pairs 10000000]

It prints one JSON object for each start. A time is the command's, up to the line that starts training, or
for a resumed run up to its next step. Memory is the peak of the anonymous memory of the process and its
workers, without the pages of mapped files, which the system can take back. It needs Linux.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from processes import SEQYARD, changes
from seqyard.runs.files import checksum

_WORDS, _LINES = 50_000, 100_000


def chunks(task: str) -> Iterator[str]:
    """Lines of 8 to 20 made-up words. For pairs they have 4 to 12, and each word has one translation."""
    rng = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    sides = [
        np.array(["".join(rng.choice(letters, size)) for size in rng.integers(2, 9, _WORDS)], object)
        for _ in range(2 if task == "pairs" else 1)
    ]
    shares = 1 / np.arange(1, _WORDS + 1)
    drawn = rng.choice(_WORDS, 10**7, p=shares / shares.sum())
    while True:
        ends = rng.integers(*((4, 13) if task == "pairs" else (8, 21)), _LINES).cumsum().tolist()
        ids, spans = drawn[rng.integers(len(drawn), size=ends[-1])], list(map(slice, [0, *ends], ends))
        texts = (map(" ".join, map(side[ids].tolist().__getitem__, spans)) for side in sides)
        yield "\n".join(map("\t".join, zip(*texts, strict=True))) + "\n"


def write_corpus(path: Path, task: str, size: int) -> None:
    """`size` counts pairs, or bytes of text."""
    with path.open("w") as file:
        for chunk in chunks(task):
            file.write("".join(chunk.splitlines(keepends=True)[:size]) if task == "pairs" else chunk[:size])
            if (size := size - (_LINES if task == "pairs" else len(chunk))) <= 0:
                return


def own_megabytes(pid: int) -> float:
    """Of a process and its children."""
    total = 0.0
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError, IndexError):
            if f"Pid:\t{pid}\n" in (text := status.read_text()):  # Or PPid
                total += int(text.split("RssAnon:")[1].split()[0]) / 1e3
    return total


def watched(arguments: list[str], folder: Path, mark: str, steps: int) -> dict[str, float]:
    """Trains until `steps` are logged and stops. The time is until standard error first holds `mark`."""
    log, seconds, peak = folder / "log", 0.0, 0.0
    environment = {**os.environ, "SEQYARD_CACHE": str(folder / "cache")}
    started = time.perf_counter()
    with (
        log.open("w") as errors,
        subprocess.Popen([*SEQYARD, "train", *arguments], stderr=errors, env=environment) as process,
    ):
        while f"step {steps}/" not in (said := log.read_text()):
            if process.poll() is not None:
                sys.exit(said)
            seconds = seconds or (mark in said) * (time.perf_counter() - started)
            peak = max(peak, own_megabytes(process.pid))
            time.sleep(0.1)
        seconds = seconds or time.perf_counter() - started
        process.terminate()
    return {"seconds": round(seconds, 1), "own_mb": round(peak)}


def moved_to(run: Path, step: int) -> None:
    """Renumbers the latest checkpoint, in place of the hours that it would take to train so far."""
    folder = run / "checkpoints"
    record = json.loads(max(folder.glob("step-*.json"), key=lambda path: path.stat().st_mtime_ns).read_text())
    for ending, key in (("weights.h5", "weights"), ("state.npz", "state")):
        file = (folder / f"step-{record['step']}.{ending}").rename(folder / f"step-{step}.{ending}")
        assert checksum(file) == record[key]
    for old in folder.glob("step-*.json"):
        old.unlink()
    (folder / f"step-{step}.json").write_text(json.dumps({**record, "step": step}))


def arguments_for(task: str, run: Path, log_every: int) -> list[str]:
    never = (f"training.{key}=1000000" for key in ("steps", "eval_every", "checkpoint_every"))
    return ["--task", task, "--run", str(run), *changes(f"training.log_every={log_every}", *never)]


def resumes(task: str, run: Path, folder: Path) -> Iterator[dict[str, Any]]:
    for step in (100, 100_000):
        moved_to(run, step)
        found = watched(["--run", str(run), "--resume"], folder, f"step {step + 5}/", step + 5)
        yield {"task": task, "resumed_at": step, **found}


def measure(task: str, largest: int, tiny: int) -> Iterator[dict[str, Any]]:
    for size in (tiny, largest // 8, largest):
        with TemporaryDirectory() as name:
            folder = Path(name)
            write_corpus(data := folder / ("pairs.tsv" if task == "pairs" else "text.txt"), task, size)
            for start in ("first", "second") if size == largest else ("first",):
                arguments = [*arguments_for(task, folder / start, 5), "--data", str(data)]
                found = watched(arguments, folder, "Training ", 5)
                cache = sum(file.stat().st_size for file in (folder / "cache").rglob("*")) // 10**6
                yield {"task": task, "size": size, "start": start, **found, "cache_mb": cache}
            if size == largest:
                yield from resumes(task, folder / "second", folder)


def generator() -> Iterator[dict[str, Any]]:
    with TemporaryDirectory() as name:
        watched(arguments_for("sort", run := Path(name, "run"), 5), Path(name), "Training ", 5)
        yield from resumes("sort", run, Path(name))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text-mb", type=int, default=2000, help="0 leaves text out")
    parser.add_argument("--pairs", type=int, default=10_000_000, help="0 leaves pairs out")
    options = parser.parse_args()
    for task, size, tiny in (("text", options.text_mb * 10**6, 100_000), ("pairs", options.pairs, 1000)):
        for record in measure(task, size, tiny) if size else ():
            print(json.dumps(record), flush=True)
    for record in generator():
        print(json.dumps(record), flush=True)
