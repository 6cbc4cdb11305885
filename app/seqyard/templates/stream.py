"""NAME: a language model of lines such as "after 41 comes 42"."""

import random

from seqyard import read_lines, register


@register("NAME", kind="stream")
def input_fn(data_sources, params, training):
    """Predict the next word."""
    for path in data_sources:  # The --data files of the split that is asked for
        yield from read_lines(path)
    for _ in range(0 if data_sources else 5000 if training else 500):  # `random` is seeded.
        number = random.randrange(100)
        yield f"after {number} comes {number + 1}"
