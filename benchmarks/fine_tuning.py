"""Times fine-tuning and prediction beside transformers, with the same checkpoint and the same batches.

Run as `python -m fine_tuning WORK DATA BATCHES PRECISION LOG`, it is Seqyard's side, and writes the batches.
"""

import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from step_times import in_turns, own_precisions, results, script
from workloads import PRECISIONS, repeat

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
# Each work's task, data, checkpoint, and how many batches are timed together
WORKS = {
    "minilm-step": ("classify", "banking77", MINILM, 6),
    "minilm-predict": ("classify", "banking77", MINILM, 12),
    "t5-step": ("pairs", "multi30k", "google-t5/t5-small", 2),
    "gpt2-step": ("text", "shakespeare", "distilbert/distilgpt2", 1),
    "smollm2-lora-step": ("pairs", "geoquery-sql", "HuggingFaceTB/SmolLM2-135M-Instruct", 1),
}


def side_by_side(
    peer_python: Path, data: Path, rounds: int, works: Iterable[str]
) -> Iterator[dict[str, Any]]:
    for work in works:
        *_, name, count = WORKS[work]
        with TemporaryDirectory() as scratch:
            batches = Path(scratch, "batches.npz")
            ours = sys.executable, "-m", "fine_tuning", work, data, batches
            theirs = peer_python, "-m", "peers.transformers_step", work, name, batches
            starts = {("seqyard", one): script(*ours, one) for one in own_precisions()}
            starts |= {("transformers", one): script(*theirs, one) for one in PRECISIONS}
            yield from results(work, in_turns(starts, 1, rounds, count))


def main(work: str, data_folder: str, batch_file: str, precision: str, log: str) -> None:
    from seqyard.startup import load_engine

    load_engine()
    from seqyard.models.building import build_model
    from seqyard.models.compiling import compile_for
    from seqyard.models.pretrained.weights import load_pretrained
    from seqyard.pretrained.hub import ModelFiles
    from seqyard.runs.settings import open_data
    from seqyard.training.distributed.cluster import Cluster
    from seqyard.training.precision import with_chosen_precision
    from seqyard.training.step import TrainStep

    task, folder, name, count = WORKS[work]
    overrides = {
        "pretrained": name,
        "model.lora_rank": 16 * ("lora" in work),
        "training.precision": precision,
    }
    overrides |= {"params.source": "de"} if folder == "multi30k" else {}
    settings, opened = open_data(task, None, Path(data_folder, folder), overrides, ())
    data = opened()
    model = build_model(settings.model, data.prepare()[0])
    load_pretrained(model, ModelFiles(name), quiet=True)
    settings = with_chosen_precision(settings, model, Cluster())
    batches = list(islice(data.training_batches(0), count))
    arrays: dict[str, Any] = {
        f"{key}_{at}": values for at, batch in enumerate(batches) for key, values in _for_peer(batch).items()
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


def _for_peer(batch: Any) -> dict[str, Any]:
    """Chats become whole rows, with -1 for each label that is not scored."""
    if "prefix" not in batch.x:
        return {key: getattr(batch, key) for key in ("inputs", "seq_length", "labels")}
    rows = [batch.tokens(row) for row in range(len(batch))]
    lengths = np.array([len(ids) - 1 for ids, _ in rows])
    inputs, labels = np.zeros((len(rows), lengths.max()), int), np.full((len(rows), lengths.max()), -1)
    for row, (ids, scored) in enumerate(rows):
        inputs[row, : lengths[row]], labels[row, : lengths[row]] = ids[:-1], np.where(scored, ids, -1)[1:]
    return {"inputs": inputs, "seq_length": lengths, "labels": labels}


if __name__ == "__main__":
    main(*sys.argv[1:])
