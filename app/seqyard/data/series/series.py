"""One numeric sequence, as a reader gives it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from seqyard.data.batch import Array

MOST_STEPS = 100_000
LONGEST_LINE = 20_000_000  # In characters


class Series(NamedTuple):
    values: Array  # [T, C], with NaN where a value is missing
    label: Any = None
    channels: Sequence[str] = ()  # Their names, if the file has any
    file: str | None = None
    line: int = 0
    name: str = ""  # What its id columns call it, or the line as it was typed
    cells: Mapping[str, Any] = {}  # What stands before its answer in a table
    label_type: str | None = None  # `one` or `number`, where its format says which


def side_by_side(channels: Sequence[Array]) -> Array:
    """`[T, C]`. A channel that is shorter than the others lacks its last values."""
    values = np.full((max(map(len, channels)), len(channels)), np.nan)
    for at, channel in enumerate(channels):
        values[: len(channel), at] = channel
    return values


def on_common_times(channels: Sequence[tuple[Array, Array]]) -> Array:
    """`[T, C]` from each channel's times and values, with a step for each time that any of them has."""
    times = np.unique(np.concatenate([own for own, _ in channels]))
    values = np.full((len(times), len(channels)), np.nan)
    for at, (own, channel) in enumerate(channels):
        values[times.searchsorted(own), at] = channel
    return values


def ts_line(values: Array) -> str:
    """As a `.ts` file has a sequence, with nothing where its label would be."""
    return "".join(f"{_joined(channel)}:" for channel in values.T.tolist())


def _joined(channel: Iterable[float]) -> str:
    return ",".join(map(repr, channel)).replace("nan", "?")
