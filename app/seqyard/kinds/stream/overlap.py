"""Finding the passages of a scored text that the training text holds too."""

import numpy as np

from seqyard.data.batch import Array

_CHUNK = 4_000_000  # Tokens of the training text, which may be larger than memory
_MULTIPLIER = 0x9E3779B97F4A7C15
_FILTER_BITS = 24


def repeated_tokens(scored: Array, training: Array, length: int) -> Array:
    """True for each of `scored` that lies in a run of `length` ids, a power of 2, that `training` has too."""
    own = _hashes(scored, length)
    found = np.zeros(len(own), bool)
    may_match = np.zeros(2**_FILTER_BITS, bool)  # Much quicker to look in than `own`
    may_match[own >> (64 - _FILTER_BITS)] = True
    for start in range(0, len(training), _CHUNK):
        theirs = _hashes(training[start : start + _CHUNK + length - 1], length)
        found |= np.isin(own, theirs[may_match[theirs >> (64 - _FILTER_BITS)]])
    covered = np.zeros(len(scored), bool)
    for offset in range(length):
        covered[offset : offset + len(found)] |= found
    return covered


def _hashes(ids: Array, length: int) -> Array:
    """One for each run of `length` ids. Each turn joins two halves, and doubles the length."""
    hashes, half = (ids.astype(np.uint64) + 1) * np.uint64(_MULTIPLIER), 1
    while half < length:
        mixed = hashes[:-half] * np.uint64(_MULTIPLIER)
        hashes, half = (mixed ^ (mixed >> 29)) + hashes[half:], 2 * half
    return hashes
