"""Multi-query associative recall, from Arora et al. 2023, "Zoology".

The network reads n pairs of a key and a value. Then it reads each key again, and gives its value:

    inputs    7 80 2 95 2  7
    y         - -  - -  95 80

The lower half of the vocabulary is keys and the upper half values, and neither repeats within an example.
The length is the number of pairs. The paper has 8,192 tokens, and puts filler between the queries.
"""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from pydantic import PositiveInt, model_validator

from seqyard import LengthParams, register


class RecallParams(LengthParams):
    min_length: PositiveInt | None = None
    max_length: PositiveInt = 16
    vocab_size: PositiveInt = 128
    train_on_fewer: bool = True  # Training has any number of pairs from 1, and so gets going far sooner.

    @property
    def keys(self) -> int:
        return self.vocab_size // 2

    @model_validator(mode="after")
    def _has_enough_keys(self) -> Self:
        if (pairs := self.harder_length or self.max_length) > self.keys:
            raise ValueError(f"{pairs} pairs need a vocab_size of {2 * pairs}; found {self.vocab_size}")
        return self


def harder(params: RecallParams) -> dict[str, Any]:
    """No example can have more pairs than there are keys."""
    longer = params.harder()
    longer["max_length"] = min(longer["max_length"], params.keys)
    return longer if params.max_length < params.keys else {}


def parse(line: str, params: RecallParams) -> dict[str, list[int]]:
    pairs, _, queries = (part.split() for part in line.replace(":", " ").partition("?"))
    if not (pairs and queries and len(pairs) % 2 == 0 and "".join(pairs + queries).isdecimal()):
        raise ValueError(f"wanted pairs and then keys, such as 7:80 2:95 ? 2 7; found {line[:40]!r}")
    return {"inputs": [*map(int, pairs + queries)], "target_mask": [0] * len(pairs) + [1] * len(queries)}


def describe(features: dict[str, Any], params: RecallParams) -> str:
    tokens, n = features["inputs"], features["seq_length"] // 3
    pairs = (f"{key}:{value}" for key, value in tokens[: 2 * n].reshape(n, 2))
    return " ".join([*pairs, "?", *map(str, tokens[2 * n : 3 * n])])


@register("recall", params=RecallParams, parse=parse, describe=describe, harder=harder, stateless=True)
def input_fn(data_sources: list[str], params: RecallParams, training: bool) -> Callable[..., Any]:
    """Read pairs of a key and a value, and then give the value of each key."""
    if training and params.train_on_fewer:
        params = params.model_copy(update={"min_length": 1})

    def next_batch(rng: np.random.Generator) -> Any:
        lengths = params.draw_lengths(rng)
        inputs = np.zeros((params.batch_size, 3 * params.max_length), np.int32)
        y = np.full_like(inputs, -1)
        for row, n in enumerate(lengths):
            keys = rng.permutation(params.keys)[:n]
            values = rng.permutation(params.keys)[:n] + params.keys
            asked = rng.permutation(n)
            inputs[row, 0 : 2 * n : 2], inputs[row, 1 : 2 * n : 2] = keys, values
            inputs[row, 2 * n : 3 * n], y[row, 2 * n : 3 * n] = keys[asked], values[asked]
        return {"inputs": inputs, "seq_length": 3 * lengths, "difficulty": lengths}, y

    return next_batch
