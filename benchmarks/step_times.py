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
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from processes import ENVIRONMENT, SEQYARD, changes, wait
from workloads import MATMUL_SIZE, WORKLOADS, token_stream

_WARM_UP_STEPS = 3


class Contender:
    """A process that logs its steps to `log`, and runs only when it is asked to."""

    def __init__(self, command: Sequence[object], log: Path) -> None:
        self._log, self._errors = log, log.parent.parent / f"{log.parent.name}.{log.stem}.errors"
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
        self._process.kill()
        self.peak_mb = wait(self._process)

    def _records(self) -> list[bytes]:
        return self._log.read_bytes().split(b"\n")[:-1] if self._log.exists() else []


def seqyard_train(name: str, scratch: Path, *settings: str) -> Contender:
    """`seqyard train` on a workload. Its time for a step includes the checks and waiting for the batch."""
    work = WORKLOADS[name]
    scratch.mkdir()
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


def side_by_side(peer_python: Path, rounds: int, names: Iterable[str]) -> Iterator[dict[str, Any]]:
    for name in names:
        work = WORKLOADS[name]
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(TemporaryDirectory()), "work")
            contenders = {"seqyard": stack.enter_context(closing(seqyard_train(name, scratch)))}
            peers: dict[str, list[object]] = {
                "keras": [sys.executable, "-m", "peers.keras_step", name],
                "torch": [peer_python, "-m", "peers.torch_step", name],
                "matmul": [peer_python, "-m", "peers.matmul"],
            }
            for library, command in peers.items():
                log = scratch / f"{library}.jsonl"
                contenders[library] = stack.enter_context(closing(Contender([*command, log], log)))
            turns = [
                {key: one.turn(work.steps_a_round) for key, one in contenders.items()} for _ in range(rounds)
            ]
        rates = [2 * MATMUL_SIZE**3 / turn["matmul"] for turn in turns]
        for library in ("seqyard", "keras", "torch"):
            shares = [work.flops() / turn[library] / rate for turn, rate in zip(turns, rates, strict=True)]
            yield {
                "work": name,
                "library": library,
                "ms": summary([1000 * turn[library] for turn in turns], 1),
                "times_seqyards": summary([turn[library] / turn["seqyard"] for turn in turns], 2),
                # Seqyard skips sort's padding, so there the count of operations does not apply.
                **({} if work.features else {"share_of_matmul_rate": summary(shares, 2)}),
                "matmul_gflops": round(statistics.median(rates) / 1e9),
                "peak_mb": contenders[library].peak_mb,
            }


def scaling() -> Iterator[dict[str, Any]]:
    for name, key, usual in (("ptb-small", "params.num_steps", 20), ("sort-512", "params.max_length", 15)):
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(TemporaryDirectory()))
            contenders = {
                n: stack.enter_context(closing(seqyard_train(name, scratch / str(n), f"{key}={n}")))
                for n in (usual, 5 * usual, 10 * usual)
            }
            turns = [{n: one.turn(2) for n, one in contenders.items()} for _ in range(3)]
        for n, one in contenders.items():
            yield {
                "work": name,
                key: n,
                "ms": summary([1000 * turn[n] for turn in turns], 1),
                "peak_mb": one.peak_mb,
            }
    for steps in (300, 3000):
        with TemporaryDirectory() as place:
            with closing(seqyard_train("sort-512-batch-16", Path(place, "work"), "model.units=128")) as one:
                one.turn(steps)
            yield {"work": "sort-128", "steps": steps, "peak_mb": one.peak_mb}


def summary(values: list[float], digits: int) -> dict[str, float]:
    measures: dict[str, Any] = {"median": statistics.median, "min": min, "max": max}
    return {name: round(measure(values), digits) for name, measure in measures.items()}
