"""Making batches: grouping sequences by length, and cutting a stream of tokens into windows."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqyard.data.batch import Array, Batch
from seqyard.errors import InputError
from seqyard.resources import spare_memory

# Sorting only within pools of this many keeps a batch's members different from epoch to epoch.
_POOL = 4096


class Ragged:
    """Many sequences in one `flat` array, which may be memory-mapped."""

    def __init__(self, flat: Array, lengths: Array) -> None:
        self.flat, self.lengths = flat, lengths
        self.starts = lengths.cumsum(dtype=np.int64) - lengths

    @classmethod
    def of_tokens(cls, sequences: Iterable[Sequence[str]], types: dict[str, int]) -> "Ragged":
        """A token is held as its place in `types`, which grows."""
        flat, lengths = array("i"), array("i")
        for tokens in sequences:
            flat.extend([types.setdefault(token, len(types)) for token in tokens])
            lengths.append(len(tokens))
        return cls(np.array(flat, np.int32), np.array(lengths, np.int32))

    def padded(self, rows: Array, width: int, fill: Any = -1) -> Array:
        """`[len(rows), width, ...]`, with `fill` after each sequence."""
        real = np.arange(width) < self.lengths[rows, None]
        grid = np.full((*real.shape, *self.flat.shape[1:]), fill, np.int32)
        grid[real] = self.flat[(self.starts[rows, None] + np.arange(width))[real]]
        return grid


def objects(items: Iterable[object]) -> Array:
    """One row for each, where `np.array` would take tuples apart."""
    return np.fromiter(items, object)


def by_length(
    lengths: Array, most_rows: int, most_tokens: int, rng: np.random.Generator | None = None
) -> list[Array]:
    """Every index of `lengths` `[N, sides]` once, in batches within both limits; shuffled if `rng` is given.

    A batch costs its rows times its longest length. A sequence over the budget is a batch by itself.
    """
    order = rng.permutation(len(lengths)) if rng else np.arange(len(lengths))
    batches = []
    for pool in np.array_split(order, -(-len(order) // _POOL)):
        sides = np.ascontiguousarray(lengths[pool].T, np.int64)
        longest = sides.max(axis=0)
        ranked = np.argsort(longest * (sides.sum(axis=0).max() + 1) + sides.sum(axis=0), kind="stable")
        pool, longest = pool[ranked], longest[ranked]
        room = np.where(longest, min(most_tokens, 2**62) // np.maximum(longest, 1), len(pool))
        # The earliest row with which each may share a batch
        earliest = np.arange(len(pool)) + 1 - room.clip(1, min(most_rows, len(pool)))
        start = 0
        while start < len(pool):
            batches.append(pool[start : (start := int(earliest.searchsorted(start, "right")))])
    return [batches[at] for at in rng.permutation(len(batches))] if rng else batches


def batches_after(start: int, epoch: Callable[[int], list[Array]]) -> Iterator[Array]:
    """The batches of each `epoch` in turn, less the first `start`. Epochs may differ in their number."""
    for batches in map(epoch, count()):
        yield from batches[start:]
        start = max(0, start - len(batches))


def require_batch_room(sample: Batch, rows: int, held: int) -> None:
    """Refuses a batch size at which `held` batches of rows like those of `sample` would not fit."""
    needed = held * rows * sum(values.nbytes for values in sample.arrays().values()) / len(sample)
    if needed > (spare := spare_memory()):
        raise InputError(
            f"training.batch_size: batches of {rows:,} need {needed / 1e9:,.1f} GB, "
            f"and there are {spare / 1e9:.1f} GB."
        )


def bucket(length: Any) -> Any:
    """`length` rounded up to one of 8, 16, 32, ..., so that a compiler meets few shapes."""
    return 2 ** np.ceil(np.log2(np.maximum(length, 8))).astype(int)


Window = tuple[NDArray[Any], NDArray[Any]]


def ptb_producer(ids: ArrayLike, batch_size: int, num_steps: int) -> Iterator[Window]:
    """One epoch of pairs `(x, y)`, each `[batch_size, num_steps]`, y being x one token on.

    The stream is cut into `batch_size` rows of `len(ids) // batch_size` tokens, and the incomplete
    last window is dropped. A stream too short for one window raises at the call, not at first use.
    """
    stream = np.asarray(ids)
    if stream.ndim != 1:
        raise InputError(f"ids should be one flat sequence; found the shape {list(stream.shape)}.")
    if batch_size < 1 or num_steps < 1:
        raise InputError(f"batch_size and num_steps should be positive; found {batch_size} and {num_steps}.")
    batch_len = len(stream) // batch_size
    epoch_size = (batch_len - 1) // num_steps
    if epoch_size <= 0:
        raise InputError(
            f"epoch_size == 0, decrease batch_size or num_steps: batch_size {batch_size} and num_steps "
            f"{num_steps} need {batch_size * (num_steps + 1)} tokens, and there are {len(stream)}."
        )
    rows = stream[: batch_size * batch_len].reshape(batch_size, batch_len)
    starts = range(0, epoch_size * num_steps, num_steps)
    return ((rows[:, at : at + num_steps], rows[:, at + 1 : at + num_steps + 1]) for at in starts)


def scoring_windows(ids: NDArray[Any], rows: int, num_steps: int) -> Iterator[Window]:
    """Pairs `(x, y)` in which every token after the first is a target exactly once.

    Places past the end of the stream hold 0 in x and -1 in y. It reads only the windows that are taken.
    """
    targets = len(ids) - 1
    row_len = -(-targets // rows)
    starts = row_len * np.arange(rows)[:, None]
    for at in range(0, row_len, num_steps):
        steps = at + np.arange(num_steps)
        is_real = (steps < row_len) & (starts + steps < targets)
        places = np.where(is_real, starts + steps, 0)
        yield np.where(is_real, ids[places], 0), np.where(is_real, ids[places + 1], -1)
