"""Answers far past the trained sizes: `python benchmarks/long_inputs.py RUN`, for addition or sort.

It prints how many are wrong, as one JSON object.
"""

import argparse
import json
import random
from collections.abc import Iterator

import numpy as np

import seqyard

SIZE = 1000  # Digits, or values


def long_carries(count: int, rng: random.Random) -> Iterator[tuple[str, str]]:
    """Two numbers whose carry runs through every column. In turn, one has one digit, some, and all."""
    for at in range(count):
        digits = (1, rng.randint(2, SIZE), SIZE)[at % 3]
        small = rng.randrange(10**digits // 10) * 10 + rng.randint(1, 9)
        numbers = rng.sample([small, 10**SIZE - small + rng.randrange(small % 10)], 2)
        yield " + ".join(map(str, numbers)), str(sum(numbers))


def long_lists(count: int, rng: random.Random) -> Iterator[tuple[str, str]]:
    for _ in range(count):
        words = [str(np.float32(rng.gauss())) for _ in range(SIZE)]
        yield " ".join(words), " ".join(sorted(words, key=float))


def count_wrong(run: seqyard.Run, count: int | None = None, seed: int = 0) -> dict[str, int]:
    make, usual = (long_carries, 1000) if run.task.name == "addition" else (long_lists, 200)
    lines, wanted = zip(*make(count or usual, random.Random(seed)), strict=True)
    return {"wrong": sum(map(str.__ne__, run.predict(lines), wanted)), "of": len(lines)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    print(json.dumps(count_wrong(seqyard.load(parser.parse_args().run))))
