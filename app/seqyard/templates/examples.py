"""NAME: at each step, name the largest token so far.

inputs    3 1 4 1 5 2
y         3 3 4 4 5 5
"""

import numpy as np

from seqyard import register


@register(
    "NAME",
    params={"min_length": 6, "max_length": 12, "symbols": 10},  # Change one with --set params.symbols=20
    harder=lambda params: {"max_length": 2 * params.max_length},  # For TensorBoard's error by difficulty
)
def input_fn(data_sources, params, training):
    """Name the largest token so far."""

    def next_batch(rng):
        lengths = rng.integers(params.min_length, params.max_length + 1, params.batch_size)  # [B]
        tokens = rng.integers(0, params.symbols, (params.batch_size, params.max_length))  # [B, T]
        # Steps past seq_length are padding. To score only some steps, add a target_mask [B, T].
        features = {"inputs": tokens, "seq_length": lengths, "difficulty": lengths}
        return features, np.maximum.accumulate(tokens, axis=1)

    return next_batch
