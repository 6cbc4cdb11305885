"""Validation data for a task that has no file of it: a part of the training data is held out.

A resumed run must hold out what it did before, so the result of a rule here can never change.
"""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from seqyard.data import quality
from seqyard.data.batch import Array
from seqyard.data.fingerprint import hashed
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.spelling import option, split_option

T = TypeVar("T")  # A split, as a kind keeps it
_MOST_GENERATED = 100_000


class HoldOutDataset(Dataset, Generic[T]):
    """A dataset that reads whole splits. Its parameters have `valid_fraction`."""

    @abstractmethod
    def _read(self, split: str) -> T:
        """All that is in a split's files."""

    @abstractmethod
    def _divided(self, whole: T) -> tuple[T, T]:
        """The part of the training files that is trained on, and the part that is held out."""

    def _train_and_valid(self) -> tuple[T, T]:
        train = self._read("train")
        return self._divided(train) if self._holds_out() else (train, self._read("valid"))

    def _split(self, split: str) -> T:
        if split == "test" or not self._holds_out():
            return self._read(split)
        return self._train_and_valid()[split == "valid"]

    def _share(self, usual: float) -> float:
        """The share to hold out: the user's, or else `usual`. It is stored with the run."""
        given = self.params.valid_fraction if "valid_fraction" in self.params.model_fields_set else None
        self._preprocessor.set_params(valid_fraction=given or usual)
        return given or usual

    def _note_sizes(self, noun: str, train: int, valid: int) -> None:
        held = " held out" if self._holds_out() else ""
        self.notes.append(f"{noun}: {train:,} for training, {valid:,}{held} for validation")

    def _note_leak(self, split: str, leaked: int, total: int) -> None:
        """A generator repeats itself by chance, and `check` judges whether that explains it."""
        if self._sources:
            self._warn_of_leak(split, quality.leak(leaked, total, split))
        else:
            self.notes.append(quality.leak(leaked, total, split))

    def _most_examples(self, split: str) -> int | None:
        """A task with no files may yield without end, so only so many of its examples are taken."""
        if self.paths(split):
            return None
        return _MOST_GENERATED if split == "train" else self.training.eval_examples

    def _split_name(self, split: str) -> str:
        files = ", ".join(self.paths(split)) or f"no {option('data')} was given"
        return f"the {split} split ({files})"

    def _cannot_hold_out(self, cause: str) -> InputError:
        return InputError(
            f"nothing of {', '.join(self.paths('train'))} can be held out for validation: {cause}. "
            f"Give a validation file with {split_option('valid')}."
        )


# The rules. Each gives `[N]`, true for what is held out. Equal examples go to one side, wherever they stand.


def by_key(keys: Iterable[bytes], share: float) -> Array:
    """Decides each example alone, so it suits data without an end."""
    return np.array([hashed(key) < share for key in keys])


def by_hash(hashes: Array, share: float) -> Array:
    """`hashes` are from 0 to 1. However few they are, each side gets one, unless all are equal."""
    return np.asarray((hashes <= max(share, hashes.min())) & (hashes < hashes.max()))


def by_stratum(lines: Sequence[str], strata: Iterable[Any], share: float) -> Array:
    """Takes `share` of each stratum's distinct lines, evenly in order of hash, and never the last of them."""
    stratum: dict[str, Any] = {}
    for line, own in zip(lines, strata, strict=True):
        stratum[line] = min(own, stratum.get(line, own))
    left, held, due = Counter(stratum.values()), set(), 1.0
    for line in sorted(stratum, key=lambda line: (stratum[line], hashed(line.encode(errors="replace")))):
        if due >= 1 and left[stratum[line]] > 1:
            held.add(line)
            left[stratum[line]] -= 1
            due -= 1
        due = min(due + share, 2)
    return np.array([line in held for line in lines])
