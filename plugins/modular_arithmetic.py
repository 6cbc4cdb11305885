"""Modular arithmetic, from Delétang et al. 2023, "Neural Networks and the Chomsky Hierarchy".

After each number, the network gives the value of the expression so far, modulo 5. Products come before sums:

    inputs    2 - 3 + 4 * 2
    y         2 - 4 - 3 - 2

This is the paper's simple form, with no brackets. The length counts the numbers, where the paper counts the
operators too. The paper asks only for the last value.
"""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import Field, PositiveInt

from seqyard import LengthParams, register


class ArithmeticParams(LengthParams):
    max_length: PositiveInt = 20
    modulus: int = Field(5, ge=2)

    @property
    def symbols(self) -> list[str]:
        """In the order of their ids."""
        return [*map(str, range(self.modulus)), "+", "-", "*"]


def parse(line: str, params: ArithmeticParams) -> dict[str, list[int]]:
    words, symbols = re.findall(r"\d+|\S", line), params.symbols
    has_numbers = len(words) % 2 and set(words[::2]) <= set(symbols[: params.modulus])
    if not (has_numbers and set(words[1::2]) <= set(symbols[params.modulus :])):
        raise ValueError(
            f"wanted numbers below {params.modulus} with +, - or * between them, such as 1 - 0 * 1; "
            f"found {line[:40]!r}"
        )
    return {"inputs": [*map(symbols.index, words)], "target_mask": [1, 0] * (len(words) // 2) + [1]}


def describe(features: dict[str, Any], params: ArithmeticParams) -> str:
    return " ".join(np.take(params.symbols, features["inputs"][: features["seq_length"]]))


@register(
    "modular_arithmetic",
    params=ArithmeticParams,
    parse=parse,
    describe=describe,
    harder=LengthParams.harder,
    stateless=True,
)
def input_fn(data_sources: list[str], params: ArithmeticParams, training: bool) -> Callable[..., Any]:
    """Give the value of an expression so far, modulo 5."""
    modulus, shape = params.modulus, (params.batch_size, 2 * params.max_length - 1)
    plus, minus, times = range(modulus, modulus + 3)

    def next_batch(rng: np.random.Generator) -> Any:
        n = params.draw_lengths(rng)
        is_number = np.arange(shape[1]) % 2 == 0
        inputs = np.where(is_number, rng.integers(0, modulus, shape), rng.integers(plus, times + 1, shape))
        y = np.full(shape, -1)
        y[:, 0] = term = inputs[:, 0]  # The last term stays apart, as a product may still change it.
        total = np.zeros_like(term)
        for t in range(2, shape[1], 2):
            operator, number = inputs[:, t - 1], inputs[:, t]
            total = np.where(operator == times, total, total + term)
            term = (
                np.select([operator == plus, operator == minus], [number, -number], term * number) % modulus
            )
            y[:, t] = (total + term) % modulus
        return {"inputs": inputs, "seq_length": 2 * n - 1, "difficulty": n}, y

    return next_batch
