"""Checks each backend that has a GPU, and times it beside PyTorch. `make test-gpu` runs it.

It prints one line for each check, and exits with 1 if any has failed.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from processes import ENVIRONMENT, SEQYARD, changes
from step_times import in_turns, script, seqyard_train
from workloads import PRECISIONS

Check = tuple[str, bool, object]  # What was checked, whether it held, and what was found

HERE = Path(__file__).parent
ON_CPU = {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}
BARS = {"addition": ("sequence_error", 0.001), "sort": ("sequence_error", 0.001), "ptb": ("perplexity", 95.0)}
SMALL_PAIRS = ("model.dropout=0", "model.units=8", "model.embedding=8", "decoding.beam=1")
FAULTS = {"label": "labels_in_range", "mask": "mask_sum", "input": "loss_finite"}
WAYS = (
    "jit=true",
    "jit=false",
    "accumulate=3",
    "tf32=true",
    "deterministic=true",
    "precision=bfloat16_products",
    "precision=bfloat16",
    "precision=float16",
)
CLOSE = 0.02  # Enough for half precision


def seqyard(*arguments: object, **environment: str) -> "subprocess.CompletedProcess[str]":
    command = [*SEQYARD, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT | environment)


def metrics(*arguments: object, **environment: str) -> Any:
    """Every figure of a command that fails is NaN, which passes no check."""
    done = seqyard(*arguments, "--json", **environment)
    if done.returncode:
        print(done.stderr[-2000:], file=sys.stderr)
        return dict.fromkeys(("loss", "sequence_error", "perplexity"), math.nan)
    return json.loads(done.stdout)


def results(scratch: Path, task: str, data: list[str]) -> list[Check]:
    name, bar = BARS[task]
    metrics("train", "--task", task, "--run", scratch / task, *data)
    gpu, cpu = (metrics("evaluate", scratch / task, "--split", "test", **where) for where in ({}, ON_CPU))
    same = math.isclose(gpu["loss"], cpu["loss"], rel_tol=CLOSE, abs_tol=1e-4)
    return [
        (f"{task}: test {name} is at most {bar}", gpu[name] <= bar, gpu[name]),
        (f"{task}: the CPU scores those weights alike", same, [gpu["loss"], cpu["loss"]]),
    ]


def agreement(scratch: Path, name: str, way: str) -> list[Check]:
    """The loss after a few steps from the same seed."""
    task = {
        "sort": ["--task", "sort", *changes("model.name=rnn", "model.units=16")],
        "pairs": ["--task", "pairs", "--data", str(scratch / "words.tsv"), *changes(*SMALL_PAIRS)],
        "masks": ["--task", "holes", "--plugins", str(HERE / "gpu_plugin.py"), *changes("model.name=masked")],
    }[name]
    common = ["train", *task, "--steps", 10, *changes("training.eval_examples=100", "board.show=curves")]
    own = changes(f"training.{way}")
    # Under XLA pairs are batched in another way, so the CPU has to use it too.
    cpu = metrics(*common, "--run", scratch / f"{name}-{way}-cpu", *own * way.startswith("jit"), **ON_CPU)
    gpu = metrics(*common, "--run", scratch / f"{name}-{way}", *own)
    same = math.isclose(gpu["loss"], cpu["loss"], rel_tol=CLOSE)
    return [(f"{name}, {way}: training agrees with the CPU", same, [gpu["loss"], cpu["loss"]])]


def assertion(scratch: Path, fault: str, jit: str) -> list[Check]:
    settings = changes(f"params.fault={fault}", f"training.jit={jit}")
    arguments = ["--task", "faulty", "--plugins", HERE / "gpu_plugin.py", *settings]
    done = seqyard("train", *arguments, "--run", scratch / f"{fault}-{jit}")
    stopped = done.returncode == 3 and f"'{FAULTS[fault]}' failed at step 30" in done.stderr
    return [
        (f"a faulty {fault}, jit={jit}: {FAULTS[fault]} stops training", stopped, f"exit {done.returncode}")
    ]


def checks(scratch: Path, ptb: list[str], jobs: int) -> Iterator[Check]:
    (scratch / "words.tsv").write_text("".join(f"{n}\t{str(n)[::-1]}\n" for n in range(0, 30_000, 37)))
    with ThreadPoolExecutor(jobs) as pool:
        started = [
            *(pool.submit(results, scratch, task, ptb if task == "ptb" else []) for task in BARS),
            *(pool.submit(agreement, scratch, *case) for case in product(("sort", "pairs", "masks"), WAYS)),
            *(pool.submit(assertion, scratch, *case) for case in product(FAULTS, ("false", "true"))),
        ]
        for done in as_completed(started):
            yield from done.result()


def speed(peer_python: Path, device: str) -> str:
    """Against PyTorch in the faster of its precisions."""
    precisions = ("float32", "bfloat16") if device == "cuda" else PRECISIONS
    starts = {
        one: script(peer_python, "-m", "peers.torch_step", "ptb-medium", device, one) for one in precisions
    }
    starts["seqyard"] = seqyard_train("ptb-medium", "training.devices=1")
    timings = in_turns(starts, 50 if device == "cuda" else 3, 5)
    times = {key: 1000 * statistics.median(timing.seconds) for key, timing in timings.items()}
    own, (peers, precision) = times["seqyard"], min((times[one], one) for one in precisions)
    return (
        f"a PTB medium step: {own:.1f} ms; PyTorch on {device} in {precision}, {peers:.1f} ms; "
        f"{peers / own:.2f} times as fast"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--ptb", help="the Penn Treebank's folder; by default it is downloaded")
    parser.add_argument("--backend", action="append", choices=["tensorflow", "jax"])
    parser.add_argument("--on-cpu", "--rehearse", action="store_true", help="go through it all with no GPU")
    parser.add_argument("--jobs", type=int, default=1, help="how many checks to run at once")
    options = parser.parse_args()
    held = []
    for backend in options.backend or ["tensorflow", "jax"]:
        ENVIRONMENT["KERAS_BACKEND"] = backend
        with TemporaryDirectory() as place:
            scratch, needed = Path(place), [] if options.on_cpu else ["--require-gpu"]
            probe = seqyard("train", "--task", "sort", "--steps", 1, "--run", scratch / "probe", *needed)
            said = [line for line in probe.stderr.splitlines() if line.startswith(("Training", "error"))]
            print(f"{backend}: {said[0] if said else probe.stderr}", flush=True)
            if probe.returncode:
                held += [] if probe.returncode == 2 else [False]
                continue
            ptb = ["--data", options.ptb] if options.ptb else []
            for what, ok, found in checks(scratch, ptb, options.jobs):
                held.append(ok)
                print(f"  {'ok    ' if ok else 'FAILED'} {what}: {found}", flush=True)
            print(f"  {speed(options.peers, 'cpu' if options.on_cpu else 'cuda')}", flush=True)
    if not (held and all(held)):
        sys.exit(f"{held.count(False)} of {len(held)} checks failed." if held else "No backend has a GPU.")


if __name__ == "__main__":
    main()
