"""The time of a training step: beside the peers, at ten times the length, and late in a run."""

import json
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from processes import SEQYARD, changes, run
from workloads import WARM_UP_STEPS, WORKLOADS, token_stream


def seqyard_step(name: str, steps: int, *settings: str) -> tuple[float, int]:
    """The median seconds of a step of `seqyard train`, making its batch included, and the peak memory."""
    work = WORKLOADS[name]
    with tempfile.TemporaryDirectory() as scratch:
        if work.features:
            arguments = ["--task", "sort", *changes("model.name=rnn", f"model.units={work.units}")]
            arguments += changes("optimizer.learning_rate=1e-4", "training.eval_examples=10")
        else:
            # With <eos> and <unk>, these make up the vocabulary.
            words = [f"w{index}" for index in token_stream(work.classes - 2)]
            Path(scratch, "train.txt").write_text(" ".join(words))
            Path(scratch, "valid.txt").write_text(" ".join(words[:20]))
            arguments = ["--config", name, "--data", scratch]
        arguments += changes(f"training.batch_size={work.batch}", "training.log_every=1", *settings)
        folder = Path(scratch, "run")
        done = run(*SEQYARD, "train", *arguments, "--steps", WARM_UP_STEPS + steps, "--run", folder, "--json")
        records = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
        seconds = [1 / record["steps_per_second"] for record in records if record["split"] == "train"]
    return statistics.median(seconds[WARM_UP_STEPS:]), done.peak_mb


def side_by_side(peer_python: Path, rounds: int) -> Iterator[dict[str, Any]]:
    """Each round runs all three in turn, so that a change in the machine's speed hits them alike."""
    for name, work in WORKLOADS.items():
        seconds: dict[str, list[float]] = {"seqyard": [], "keras": [], "torch": []}
        peak_mb, rates = {}, []
        for _ in range(rounds):
            rate = 0.0
            for library, times in seconds.items():
                if library == "seqyard":
                    step, peak_mb[library] = seqyard_step(name, work.timed_steps)
                else:
                    done = run(
                        peer_python if library == "torch" else sys.executable,
                        "-m",
                        f"peers.{library}_step",
                        name,
                    )
                    step, peak_mb[library] = done.result["seconds"], done.peak_mb
                    rate = max(rate, done.result["flops_a_second"])
                times.append(step)
            rates.append(rate)
        for library, times in seconds.items():
            ratios = [other / own for other, own in zip(times, seconds["seqyard"], strict=True)]
            shares = [work.flops() / step / rate for step, rate in zip(times, rates, strict=True)]
            yield {
                "work": name,
                "library": library,
                "ms": _summary([1000 * step for step in times], 1),
                "times_seqyards": _summary(ratios, 2),
                # Seqyard skips sort's padding, so there the count of operations does not apply.
                **({} if work.features else {"share_of_matmul_rate": _summary(shares, 2)}),
                "matmul_gflops": round(statistics.median(rates) / 1e9),
                "peak_mb": peak_mb[library],
            }


def scaling() -> Iterator[dict[str, Any]]:
    for name, key, usual in (("ptb-small", "params.num_steps", 20), ("sort-512", "params.max_length", 15)):
        for factor in (1, 5, 10):
            step, peak_mb = seqyard_step(name, 2 + 20 // factor, f"{key}={factor * usual}")
            yield {"work": name, key: factor * usual, "ms": round(1000 * step), "peak_mb": peak_mb}
    for steps in (300, 3000):
        step, peak_mb = seqyard_step("sort-512-batch-16", steps, "model.units=128")
        yield {"work": "sort-128", "steps": steps, "ms": round(1000 * step), "peak_mb": peak_mb}


def _summary(values: list[float], digits: int) -> dict[str, float]:
    return {
        name: round(of(values), digits)
        for name, of in (("median", statistics.median), ("min", min), ("max", max))
    }
