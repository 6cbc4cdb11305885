"""The words that mattered most: take each out, and see how far the answer falls (Li et al. 2016).

It only asks the model for answers, so it works for any model, and for an export.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import regex

from seqyard.data.batch import Array
from seqyard.text.words import STANDS_ALONE, folded

MOST_TRIES = 64  # In one round
_LONGEST_LINE = 20_000
_MOST_WORDS = 5
_WORD = regex.compile(rf"(?:(?!{STANDS_ALONE})\S)+|\S")


class Omissions:
    """A model's outputs for a line, as words are left out of it. A word goes wherever it occurs."""

    def __init__(self, line: str, outputs_of: Callable[[list[str]], Array]) -> None:
        if len(line) > _LONGEST_LINE:
            raise ValueError(
                f"it has {len(line):,} characters, and at most {_LONGEST_LINE:,} can be explained"
            )
        self._line, self._outputs_of = line, outputs_of
        self._found = [(folded(found[0]), found) for found in _WORD.finditer(line)]
        self._first = dict(reversed(self._found))
        self._outputs: dict[frozenset[str], Array] = {}

    def weightiest(self, measure: Callable[[Array], Array], signed: bool = False) -> list[dict[str, Any]]:
        """The words without which `measure` of the outputs falls most, or if `signed`, changes most.

        Of many words, groups are left out first, and only the weightiest quarter of them is looked into.
        """
        words = list(dict.fromkeys(word for word, _ in self._found))
        while True:
            size = -(-len(words) // MOST_TRIES)
            groups = [words[at : at + size] for at in range(0, len(words), size)]
            whole, *without = measure(self._without([[], *groups]))
            weights = whole - np.array(without)
            sizes = np.abs(weights) if signed else weights
            order = np.argsort(-sizes, kind="stable")
            if size == 1:
                return [self._entry(words[at], weights[at]) for at in order[:_MOST_WORDS] if sizes[at] > 0]
            words = [word for at in order[: MOST_TRIES // 4] for word in groups[at]]

    def _without(self, groups: Sequence[Sequence[str]]) -> Array:
        keys = list(map(frozenset, groups))
        if new := [key for key in keys if key not in self._outputs]:
            self._outputs |= zip(new, self._outputs_of(list(map(self._line_without, new))), strict=True)
        return np.array([self._outputs[key] for key in keys], np.float64)

    def _line_without(self, words: frozenset[str]) -> str:
        ends = [at for word, found in self._found if word in words for at in found.span()]
        kept = zip([0, *ends[1::2]], [*ends[::2], None], strict=True)
        return " ".join(self._line[start:end] for start, end in kept)

    def _entry(self, word: str, weight: float) -> dict[str, Any]:
        found = self._first[word]
        return {
            "text": found[0],
            "weight": float(weight),
            "start_char": found.start(),
            "end_char": found.end(),
        }
