"""How many validation examples are in the training data, and how many would be by chance."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from statistics import fmean

Example = Sequence[Hashable]  # Its steps


def overlap(train: Sequence[Example], valid: Sequence[Example]) -> tuple[float, float]:
    """The share of `valid` that is in `train`, and the share to expect if both were drawn apart.

    A task with few possible examples repeats them, which is no leak. So an example's chance is estimated
    as if its steps were independent: that of its length, times that of each value at its step among
    the training examples of that length.
    """
    known, lengths = set(train), Counter(map(len, train))
    wanted = {(len(example), *step) for example in valid for step in enumerate(example)}
    steps = Counter(key for one in train for step in enumerate(one) if (key := (len(one), *step)) in wanted)

    def chance(example: Example) -> float:
        size = len(example)
        shares = (steps[size, t, value] / (lengths[size] or 1) for t, value in enumerate(example))
        return 1 - (1 - lengths[size] / len(train) * math.prod(shares)) ** len(train)

    return fmean(example in known for example in valid), fmean(map(chance, valid))
