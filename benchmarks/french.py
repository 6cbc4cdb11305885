"""Seqyard beside yoyodyne on French spelling to phonemes: time to a word error, and words a second."""

import json
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from processes import SEQYARD, Finished, changes, run
from workloads import BEAMS, DECODING_BATCH, FRENCH_ERROR, french, words_a_second

# The learning rate's schedule spans a run, so a run cannot be stopped early: these lengths are tried in turn.
STEPS = (800, 1100, 1400, 2000, 2800)


def _train(data: Path, folder: Path, steps: int, *settings: str) -> Finished:
    arguments = "--config", "pairs-quick", "--data", data, "--steps", steps, "--run", folder, "--json"
    return run(*SEQYARD, "train", *arguments, *changes("decoding.beam=1", *settings))


def time_to_error(peer_python: Path, data: Path) -> Iterator[dict[str, Any]]:
    peer = run(peer_python, "-m", "peers.yoyodyne_french", data, 20)
    shown = {key: peer.result[key] for key in ("seconds", "word_error_by_epoch")}
    yield {"library": "yoyodyne", **shown, "peak_mb": peer.peak_mb}
    with tempfile.TemporaryDirectory() as scratch:
        for steps in STEPS:
            done = _train(data, folder := Path(scratch, str(steps)), steps)
            error = run(*SEQYARD, "evaluate", folder, "--split", "test", "--json").result["sequence_error"]
            yield {
                "library": "seqyard",
                "steps": steps,
                "seconds": round(done.seconds),
                "word_error": error,
                "peak_mb": done.peak_mb,
            }
            if error <= FRENCH_ERROR:
                return


def decoding(peer_python: Path, data: Path) -> Iterator[dict[str, Any]]:
    """Each model is trained for two epochs or so, which is enough for answers of the right length."""
    peer = run(peer_python, "-m", "peers.yoyodyne_french", data, 2).result
    yield {"library": "yoyodyne", **{key: peer[key] for key in peer if key.startswith(("weights", "words"))}}
    # These are the weights of the attention model with one layer a side and embeddings of 128.
    units = min(range(1, 1000), key=lambda u: abs(16 * u * u + 1807 * u + 12_000 - peer["weights"]))
    sizes = ("encoder_layers=1", "decoder_layers=1", "embedding=128", f"units={units}")
    with tempfile.TemporaryDirectory() as folder:
        _train(data, Path(folder), 250, *(f"model.{size}" for size in sizes))
        yield {"library": "seqyard", **run(sys.executable, __file__, folder, data).result}


def _decoding(folder: str, data: Path) -> dict[str, Any]:
    import seqyard

    trained, words = seqyard.load(folder), [word for word, _ in french(data, "test")]
    rates = {
        f"words_a_second_beam_{beam}": words_a_second(
            partial(trained.predict, words, DECODING_BATCH, beam=beam)
        )
        for beam in BEAMS
    }
    return {"weights": trained.model.count_params(), **rates}


if __name__ == "__main__":
    print(json.dumps(_decoding(sys.argv[1], Path(sys.argv[2]))))
