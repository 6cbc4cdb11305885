"""Times a training step of `mamba2` and `deltanet`: python benchmarks/mixers.py --peers PYTHON

A step is the gradient of one layer's mean squared output, for its weights and its input. The contenders take
turns. It prints one JSON object a result. Run it on a quiet machine.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from step_times import in_turns, script

WIDTH, LENGTH = 256, 1024


def side_by_side(name: str, peer_python: Path, batch: int, rounds: int) -> Iterator[dict[str, Any]]:
    ours, theirs = (sys.executable, "-m", "mixer_step"), (peer_python, "-m", "peers.transformers_mixers")
    forms = {
        "chunks": (*ours, "chunks", LENGTH),
        "the layer, a step at a time": (*ours, "steps", LENGTH),
        "only its recurrence, a step at a time": (*ours, "recurrence", LENGTH),
        "chunks, ten times the length": (*ours, "chunks", 10 * LENGTH),
        "chunks, 32 steps": (*ours, "chunks", 32),  # Its memory is that of the libraries.
        "transformers": (*theirs, LENGTH),
    }
    starts = {form: script(*command, name, batch, WIDTH) for form, command in forms.items()}
    timings = in_turns(starts, 2, rounds)
    for form, timing in timings.items():
        yield {"mixer": name, "form": form, **timing.report(times_chunks=timings["chunks"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", type=Path, required=True, metavar="PYTHON", help="one that has the peers")
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in ("mamba2", "deltanet"):
        for result in side_by_side(name, options.peers, options.batch, options.rounds):
            print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
