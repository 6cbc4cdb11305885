"""The time of a training step: beside the peers, at ten times the length, and late in a run.

The contenders are paused and let run in turns of about a second, so that a change in the machine's
speed hits them alike.
"""

import json
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from processes import ENVIRONMENT, SEQYARD, changes, wait
from workloads import MATMUL_SIZE, PRECISIONS, WORKLOADS, token_stream

_WARM_UP_STEPS = 3


class Contender:
    """A process that logs its steps to `log`, and runs only when it is asked to."""

    def __init__(self, command: Sequence[object], log: Path) -> None:
        self._log, self._errors = log, log.parent.with_suffix(".errors")
        with self._errors.open("w") as errors:
            self._process = subprocess.Popen(list(map(str, command)), stderr=errors, env=ENVIRONMENT)
        self.turn(_WARM_UP_STEPS)

    def turn(self, steps: int) -> float:
        """The median seconds of `steps` steps. The one that was paused is left out."""
        first = len(self._records()) + 1
        self._process.send_signal(signal.SIGCONT)
        while len(self._records()) < first + steps:
            if self._process.poll() is not None:
                sys.exit(self._errors.read_text()[-2000:])
            time.sleep(0.05)
        self._process.send_signal(signal.SIGSTOP)
        return statistics.median(
            1 / float(json.loads(line)["steps_per_second"]) for line in self._records()[first:]
        )

    def close(self) -> None:
        if self._process.poll() is None:  # One that has failed must be left to tell why.
            self._process.kill()
            self.peak_mb = wait(self._process)

    def _records(self) -> list[bytes]:
        return self._log.read_bytes().split(b"\n")[:-1] if self._log.exists() else []


Start = Callable[[Path], Contender]  # From an empty folder of its own


class Timing(NamedTuple):
    seconds: list[float]  # A step's, in each round
    peak_mb: int

    def report(self, **others: "Timing") -> dict[str, Any]:
        """Its figures, and under each keyword how many times as long it took as that other."""
        ratios = {
            name: _summary([own / theirs for own, theirs in zip(self.seconds, other.seconds, strict=True)], 2)
            for name, other in others.items()
        }
        return {"ms": _summary([1000 * one for one in self.seconds], 1), **ratios, "peak_mb": self.peak_mb}


def in_turns(starts: Mapping[Any, Start], steps: int, rounds: int, work_a_step: int = 1) -> dict[Any, Timing]:
    """Starts the contenders in order, and lets each take `steps` steps a round."""
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        contenders = {}
        for at, (key, start) in enumerate(starts.items()):
            (folder := Path(scratch, str(at))).mkdir()
            contenders[key] = stack.enter_context(closing(start(folder)))
        turns = [{key: one.turn(steps) for key, one in contenders.items()} for _ in range(rounds)]
    return {
        key: Timing([turn[key] / work_a_step for turn in turns], one.peak_mb)
        for key, one in contenders.items()
    }


def script(*command: object) -> Start:
    """A command whose last argument will be its log."""
    return lambda folder: Contender([*command, folder / "log.jsonl"], folder / "log.jsonl")


def seqyard_train(name: str, *settings: str) -> Start:
    """`seqyard train` on a workload. Its time for a step includes the checks and waiting for the batch."""
    return lambda folder: _training(name, folder, settings)


def _training(name: str, scratch: Path, settings: Sequence[str]) -> Contender:
    work = WORKLOADS[name]
    if work.features:
        arguments = ["--task", "sort", *changes("model.name=rnn", f"model.units={work.units}")]
        arguments += changes("optimizer.learning_rate=1e-4", "training.eval_examples=10")
    else:
        words = [f"w{index}" for index in token_stream(work.classes - 2)]  # <eos> and <unk> are the others.
        (scratch / "train.txt").write_text(" ".join(words))
        (scratch / "valid.txt").write_text(" ".join(words[:20]))
        arguments = ["--config", name, "--data", str(scratch)]
    never = (f"training.{key}=1000000" for key in ("steps", "eval_every", "checkpoint_every"))
    arguments += changes(f"training.batch_size={work.batch}", "training.log_every=1", *never, *settings)
    return Contender([*SEQYARD, "train", *arguments, "--run", scratch / "run"], scratch / "run/metrics.jsonl")


def own_precisions() -> tuple[str, ...]:
    """Where the default may be bfloat16, float32 is timed as well."""
    return ("auto", "float32") if len(PRECISIONS) > 1 else ("auto",)


def results(work: str, timings: Mapping[tuple[str, str], Timing]) -> Iterator[dict[str, Any]]:
    """From each library's timing in each precision. Its `fastest` is the one to compare with."""
    medians = {key: statistics.median(timing.seconds) for key, timing in timings.items()}
    for (library, precision), timing in timings.items():
        least = min(median for key, median in medians.items() if key[0] == library)
        yield {
            "work": work,
            "library": library,
            "precision": precision,
            "fastest": medians[library, precision] == least,
            **timing.report(times_seqyards=timings["seqyard", "auto"]),
        }


def side_by_side(peer_python: Path, rounds: int, names: Iterable[str]) -> Iterator[dict[str, Any]]:
    for name in names:
        work = WORKLOADS[name]
        starts: dict[Any, Start] = {
            **{
                ("seqyard", one): seqyard_train(name, f"training.precision={one}") for one in own_precisions()
            },
            ("keras", "float32"): script(sys.executable, "-m", "peers.keras_step", name),
            **{
                ("torch", one): script(peer_python, "-m", "peers.torch_step", name, "cpu", one)
                for one in PRECISIONS
            },
            "matmul": script(peer_python, "-m", "peers.matmul"),
        }
        timings = in_turns(starts, work.steps_a_round, rounds)
        rate = 2 * MATMUL_SIZE**3 / statistics.median(timings.pop("matmul").seconds)  # In float32
        for result in results(name, timings):
            share = round(1000 * work.flops() / result["ms"]["median"] / rate, 2)
            # Seqyard skips sort's padding, so there the count of operations does not apply.
            shares = {} if work.features else {"share_of_matmul_rate": share}
            yield {**result, **shares, "matmul_gflops": round(rate / 1e9)}


def scaling() -> Iterator[dict[str, Any]]:
    for name, key, usual in (("ptb-small", "params.num_steps", 20), ("sort-512", "params.max_length", 15)):
        starts = {n: seqyard_train(name, f"{key}={n}") for n in (usual, 5 * usual, 10 * usual)}
        for n, timing in in_turns(starts, 2, 3).items():
            yield {"work": name, key: n, **timing.report()}
    for steps in (300, 3000):
        (timing,) = in_turns(
            {steps: seqyard_train("sort-512-batch-16", "model.units=128")}, steps, 1
        ).values()
        yield {"work": "sort-128", "steps": steps, "peak_mb": timing.peak_mb}


def _summary(values: list[float], digits: int) -> dict[str, float]:
    measures: dict[str, Any] = {"median": statistics.median, "min": min, "max": max}
    return {name: round(measure(values), digits) for name, measure in measures.items()}
