"""Tagging a very long line in windows that overlap, so that the memory stays bounded.

`export/savedmodel/tag.py` does the same in a graph.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from seqyard.data.batch import Array

WINDOW, OVERLAP = 2048, 256  # Tokens
WIDE_WINDOW = 32_768  # For a run that was trained on whole sentences, however long
TOKENS_AT_ONCE = 8 * WINDOW
# The places in an overlap at which the later window may take over, from the middle outwards
SEAMS = np.array(sorted(range(1, OVERLAP), key=lambda at: abs(at - OVERLAP // 2)), np.int32)


def windows(words: Sequence[str], size: int) -> list[Sequence[str]]:
    return [words[start : start + size] for start in range(0, max(1, len(words) - OVERLAP), size - OVERLAP)]


def joined(paths: Sequence[Array], allowed: Array, values: Sequence[Array] | None = None) -> Array:
    """A line's tags from its windows'. Each takes over at a place where its tag is `allowed` to follow.

    Given the windows' other `values`, it joins those at the same places.
    """
    kept, start, values = [], 0, values or paths
    for own, (before, after) in zip(values, pairwise(paths), strict=False):
        seam = SEAMS[allowed[before[SEAMS - OVERLAP - 1], after[SEAMS]].argmax()]
        kept.append(own[start : seam - OVERLAP])
        start = seam
    return np.concatenate([*kept, values[-1][start:]])
