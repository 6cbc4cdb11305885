"""Training on a text that is too long for the memory of one step."""

import numpy as np

from seqyard.data.batch import Array
from seqyard.kinds.words.corpus import WordBatch

_PASSAGE = 256  # Tokens


def sampled(batch: WordBatch, most: int, rng: np.random.Generator) -> WordBatch:
    """Each text of over `most` tokens keeps its first and last passage, and a random choice of the others."""
    places = np.stack([_places(length, most, rng) for length in batch.seq_length])  # [B, most]
    rows = np.arange(len(batch))[:, None]
    by_token = (name for name, x in batch.x.items() if x.shape[:2] == batch.inputs.shape)
    return batch.replaced(
        seq_length=np.minimum(batch.seq_length, most),
        **{name: batch.x[name][rows, places] for name in by_token},
    )


def _places(length: int, most: int, rng: np.random.Generator) -> Array:
    if length <= most:
        return np.arange(most)
    # The tokens that are left out make gaps of random sizes between the passages.
    count = most // _PASSAGE
    skipped = np.sort([0, *rng.integers(length - most + 1, size=count - 2), length - most])
    return np.asarray(np.arange(most) + skipped.repeat(_PASSAGE))
