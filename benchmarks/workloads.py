"""The work that Seqyard and its peers are timed on. It needs only NumPy, so every peer can import it."""

import json
import statistics
import time
from collections.abc import Callable, Iterator, Sized
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
WARM_UP_STEPS = 3
FRENCH_ERROR, BEAMS, DECODING_BATCH = 0.096, (1, 5), 64
MATMUL_SIZE = 2048


class Workload(NamedTuple):
    """An embedding (a dense layer if `features`), LSTM layers, and a softmax at every step."""

    batch: int
    length: int
    features: int  # 0 for token ids
    embedding: int
    units: int
    layers: int
    classes: int
    dropout: float
    optimizer: str  # "sgd" is at 1 on a loss summed over time, and "adam" at 1e-4 on the mean.
    clip_norm: float
    timed_steps: int

    def flops(self) -> int:
        """Of a step's matrix products: one forwards and two backwards for each weight."""
        recurrent = 4 * self.units * (self.embedding + (2 * self.layers - 1) * self.units)
        weights = self.features * self.embedding + recurrent + self.units * self.classes
        return 6 * weights * self.batch * self.length


WORKLOADS = {
    "ptb-medium": Workload(20, 35, 0, 650, 650, 2, 10_000, 0.5, "sgd", 5.0, 8),
    "ptb-small": Workload(20, 20, 0, 200, 200, 2, 10_000, 0.0, "sgd", 5.0, 30),
    "sort-512": Workload(64, 30, 1, 64, 512, 1, 15, 0.0, "adam", 1.0, 25),
    "sort-512-batch-16": Workload(16, 30, 1, 64, 512, 1, 15, 0.0, "adam", 1.0, 50),
}


def token_stream(classes: int) -> Array:
    """Every id at least once, with frequencies like those of words."""
    rng = np.random.default_rng(0)
    return rng.permutation(np.concatenate([np.arange(classes), rng.zipf(1.2, 90_000) % classes]))


def batches(work: Workload) -> Iterator[tuple[Array, Array, Array]]:
    """Inputs, labels `[B, T]` and a mask `[B, T]`: windows of a stream, or lists to sort."""
    rng, step = np.random.default_rng(0), np.arange(work.length)
    rows = np.resize(token_stream(work.classes), (work.batch, 4000))
    for at in range(0, 3999 - work.length, work.length):
        if not work.features:
            yield rows[:, at + step], rows[:, at + 1 + step], np.ones((work.batch, work.length), np.float32)
            continue
        n = rng.integers(2, work.classes + 1, (work.batch, 1))
        x = (rng.standard_normal((work.batch, work.length)) * (step < n)).astype(np.float32)
        order = np.argsort(np.where(step < n, x, np.inf), axis=1)
        mask = (n <= step) & (step < 2 * n)
        y = np.take_along_axis(order, np.maximum(step - n, 0), axis=1) * mask
        yield x[..., None], y, mask.astype(np.float32)


def median_seconds(work: Callable[[], object], warm_up: int, timed: int) -> float:
    seconds = []
    for _ in range(warm_up + timed):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[warm_up:])


def report(
    work: Workload, step: Callable[[Array, Array, Array], float], matmul: Callable[[], object]
) -> None:
    """Prints the time of `step`, and the rate of `matmul`, which squares a matrix of `MATMUL_SIZE`."""
    source = iter(list(batches(work)))
    seconds = median_seconds(lambda: step(*next(source)), WARM_UP_STEPS, work.timed_steps)
    print(
        json.dumps({"seconds": seconds, "flops_a_second": 2 * MATMUL_SIZE**3 / median_seconds(matmul, 1, 7)})
    )


def french(folder: Path, split: str) -> list[list[str]]:
    return [line.split("\t") for line in (folder / f"fre_{split}.tsv").read_text("utf-8").splitlines()]


def words_a_second(answer: Callable[[], Sized]) -> int:
    words = len(answer())  # This also warms it up.
    return round(words / median_seconds(answer, 0, 3))
