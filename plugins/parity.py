"""Parity: after each bit, say whether the ones so far are odd.

inputs    1 1 0 1
y         1 0 0 1
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic import PositiveInt

from seqyard import Params, register


class ParityParams(Params):
    max_length: PositiveInt = 32


@register(
    "parity",
    params=ParityParams,
    harder=lambda params: {"max_length": 2 * params.max_length},
    stateless=True,
)
def input_fn(data_sources: list[str], params: ParityParams, training: bool) -> Callable[..., Any]:
    """Say after each bit whether the ones so far are odd."""

    def next_batch(rng: np.random.Generator) -> Any:
        n = rng.integers(1, params.max_length + 1, params.batch_size)
        bits = rng.integers(0, 2, (params.batch_size, params.max_length))  # Those past n are padding.
        return {"inputs": bits, "seq_length": n, "difficulty": n}, bits.cumsum(axis=1) % 2

    return next_batch
