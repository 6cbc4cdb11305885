"""NAME: find where a trip begins and ends.

fly  from  New     York    to  Oslo  at  9:05
O    O     B-from  I-from  O   B-to  O   O
"""

import random

from seqyard import read_tagged, register

CITIES = ["Oslo", "Lima", "Cairo", "New York", "Cape Town", "Rio de Janeiro"]


@register("NAME", kind="tag")
def input_fn(data_sources, params, training):
    """Find where a trip begins and ends."""
    if data_sources:  # The --data files of the split that is asked for
        yield from read_tagged(data_sources)
        return
    for _ in range(1000 if training else 200):  # `random` is seeded, and differently for each split.
        tokens, tags = ["fly"], ["O"]
        for side in random.sample(["from", "to"], 2):
            city = random.choice(CITIES).split()
            tokens += [side, *city]
            tags += ["O", f"B-{side}", *[f"I-{side}"] * (len(city) - 1)]
        yield [*tokens, "at", f"{random.randrange(24)}:{random.randrange(60):02}"], [*tags, "O", "O"]
