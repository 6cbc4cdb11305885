"""Addition, from Graves 2016, "Adaptive Computation Time for Recurrent Neural Networks".

At each step the network reads a number and gives the total so far, one class a digit:

    inputs    1 2 -      3 4 5      6 - -
    y         1 2 - -    3 5 7 -    3 6 3 -

`digit_order: lsb` reverses each of these, so that columns line up. With `end_marker`, a `-` in y is
an 11th class and is scored. The first step, whose total is its own number, is scored too; the paper
leaves it out.
"""

import re
import warnings
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt, model_validator

from seqyard import Params, register

Array = NDArray[Any]
NO_DIGIT = 10
NINES = 0.8  # Of the columns, in `with_long_carries`
MOST_NUMBERS = MOST_DIGITS = 1000


class AdditionParams(Params):
    min_difficulty: PositiveInt = 1  # How many numbers
    max_difficulty: PositiveInt = 5
    min_digits: PositiveInt = 1  # How many digits are drawn for a number
    num_digits: PositiveInt = 5
    digit_order: Literal["msb", "lsb"] = "msb"
    end_marker: bool = False
    # Of the numbers in training; see `with_long_carries`. By default 0.3 with lsb, and none with msb.
    carry_share: float | None = Field(default=None, ge=0, le=1)
    num_classes: int | None = None  # Derived; it may be given only to be checked.

    @property
    def classes(self) -> int:
        return 11 if self.end_marker else 10

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for low, high in (("min_difficulty", "max_difficulty"), ("min_digits", "num_digits")):
            if getattr(self, low) > getattr(self, high):
                raise ValueError(f"{low} ({getattr(self, low)}) is above {high} ({getattr(self, high)})")
        if self.num_classes not in (None, self.classes):
            raise ValueError(
                f"num_classes is {self.num_classes}, but each place has {self.classes} classes when "
                f"end_marker is {str(self.end_marker).lower()}. It is derived, so leave it out"
            )
        return self


def places(numbers: int, digits: int) -> int:
    """How many places a total may need: one more than `digits` for up to 10 numbers, two for 100, ..."""
    return digits + len(str(max(1, numbers - 1)))


def running_totals(digits: Array) -> Array:
    """`[B, T, D]` to `[B, T, places]`, both least significant first. Exact at any length."""
    _, steps, width = digits.shape
    columns = np.pad(digits.cumsum(axis=1), [(0, 0), (0, 0), (0, places(steps, width) - width)])
    for place in range(columns.shape[2] - 1):
        columns[..., place + 1] += columns[..., place] // 10
    return np.asarray(columns % 10)


def with_long_carries(digits: Array, share: float, rng: np.random.Generator) -> Array:
    """That share of the numbers make 9 with the total so far in most of their columns.

    A carry runs on through such a column, as in 999 + 1. Random digits almost never give many in a row.
    """
    size, steps, width = digits.shape
    chosen = (rng.random((size, steps, 1)) < share) & (rng.random(digits.shape) < NINES)
    total = np.zeros_like(digits[:, 0])
    for step in range(steps):
        digits[:, step] = np.where(chosen[:, step], 9 - total, digits[:, step])
        total = running_totals(np.stack([total, digits[:, step]], axis=1))[:, 1, :width]
    return digits


def written(digits: Array, params: AdditionParams) -> Array:
    """Digits `[..., P]` without their leading zeros, in the task's order, and then `NO_DIGIT`."""
    place = np.arange(digits.shape[-1])
    length = ((digits > 0) * place).max(axis=-1, keepdims=True) + 1
    if params.digit_order == "msb":
        digits = np.take_along_axis(digits, np.maximum(length - 1 - place, 0), axis=-1)
    return np.where(place < length, digits, NO_DIGIT)


def one_hot(ids: Array, classes: int) -> Array:
    """`[..., P]` to `[..., P * classes]`; an id of `classes` or more gives zeros."""
    return np.asarray(ids[..., None] == np.arange(classes), np.float32).reshape(*ids.shape[:-1], -1)


def text(ids: Array, params: AdditionParams) -> str:
    """The number that `ids` spells, up to its first place with no digit."""
    digits = re.split(r"\D", "".join(str(i) if 0 <= i < NO_DIGIT else " " for i in ids))[0]
    return (digits[::-1] if params.digit_order == "lsb" else digits) or "?"


def parse(line: str, params: AdditionParams) -> dict[str, Array]:
    words = re.split(r"\s*\+\s*|\s+", line)
    for word in words:
        if not re.fullmatch("[0-9]+", word):
            found = repr(word[:40]) if word else "a '+' with no number on one side"
            raise ValueError(f"wanted whole numbers from 0 up, such as 12 + 345 + 6; found {found}")
    words = [word.lstrip("0") or "0" for word in words]
    width = max(params.num_digits, *map(len, words))
    if len(words) > MOST_NUMBERS or width > MOST_DIGITS:
        raise ValueError(f"the limit is {MOST_NUMBERS} numbers of {MOST_DIGITS} digits")
    if not params.end_marker:
        warnings.warn(
            "without end_marker a model cannot say where a total ends, so every place is written.",
            stacklevel=1,
        )
    digits = np.array([list(word.zfill(width)[::-1]) for word in words], np.int32)
    outputs = places(max(len(words), params.max_difficulty), width)
    return {"inputs": one_hot(written(digits, params), 10), "target_mask": np.ones((len(words), outputs))}


def last_total(answer: Array, line: str, params: AdditionParams) -> str:
    return text(answer[-1], params)


def describe(features: dict[str, Any], params: AdditionParams) -> str:
    rows = features["inputs"][: features["seq_length"]].reshape(features["seq_length"], -1, 10)
    return " + ".join(
        text(ids, params) for ids in np.where(rows.any(axis=-1), rows.argmax(axis=-1), NO_DIGIT)
    )


def last_total_wrong(answer: Array, expected: Array) -> float:
    return float((answer[-1] != expected[-1]).any())


def more_numbers(params: AdditionParams) -> dict[str, int]:
    most = params.max_difficulty
    return {"min_difficulty": most + 1, "max_difficulty": most + min(most, 100)}


@register(
    "addition",
    params=AdditionParams,
    parse=parse,
    format=last_total,
    describe=describe,
    metrics={"last_total_error": (last_total_wrong, "lowest")},
    harder=more_numbers,
    stateless=True,
)
def input_fn(data_sources: list[str], params: AdditionParams, training: bool) -> Callable[..., Any]:
    """Read numbers digit by digit, and give the total so far."""
    size, steps, width = params.batch_size, params.max_difficulty, params.num_digits
    share = 0.3 * (params.digit_order == "lsb") if params.carry_share is None else params.carry_share

    def next_batch(rng: np.random.Generator) -> tuple[dict[str, Array], Array]:
        count = rng.integers(params.min_difficulty, steps + 1, size, dtype=np.int32)
        drawn = rng.integers(params.min_digits, width + 1, (size, steps, 1))
        digits = rng.integers(0, 10, (size, steps, width)) * (np.arange(width) < drawn)  # [B, T, D]
        if training and share:
            digits = with_long_carries(digits, share, rng)
        real = (np.arange(steps) < count[:, None])[..., None]  # [B, T, 1]
        totals = written(running_totals(digits), params)  # [B, T, places]
        features = {
            "inputs": one_hot(written(digits, params), 10) * real,
            "target_mask": (real & (totals < params.classes)).astype(np.float32),
            "seq_length": count,
            "difficulty": count,
        }
        return features, one_hot(totals, params.classes) * real

    return next_batch
