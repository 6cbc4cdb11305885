"""Induction heads, as in Gu and Dao 2023, "Mamba".

A cue stands once among random tokens, and again at the end. The answer is the token that followed it:

    inputs    5 * 9 3 3 7 *
    y         - - - - - - 9

As in the paper, the harder lengths double from one to the next. The paper trains at a length of 256.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from seqyard import LengthParams, register

CUE = 0


class InductionParams(LengthParams):
    min_length: int | None = Field(None, ge=3)
    max_length: int = Field(64, ge=3)
    vocab_size: int = Field(16, ge=3)  # With the cue

    def draw_lengths(self, rng: np.random.Generator) -> NDArray[np.int64]:
        """`max_length`, its half, its quarter and so on, down to `min_length`."""
        choices = (self.max_length // self.shortest).bit_length()
        return self.max_length >> rng.integers(0, choices, self.batch_size)


def parse(line: str, params: InductionParams) -> dict[str, list[int]]:
    ids = {"*": CUE} | {str(token): token for token in range(1, params.vocab_size)}
    words = line.split()
    if not set(words) <= set(ids) or words.count("*") != 2 or words[-1] != "*" or words[-2] == "*":
        raise ValueError(
            f"wanted numbers from 1 to {params.vocab_size - 1}, with * before one of them and at the end, "
            f"such as 1 * 2 1 *; found {line[:40]!r}"
        )
    return {"inputs": [ids[word] for word in words], "target_mask": [0] * (len(words) - 1) + [1]}


def describe(features: dict[str, Any], params: InductionParams) -> str:
    return " ".join(
        "*" if token == CUE else str(token) for token in features["inputs"][: features["seq_length"]]
    )


@register(
    "induction",
    params=InductionParams,
    parse=parse,
    describe=describe,
    harder=LengthParams.harder,
    stateless=True,
)
def input_fn(data_sources: list[str], params: InductionParams, training: bool) -> Callable[..., Any]:
    """Give the token that followed a cue, when the cue comes again."""

    def next_batch(rng: np.random.Generator) -> Any:
        n, row = params.draw_lengths(rng), np.arange(params.batch_size)
        inputs = rng.integers(1, params.vocab_size, (params.batch_size, params.max_length), np.int32)
        first = rng.integers(0, n - 2)
        inputs[row, first] = inputs[row, n - 1] = CUE
        y = np.full_like(inputs, -1)
        y[row, n - 1] = inputs[row, first + 1]
        return {"inputs": inputs, "seq_length": n, "difficulty": n}, y

    return next_batch
