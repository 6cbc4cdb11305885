"""Cutting one long stream of token ids into `[rows, steps]` windows whose rows run on."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from seqyard.errors import InputError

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

    Places past the end of the stream hold 0 in x and -1 in y.
    """
    targets = len(ids) - 1
    row_len = -(-targets // rows)

    def laid_out(stream: NDArray[Any], fill: int) -> NDArray[Any]:
        grid = np.pad(stream, (0, rows * row_len - targets), constant_values=fill).reshape(rows, row_len)
        return np.pad(grid, ((0, 0), (0, -row_len % num_steps)), constant_values=fill)

    x, y = laid_out(ids[:-1], 0), laid_out(ids[1:], -1)
    for at in range(0, row_len, num_steps):
        yield x[:, at : at + num_steps], y[:, at : at + num_steps]
