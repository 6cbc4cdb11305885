"""NAME: put the letters of a word in alphabetical order, as in yard -> adry."""

import random

from seqyard import read_pairs, register


@register("NAME", kind="pairs")
def input_fn(data_sources, params, training):
    """Put a word's letters in order."""
    if data_sources:  # The --data files of the split that is asked for
        yield from read_pairs(data_sources)
        return
    for _ in range(2000 if training else 200):  # `random` is seeded, and differently for each split.
        word = "".join(random.choices("abcdefghijklmnopqrstuvwxyz", k=random.randint(4, 7)))
        yield word, "".join(sorted(word))
