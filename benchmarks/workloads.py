"""The work that Seqyard and its peers are timed on. It needs only NumPy, so every peer can import it."""

import json
import statistics
import time
import timeit
from collections.abc import Callable, Iterator, Sized
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
FRENCH_ERROR, BEAMS, DECODING_BATCH = 0.096, (1, 5), 64
MATMUL_SIZE = 2048
_CPUINFO = Path("/proc/cpuinfo")
_HAS_BFLOAT16 = _CPUINFO.exists() and "_bf16" in _CPUINFO.read_text()  # amx_bf16 or avx512_bf16
PRECISIONS = ("float32", "bfloat16") if _HAS_BFLOAT16 else ("float32",)  # Those that may be a peer's fastest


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
    steps_a_round: int

    def flops(self) -> int:
        """Of a step's matrix products: one forwards and two backwards for each weight."""
        recurrent = 4 * self.units * (self.embedding + (2 * self.layers - 1) * self.units)
        weights = self.features * self.embedding + recurrent + self.units * self.classes
        return 6 * weights * self.batch * self.length


WORKLOADS = {
    "ptb-medium": Workload(20, 35, 0, 650, 650, 2, 10_000, 0.5, "sgd", 5.0, 3),
    "ptb-small": Workload(20, 20, 0, 200, 200, 2, 10_000, 0.0, "sgd", 5.0, 10),
    "sort-512": Workload(64, 30, 1, 64, 512, 1, 15, 0.0, "adam", 1.0, 8),
    "sort-512-batch-16": Workload(16, 30, 1, 64, 512, 1, 15, 0.0, "adam", 1.0, 15),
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


def repeat(work: Callable[[], object], log: str) -> None:
    """Does `work` until killed, logging each time as `seqyard train` logs a step."""
    with Path(log).open("w", buffering=1) as file:
        while True:
            started = time.perf_counter()
            work()
            print(json.dumps({"steps_per_second": 1 / (time.perf_counter() - started)}), file=file)


def french(folder: Path, split: str) -> list[list[str]]:
    return [line.split("\t") for line in (folder / f"fre_{split}.tsv").read_text("utf-8").splitlines()]


def words_a_second(answer: Callable[[], Sized]) -> int:
    words = len(answer())  # This also warms it up.
    return round(words / statistics.median(timeit.repeat(answer, number=1, repeat=5)))
