"""Reverse: read some digits, and then write them backwards, one for each blank.

inputs    4 0 7 _ _ _
y         - - - 7 0 4
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import PositiveInt

from seqyard import Params, register

BLANK = 10


class ReverseParams(Params):
    max_length: PositiveInt = 8


def parse(line: str, params: ReverseParams) -> dict[str, list[int]]:
    if not (digits := "".join(line.split())).isdecimal():
        raise ValueError(f"wanted digits, such as 4 0 7; found {line[:40]!r}")
    n = len(digits)
    return {"inputs": [*map(int, digits)] + [BLANK] * n, "target_mask": [0] * n + [1] * n}


@register(
    "reverse",
    params=ReverseParams,
    parse=parse,
    describe=lambda x, params: " ".join(map(str, x["inputs"][: x["seq_length"] // 2])),
    harder=lambda params: {"max_length": 2 * params.max_length},
    stateless=True,
)
def input_fn(data_sources: list[str], params: ReverseParams, training: bool) -> Callable[..., Any]:
    """Write some digits backwards."""

    def next_batch(rng: np.random.Generator) -> Any:
        n = rng.integers(1, params.max_length + 1, (params.batch_size, 1))
        step = np.arange(2 * params.max_length)
        inputs = np.where(step < n, rng.integers(0, 10, (len(n), len(step))), BLANK)
        y = np.where(step >= n, np.take_along_axis(inputs, 2 * n - 1 - step, axis=1), -1)
        return {"inputs": inputs, "seq_length": 2 * n[:, 0], "difficulty": n[:, 0]}, y

    return next_batch
