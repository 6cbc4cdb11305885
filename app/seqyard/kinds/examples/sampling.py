"""Choosing the examples to score from a source that may have no end."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from seqyard.data.batch import Batch

BatchT = TypeVar("BatchT", bound=Batch)
_PARTS = ("x", "y", "weights", "info")


def take(batches: Iterator[BatchT], examples: int, most_bytes: float = math.inf) -> list[BatchT]:
    """The next batches, until they hold that many examples or bytes."""
    taken = []
    while examples > 0 and most_bytes > 0 and (batch := next(batches, None)):
        taken.append(batch)
        examples -= len(batch)
        most_bytes -= sum(values.nbytes for values in batch.arrays().values())
    return taken


def cut(batches: list[BatchT], examples: int) -> list[BatchT]:
    """Without the rows of the last batch that go over `examples`."""
    *before, last = batches
    return [*before, last.rows(slice(examples - sum(map(len, before))))]


def random_rows(batches: list[BatchT], examples: int, batch_size: int) -> list[BatchT]:
    """That many rows, the same ones each time. Rows of one shape share a batch."""
    sizes = list(map(len, batches))
    is_chosen = np.random.default_rng(0).permutation(sum(sizes)) < examples
    by_shape = defaultdict(list)
    for batch, chosen in zip(batches, np.split(is_chosen, np.cumsum(sizes)[:-1]), strict=True):
        shapes = tuple((name, values.shape[1:]) for name, values in batch.arrays().items())
        by_shape[shapes].append(batch.rows(np.flatnonzero(chosen)))
    return [
        whole.rows(slice(start, start + batch_size))
        for whole in map(_joined, by_shape.values())
        for start in range(0, len(whole), batch_size)
    ]


def _joined(batches: list[BatchT]) -> BatchT:
    def joined(part: str) -> Any:
        own = [getattr(batch, part) for batch in batches]
        return {name: np.concatenate([arrays[name] for arrays in own]) for name in own[0]}

    return replace(batches[0], **{part: joined(part) for part in _PARTS})
