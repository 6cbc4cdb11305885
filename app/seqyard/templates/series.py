"""NAME: tell a sine wave from a square one, as in `0,0.7,1,0.7,0,-0.7,-1,-0.7,0` -> sine."""

import numpy as np

from seqyard import register


@register("NAME", kind="series")
def input_fn(data_sources, params, training):
    """Tell a sine wave from a square one."""
    for _ in range(300 if training else 100):  # `np.random` is seeded, and differently for each split.
        steps, label = np.random.randint(9, 40), np.random.choice(["sine", "square"])
        wave = np.sin(np.random.uniform(0.4, 0.9) * np.arange(steps) + np.random.uniform(0, 6))
        values = wave if label == "sine" else np.sign(wave)  # [steps], or [steps, channels]
        yield values + np.random.normal(0, 0.05, steps), label
