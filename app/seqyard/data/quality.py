"""What is wrong with a task's data, in sentences for the user."""

import math
import warnings
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from statistics import fmean

import numpy as np

Example = Sequence[Hashable]  # Its steps
_SPLIT_NAMES = {"train": "training", "valid": "validation", "test": "test"}
_BEYOND_CHANCE = 0.05
_MANY_UNKNOWN = 0.2


def repeats(examples: Sequence[tuple[Hashable, Hashable]], split: str, noun: str) -> list[str]:
    """Notes on the duplicates among `(input, target)` examples, and on inputs with several targets.

    It holds only their hashes. A target goes by its text, since the numbers -1 and -2 have one hash.
    """
    hashes = ((hash(given), hash((given, str(target)))) for given, target in examples)
    inputs, wholes = np.fromiter(hashes, (np.int64, 2), len(examples)).T
    distinct, notes = np.sort(np.unique(wholes, return_index=True)[1]), []
    if copies := len(examples) - len(distinct):
        notes.append(
            f"Duplicates: {copies:,} of {len(examples):,} {_SPLIT_NAMES[split]} {noun} repeat an earlier one"
        )
    inputs = inputs[distinct]
    ordered = np.sort(inputs)
    if len(several := np.unique(ordered[1:][ordered[1:] == ordered[:-1]])):
        first = examples[distinct[np.isin(inputs, several).argmax()]][0]
        instance = f", such as {first[:40]!r}" if isinstance(first, str) else ""
        notes.append(
            f"Conflicts: {_SPLIT_NAMES[split]} inputs with more than one target: {len(several):,}{instance}"
        )
    return notes


def leak(found: int, total: int, split: str, noun: str = "examples") -> str:
    return f"{found:,} of {total:,} {_SPLIT_NAMES[split]} {noun} are in training too"


def warn_of_leak(sentence: str) -> None:
    warnings.warn(f"{sentence}, so that split's figures will flatter the model.", stacklevel=1)


def unknown_shares(what: str, shares: Mapping[str, float], unit: str, setting: str) -> str:
    """A note on the share of `what` outside the vocabulary, by split. A large one is a warning too.

    `setting` is the one that chose the `unit` of the tokens.
    """
    advice = (
        "Words that only one example has are left out, unless params.min_count=1. "
        f"Try {setting}=subword or char, unless the model copies words."
        if unit == "word"
        else "The training data may be too small, or of another kind."
    )
    for split, share in shares.items():
        if share > _MANY_UNKNOWN and split != "train":
            warnings.warn(
                f"{share:.0%} of the {_SPLIT_NAMES[split]} {what} are unknown. {advice}", stacklevel=1
            )
    return f"Unknown {what}: " + ", ".join(f"{share:.2%} in {split}" for split, share in shares.items())


def is_beyond_chance(found: float, by_chance: float, examples: int) -> bool:
    return bool(found > by_chance + _BEYOND_CHANCE + 2 * (by_chance * (1 - by_chance) / examples) ** 0.5)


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
