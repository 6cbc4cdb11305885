"""Times how long generated pairs take to prepare, at two sizes, and trains on each for 200 steps.

    python benchmarks/preparation.py [PAIRS]

The time is the command's, up to its first line of progress. It should grow no faster than the size.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from processes import SEQYARD, wait


def write_pairs(path: Path, count: int) -> None:
    """Sentences of 8 to 20 made-up words, each word with one translation."""
    rng = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    lexicon = [["".join(rng.choice(letters, rng.integers(2, 9))) for _ in range(50_000)] for _ in range(2)]
    with path.open("w") as file:
        for length in rng.integers(8, 21, count):
            words = (rng.zipf(1.2, length) % 50_000).tolist()
            print(*(" ".join(side[word] for word in words) for side in lexicon), sep="\t", file=file)


def measure(count: int, folder: Path) -> dict[str, int]:
    write_pairs(data := folder / "pairs.tsv", count)
    command = [*SEQYARD, "train", "--task", "pairs", "--data", str(data)]
    command += ["--steps", "200", "--set", "training.eval_every=200", "--run", str(folder / str(count))]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        first = process.stderr.readline()
        seconds = time.perf_counter() - started
        rest = process.stderr.read()
        peak_mb = wait(process)
    if process.returncode:
        sys.exit(first + rest)
    return {"pairs": count, "seconds_to_prepare": round(seconds), "peak_mb": peak_mb}


if __name__ == "__main__":
    largest = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with tempfile.TemporaryDirectory() as scratch:
        for size in (largest // 4, largest):
            print(json.dumps(measure(size, Path(scratch))), flush=True)
