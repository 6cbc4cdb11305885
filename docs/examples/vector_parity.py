"""Parity as in Graves 2016: one vector of 1, -1 and 0, and whether its ones are odd in number.

All of it is read in one step, so a model can only spend more updates on the harder ones.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from seqyard import register


@register("vector_parity", params={"elements": 64}, stateless=True)
def input_fn(data_sources: list[str], params: Any, training: bool) -> Callable[..., Any]:
    """Say whether a vector has an odd number of ones."""
    shape = params.batch_size, 1, params.elements

    def next_batch(rng: np.random.Generator) -> Any:
        count = rng.integers(1, params.elements + 1, params.batch_size)  # Of those that are not 0
        values = rng.choice([-1.0, 1.0], shape) * (np.arange(params.elements) < count[:, None, None])
        return {"inputs": rng.permuted(values, axis=2), "difficulty": count}, (values > 0).sum(axis=2) % 2

    return next_batch
