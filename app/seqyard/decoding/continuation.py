"""Continuing several prompts with a decoder, a token at a time. Runs, exports and the server all use it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.batching import bucket
from seqyard.nests import mapped

_WINDOW = 256  # A prompt is read this many tokens at a time, so that memory stays bounded.
_SLOTS = 64  # The cache grows by this many.


class Written(NamedTuple):
    row: int
    token: int
    log_probability: float


@dataclass(frozen=True)
class Continuer:
    """Attributes:
    empty_cache: from the numbers of rows and slots to `filled` `[B]` and each layer's keys and values
        `[B, heads, slots, size]`.
    extend: from `ids` `[B, T]`, their `lengths` and the cache, which it may overwrite, to the next token's
        logits `[B, V]` and the new cache.
    free_shapes: whether a new shape costs no compiling.
    """

    empty_cache: Callable[..., Any]
    extend: Callable[..., Any]
    ends: Collection[int]
    free_shapes: bool

    def __call__(
        self, prompts: Sequence[list[int]], limits: Sequence[int], choose: Callable[[Array], Any] = np.argmax
    ) -> Iterator[Written]:
        """Each row's tokens, up to an end token or as many as its limit. `choose` is given logits `[V]`."""
        longest = max(map(len, prompts))
        logits, cache = self._read_prompts(prompts, slots := self._room(longest))
        rows, is_open = np.arange(len(prompts)), np.ones(len(prompts), bool)
        for count in range(1, max(limits) + 1):
            logits, tokens = np.asarray(logits), np.zeros((len(rows), 1), np.int32)
            for at in np.flatnonzero(is_open):
                tokens[at] = token = int(choose(logits[at]))
                shifted = logits[at] - logits[at].max()
                yield Written(int(rows[at]), token, float(shifted[token] - np.log(np.exp(shifted).sum())))
                is_open[at] = token not in self.ends and count < limits[rows[at]]
            if not is_open.any():
                return
            if self.free_shapes and not is_open.all():
                cache, tokens, rows, is_open = _rows((cache, tokens, rows, is_open), is_open)
            if longest + count > slots:
                cache = _widened(cache, slots := self._room(slots))
            logits, cache = self.extend(tokens, is_open.astype(np.int32), cache)

    def _read_prompts(self, prompts: Sequence[list[int]], slots: int) -> tuple[Array, Any]:
        """What they all begin with, such as a system prompt, is read once."""
        steps = zip(*(prompt[:-1] for prompt in prompts), strict=False)
        shared = len(list(takewhile(lambda ids: len(set(ids)) == 1, steps))) if len(prompts) > 1 else 0
        _, start = self._read(prompts[0][:shared], self.empty_cache(np.int32(1), np.int32(slots)))
        each = [self._read(prompt[shared:], _rows(start, [0])) for prompt in prompts]
        logits, cache = _joined(each)
        return logits, cache

    def _read(self, ids: list[int], cache: Any) -> tuple[Any, Any]:
        logits = None
        for at in range(0, len(ids), _WINDOW):
            part = ids[at : at + _WINDOW]
            padding = [0] * (0 if self.free_shapes else bucket(len(part)) - len(part))
            lengths = np.array([len(part)], np.int32)
            logits, cache = self.extend(np.array([part + padding], np.int32), lengths, cache)
        return logits, cache

    def _room(self, tokens: int) -> int:
        """The slots for more than that many tokens. A compiler's also hold the padding of a prompt."""
        return (tokens // _SLOTS + 1) * _SLOTS if self.free_shapes else int(bucket(max(_SLOTS, 2 * tokens)))


def _rows(nest: Any, which: Any) -> Any:
    return mapped(lambda part: np.asarray(part)[which], nest)


def _widened(cache: Any, slots: int) -> Any:
    filled, layers = cache
    return filled, mapped(
        lambda part: np.pad(part, [(0, 0), (0, 0), (0, slots - part.shape[2]), (0, 0)]), layers
    )


def _joined(nests: Sequence[Any]) -> Any:
    """The rows of several nests of one structure."""
    if isinstance(nests[0], tuple | list):
        return tuple(map(_joined, zip(*nests, strict=True)))
    return np.concatenate(nests)
