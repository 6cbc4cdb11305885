"""Times fine-tuning and prediction beside transformers, with the same checkpoint and the same batches.

Run as `python -m fine_tuning WORK DATA BATCHES LOG`, it is Seqyard's side, and writes the batches.
"""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from step_times import Contender, summary
from workloads import repeat

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
# Each work's task, data, checkpoint, and how many batches are timed together
WORKS = {
    "minilm-step": ("classify", "banking77", MINILM, 6),
    "minilm-predict": ("classify", "banking77", MINILM, 12),
    "t5-step": ("pairs", "multi30k", "google-t5/t5-small", 2),
    "gpt2-step": ("text", "shakespeare", "distilbert/distilgpt2", 1),
}


def side_by_side(peer_python: Path, data: Path, rounds: int) -> Iterator[dict[str, Any]]:
    for work, (_, _, name, count) in WORKS.items():
        with ExitStack() as stack:
            scratch = Path(stack.enter_context(TemporaryDirectory()), "work")
            scratch.mkdir()
            commands: dict[str, list[object]] = {
                "seqyard": [sys.executable, "-m", "fine_tuning", work, data],
                "transformers": [peer_python, "-m", "peers.transformers_step", work, name],
            }
            contenders = {}
            for library, command in commands.items():
                log = scratch / f"{library}.jsonl"
                started = Contender([*command, scratch / "batches.npz", log], log)
                contenders[library] = stack.enter_context(closing(started))
            turns = [{key: one.turn(1) / count for key, one in contenders.items()} for _ in range(rounds)]
        for library, one in contenders.items():
            yield {
                "work": work,
                "library": library,
                "ms": summary([1000 * turn[library] for turn in turns], 1),
                "times_seqyards": summary([turn[library] / turn["seqyard"] for turn in turns], 2),
                "peak_mb": one.peak_mb,
            }


def main(work: str, data_folder: str, batch_file: str, log: str) -> None:
    from seqyard.models.building import build_model
    from seqyard.models.compiling import compile_for
    from seqyard.models.pretrained.weights import load_pretrained
    from seqyard.pretrained.hub import ModelFiles
    from seqyard.runs.settings import open_data
    from seqyard.training.step import TrainStep

    task, folder, name, count = WORKS[work]
    overrides = {"pretrained": name, **({"params.source": "de"} if task == "pairs" else {})}
    settings, opened = open_data(task, None, Path(data_folder, folder), overrides, ())
    data = opened()
    model = build_model(settings.model, data.prepare()[0])
    load_pretrained(model, ModelFiles(name), quiet=True)
    batches = list(islice(data.training_batches(0), count))
    arrays: dict[str, Any] = {
        f"{key}_{at}": getattr(batch, key)
        for at, batch in enumerate(batches)
        for key in ("inputs", "seq_length", "labels")
    }
    np.savez(batch_file, classes=model.shapes.classes, count=count, **arrays)
    kind = data.task.kind
    step = TrainStep(model, kind.objective(data), settings, any_length=kind.any_length)
    predict = compile_for(model, lambda features: model(features)[0], any_length=True)

    def run() -> float:
        if work.endswith("predict"):
            return sum(float(predict(dict(batch.x)).mean()) for batch in batches)
        return sum(float(step(batch, 1e-5).losses.sum()) for batch in batches)

    repeat(run, log)


if __name__ == "__main__":
    main(*sys.argv[1:])
