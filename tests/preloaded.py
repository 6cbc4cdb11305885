"""Importing this loads the engine and most of Seqyard, for a process that runs tests or is forked for them.

It also spares JAX some work that no test looks at.
"""

import gc
from importlib import import_module

import numpy as np

from seqyard.startup import OWNS_PROCESS, load_engine


def draw_weights_with_numpy():
    """JAX would compile its generator for each shape of weight. Compiled functions still use it."""
    import jax

    def replace(name, draw):
        own = getattr(jax.random, name)

        def drawn(key, *arguments, **options):
            if arguments or isinstance(key, jax.core.Tracer):  # Keras's initializers give keywords.
                return own(key, *arguments, **options)
            dtype = options.pop("dtype")
            return np.asarray(draw(np.random.default_rng(np.array(key, np.uint32)), **options), dtype)

        setattr(jax.random, name, drawn)

    replace("normal", lambda rng, shape: rng.normal(size=shape))
    replace("uniform", lambda rng, shape, minval, maxval: rng.uniform(minval, maxval, shape))
    replace("truncated_normal", lambda rng, shape, lower, upper: rng.normal(size=shape).clip(lower, upper))


OWNS_PROCESS.set(True)
load_engine()
gc.disable()
for name in ("cli.commands", "api.check", "api.load", "api.train", "training.job"):
    import_module(f"seqyard.{name}")
for name in ("sacrebleu", "support"):
    import_module(name)
import_module("seqyard.models.building").models()
gc.freeze()  # Otherwise each full collection would read all of that, and a fork would copy it.
gc.set_threshold(100_000)
gc.enable()

if not import_module("seqyard.backend").ON_TENSORFLOW:
    draw_weights_with_numpy()
