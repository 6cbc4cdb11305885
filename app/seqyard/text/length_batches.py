"""Grouping sequences of similar length, so that little of a batch is padding."""

from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Sorting only within pools of this many keeps a batch's members different from epoch to epoch.
_POOL = 4096


class Ragged:
    """Many token sequences in one flat array. A token is held as its place in `types`, which grows."""

    def __init__(self, sequences: Iterable[Sequence[str]], types: dict[str, int]) -> None:
        flat, lengths = array("i"), array("i")
        for tokens in sequences:
            flat.extend([types.setdefault(token, len(types)) for token in tokens])
            lengths.append(len(tokens))
        self.flat = np.array(flat, np.int32)
        self.lengths = np.array(lengths, np.int32)
        self._starts = self.lengths.cumsum(dtype=np.int64) - self.lengths

    def padded(self, rows: Array, width: int) -> Array:
        """`[len(rows), width]`, with -1 after each sequence."""
        real = np.arange(width) < self.lengths[rows, None]
        grid = np.full(real.shape, -1, np.int32)
        grid[real] = self.flat[(self._starts[rows, None] + np.arange(width))[real]]
        return grid


def by_length(
    lengths: Array, most_rows: int, most_tokens: int, rng: np.random.Generator | None = None
) -> list[Array]:
    """Every index of `lengths` `[N, sides]` once, in batches within both limits; shuffled if `rng` is given.

    A batch costs its rows times its longest length. A sequence over the budget is a batch by itself.
    """
    longest = lengths.max(axis=1)
    order = rng.permutation(len(lengths)) if rng else np.arange(len(lengths))
    batches = []
    for pool in np.array_split(order, -(-len(order) // _POOL)):
        pool = pool[np.lexsort((lengths[pool].sum(axis=1), longest[pool]))]
        start = 0
        for at, length in enumerate(longest[pool].tolist()):
            if at > start and (at - start >= most_rows or (at - start + 1) * length > most_tokens):
                batches.append(pool[start:at])
                start = at
        batches.append(pool[start:])
    return [batches[at] for at in rng.permutation(len(batches))] if rng else batches


def rung(length: Any) -> Any:
    """The least of 8, 16, 32, ... that holds `length`."""
    return 2 ** np.ceil(np.log2(np.maximum(length, 8))).astype(int)
