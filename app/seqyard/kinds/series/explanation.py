"""The parts of a sequence that mattered most: blank each out, and see how far the answer falls.

A blanked stretch is filled in as any gap is, with a straight line, and a blanked channel with its mean.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from seqyard.data.batch import Array

_STRETCHES, _MOST_SHOWN = 8, 5
_FEW_CHANNELS, _MOST_CHANNELS = 6, 48


class _Part(NamedTuple):
    start: int
    end: int
    channel: int | None  # None for all of them


class Occlusions:
    """A model's outputs for a sequence `[T, C]`, as its parts are blanked out."""

    def __init__(
        self, values: Array, channels: Sequence[str], outputs_of: Callable[[Iterable[Array]], Array]
    ) -> None:
        steps, count = values.shape
        self._names = [name or f"channel{at}" for at, name in enumerate(channels, 1)]
        ends = np.unique(np.linspace(0, steps, _STRETCHES + 1).round().astype(int)).tolist()
        apart: Sequence[int | None] = range(count) if 1 < count <= _FEW_CHANNELS else [None]
        self._parts = [_Part(start, end, channel) for channel in apart for start, end in pairwise(ends)]
        self._parts += [_Part(0, steps, channel) for channel in range(count) if 1 < count <= _MOST_CHANNELS]
        self._parts = list(dict.fromkeys(self._parts))
        self._outputs = outputs_of([values, *(_blanked(values, part) for part in self._parts)])

    def weightiest(self, measure: Callable[[Array], Array], signed: bool = False) -> list[dict[str, Any]]:
        """The parts without which `measure` of the outputs falls most, or if `signed`, changes most."""
        whole, *without = measure(self._outputs.astype(np.float64))
        weights = whole - np.array(without)
        sizes = np.abs(weights) if signed else weights
        order = np.argsort(-sizes, kind="stable")[:_MOST_SHOWN]
        return [self._entry(self._parts[at], weights[at]) for at in order if sizes[at] > 0]

    def _entry(self, part: _Part, weight: float) -> dict[str, Any]:
        entry = {"weight": float(weight), "start_step": part.start, "end_step": part.end}
        text = f"[{part.start}:{part.end}]"
        if part.channel is None:
            return {"text": text, **entry}
        name = self._names[part.channel]
        return {"text": "_".join(name.split()) + text, **entry, "channel": name}


def _blanked(values: Array, part: _Part) -> Array:
    values = values.copy()
    values[part.start : part.end, slice(None) if part.channel is None else part.channel] = np.nan
    return values
