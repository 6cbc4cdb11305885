"""Sorting, from Graves 2016, "Adaptive Computation Time for Recurrent Neural Networks".

The network reads n values, and then names their positions in ascending order:

    inputs        0.3  -1.2   7.0   0   0   0
    y               -     -     -   1   0   2
    target_mask     0     0     0   1   1   1
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt, model_validator

from seqyard import Params, register

Array = NDArray[Any]
MOST_VALUES = 2000


class SortParams(Params):
    min_length: PositiveInt = 2
    max_length: PositiveInt = 15
    end_flag: bool = False  # A second input channel, 1 at the last value.

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min_length > self.max_length:
            raise ValueError(f"min_length ({self.min_length}) is above max_length ({self.max_length})")
        return self


def encode(values: Array, n: Array, params: SortParams) -> dict[str, Array]:
    """The features for the first n `[B]` of each row of `values` `[B, L]`."""
    step, n = np.arange(2 * values.shape[1]), n[:, None]
    channels = [np.where(step < n, np.hstack([values, values]), 0)]
    if params.end_flag:
        channels.append(step == n - 1)
    return {
        "inputs": np.stack(channels, axis=-1).astype(np.float32),  # [B, 2L, 1 or 2]
        "target_mask": ((n <= step) & (step < 2 * n)).astype(np.float32),  # [B, 2L]
        "seq_length": 2 * n[:, 0],
        "difficulty": 2 * n[:, 0],
    }


def parse(line: str, params: SortParams) -> dict[str, Array]:
    words = line.split()
    if len(words) > MOST_VALUES:
        raise ValueError(f"it has {len(words)} numbers, and the limit is {MOST_VALUES}")
    try:
        values = np.array([float(word) for word in words])
    except ValueError as error:
        raise ValueError(f"wanted numbers with spaces between them, such as 0.3 -1.2 7; {error}") from None
    if not (usable := np.abs(values) < 1e20).all():
        raise ValueError(f"wanted finite numbers below 1e20; found {words[usable.argmin()]!r}")
    return {name: batch[0] for name, batch in encode(values[None], np.array([len(words)]), params).items()}


def write_order(answer: Array, line: str, params: SortParams) -> str:
    """The line's words in the model's order. A position past their end is written as `?`."""
    words = line.split()
    return " ".join(words[position] if position < len(words) else "?" for position in answer)


def describe(features: dict[str, Any], params: SortParams) -> str:
    return " ".join(f"{value:.3f}" for value in features["inputs"][: features["seq_length"] // 2, 0])


def longer(params: SortParams) -> dict[str, int]:
    return {
        "min_length": params.max_length + 1,
        "max_length": params.max_length + min(params.max_length, 100),
    }


@register(
    "sort",
    params=SortParams,
    parse=parse,
    format=write_order,
    describe=describe,
    harder=longer,
    stateless=True,
)
def input_fn(data_sources: list[str], params: SortParams, training: bool) -> Callable[..., Any]:
    """Name the positions of some numbers in ascending order."""
    size, length = params.batch_size, params.max_length

    def next_batch(rng: np.random.Generator) -> tuple[dict[str, Array], Array]:
        n = rng.integers(params.min_length, length + 1, size, dtype=np.int32)
        values = rng.standard_normal((size, length), np.float32)
        real = np.arange(length) < n[:, None]  # [B, L]
        order = np.argsort(np.where(real, values, np.inf), axis=1, kind="stable")
        row, rank = np.nonzero(real)
        y = np.zeros((size, 2 * length, length), np.float32)
        y[row, n[row] + rank, order[row, rank]] = 1
        return encode(values, n, params), y

    return next_batch
