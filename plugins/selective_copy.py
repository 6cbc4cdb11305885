"""Selective copying, from Gu and Dao 2023, "Mamba".

A few tokens lie at random places among noise. The network then writes them in order, one for each blank:

    inputs    . 4 . . 9 2 . _ _ _
    y         - - - - - - - 4 9 2

The length counts the steps before the blanks. The paper has 16 tokens among 4,096 steps.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from seqyard import LengthParams, register

NOISE = 0


class SelectiveCopyParams(LengthParams):
    min_length: PositiveInt | None = None
    tokens: PositiveInt = 8  # How many there are to copy
    vocab_size: int = Field(16, ge=4)  # The first is the noise, and the last the blank.

    @property
    def blank(self) -> int:
        return self.vocab_size - 1

    @model_validator(mode="after")
    def _has_room(self) -> Self:
        if self.tokens > self.shortest:
            raise ValueError(f"{self.tokens} tokens do not fit into a length of {self.shortest}")
        return self


def parse(line: str, params: SelectiveCopyParams) -> dict[str, list[int]]:
    ids = {".": NOISE} | {str(token): token for token in range(1, params.blank)}
    words, n = line.split(), params.tokens
    if len(words) - words.count(".") != n or not set(words) <= set(ids):
        raise ValueError(f"wanted {n} numbers from 1 to {params.blank - 1} among dots; found {line[:40]!r}")
    inputs = [ids[word] for word in words] + [params.blank] * n
    return {"inputs": inputs, "target_mask": [0] * len(words) + [1] * n}


def describe(features: dict[str, Any], params: SelectiveCopyParams) -> str:
    tokens = features["inputs"][: features["seq_length"] - params.tokens]
    return " ".join("." if token == NOISE else str(token) for token in tokens)


@register(
    "selective_copy",
    params=SelectiveCopyParams,
    parse=parse,
    describe=describe,
    harder=LengthParams.harder,
    stateless=True,
)
def input_fn(data_sources: list[str], params: SelectiveCopyParams, training: bool) -> Callable[..., Any]:
    """Write again the few tokens that lie among noise."""

    def next_batch(rng: np.random.Generator) -> Any:
        lengths = params.draw_lengths(rng)
        inputs = np.full((params.batch_size, params.max_length + params.tokens), NOISE)
        y = np.full_like(inputs, -1)
        for row, n in enumerate(lengths):
            tokens = rng.integers(1, params.blank, params.tokens)
            inputs[row, np.sort(rng.choice(n, params.tokens, replace=False))] = tokens
            inputs[row, n : n + params.tokens], y[row, n : n + params.tokens] = params.blank, tokens
        return {"inputs": inputs, "seq_length": lengths + params.tokens, "difficulty": lengths}, y

    return next_batch
