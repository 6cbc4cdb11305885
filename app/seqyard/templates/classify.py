"""NAME: tell whether a review is good or bad, as in `the soup was not fresh` -> bad."""

import random

from seqyard import read_labelled, register

WORDS = {"good": ["fresh", "tasty", "warm", "lovely"], "bad": ["stale", "bland", "cold", "awful"]}


@register("NAME", kind="classify")
def input_fn(data_sources, params, training):
    """Tell whether a review is good or bad."""
    if data_sources:  # The --data files of the split that is asked for
        yield from read_labelled(data_sources)
        return
    for _ in range(1000 if training else 200):  # `random` is seeded, and differently for each split.
        label, other = random.sample(list(WORDS), 2)
        verdict = random.choice([random.choice(WORDS[label]), f"not {random.choice(WORDS[other])}"])
        dish = random.choice(["soup", "bread", "fish", "cake"])
        yield f"the {dish} at table {random.randint(1, 999)} was {verdict}", label
