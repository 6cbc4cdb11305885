"""Dyck languages of bounded depth, from Hewitt et al. 2020.

After each bracket, the network names the one that may close next, or a dot if none is open:

    inputs    ( [ ] < > ) {
    y         ) ] ) > ) . }

As in the paper, opening and closing are equally likely wherever both are allowed. The paper trains a language
model on whole words of the language. Here an example is the start of a word, and every step is scored.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveInt

from seqyard import LengthParams, register

BRACKETS = "()[]{}<>"  # The inputs: 2k opens the type k, and 2k + 1 closes it.
ANSWERS = ".)]}>"  # The classes: k + 1 for the type k


class BracketParams(LengthParams):
    types: int = Field(4, ge=1, le=len(BRACKETS) // 2)
    max_depth: PositiveInt = 8


def parse(line: str, params: BracketParams) -> dict[str, list[int]]:
    text, known = "".join(line.split()), BRACKETS[: 2 * params.types]
    if not set(text) <= set(known):
        raise ValueError(f"wanted only the brackets {known}; found {line[:40]!r}")
    return {"inputs": [*map(known.index, text)]}


def write_answers(answer: NDArray[Any], line: str, params: BracketParams) -> str:
    return " ".join(ANSWERS[label] for label in answer)


def describe(features: dict[str, Any], params: BracketParams) -> str:
    return " ".join(BRACKETS[token] for token in features["inputs"][: features["seq_length"]])


@register(
    "brackets",
    params=BracketParams,
    parse=parse,
    format=write_answers,
    describe=describe,
    harder=LengthParams.harder,
    stateless=True,
)
def input_fn(data_sources: list[str], params: BracketParams, training: bool) -> Callable[..., Any]:
    """Name the bracket that closes the innermost open one."""
    size, row = params.batch_size, np.arange(params.batch_size)

    def next_batch(rng: np.random.Generator) -> Any:
        n = params.draw_lengths(rng)
        inputs, y = np.zeros((2, size, params.max_length), np.int32)
        stack, depth = np.zeros((size, params.max_depth + 1), np.int32), np.zeros(size, np.int32)
        for t in range(params.max_length):  # The stack holds classes, above a 0 that is never taken off.
            opens = (depth == 0) | ((depth < params.max_depth) & (rng.random(size) < 0.5))
            new = rng.integers(0, params.types, size)
            inputs[:, t] = np.where(opens, 2 * new, 2 * stack[row, depth] - 1)
            depth += np.where(opens, 1, -1)
            stack[row[opens], depth[opens]] = new[opens] + 1
            y[:, t] = stack[row, depth]
        return {"inputs": inputs, "seq_length": n, "difficulty": n}, y

    return next_batch
