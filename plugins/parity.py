"""Parity: after each bit, say whether the ones so far are odd.

inputs    1 1 0 1
y         1 0 0 1
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from seqyard import LengthParams, register


@register("parity", params=LengthParams, harder=LengthParams.harder, stateless=True)
def input_fn(data_sources: list[str], params: LengthParams, training: bool) -> Callable[..., Any]:
    """Say after each bit whether the ones so far are odd."""

    def next_batch(rng: np.random.Generator) -> Any:
        n = params.draw_lengths(rng)
        bits = rng.integers(0, 2, (params.batch_size, params.max_length))  # Those past n are padding.
        return {"inputs": bits, "seq_length": n, "difficulty": n}, bits.cumsum(axis=1) % 2

    return next_batch
