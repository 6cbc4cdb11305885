"""One contender of `mixers.py`: python -m mixer_step chunks|steps|recurrence LENGTH MIXER BATCH WIDTH LOG"""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any

import numpy as np

from seqyard.startup import load_engine
from workloads import repeat


def training_step(form: str, length: int, name: str, batch: int, width: int) -> Callable[[], object]:
    load_engine()
    from keras import ops
    from keras.initializers import RandomNormal

    from seqyard.backend import Compiled, build_by, gradients_of, unroll
    from seqyard.models.building import mixers
    from seqyard.models.mixers.parts import by_head, joined

    def by_steps(step: Any, _: Any, state: Any, inputs: Sequence[Any], *__: Any) -> tuple[Any, Any]:
        """In place of `recur`. The projections and the convolution still take all steps at once."""
        ends = np.cumsum([x.shape[2] * x.shape[3] for x in inputs])

        def turn(now: Any, state: Any) -> tuple[Any, Any]:
            parts = zip(ops.split(now, ends[:-1], axis=-1), inputs, strict=True)
            output, state = step(state, *(ops.reshape(part, (batch, x.shape[2], 1, -1)) for part, x in parts))
            return ops.reshape(output, (batch, -1)), state

        heads, size = state.shape[1], state.shape[3]
        outputs, state = unroll(turn, ops.concatenate([*map(joined, inputs)], -1), state, heads * size)
        return by_head(outputs, heads), state

    if form == "recurrence":
        vars(import_module(f"seqyard.models.mixers.{name}"))["recur"] = by_steps
    layer = mixers().entry(name).value(width)
    x = layer.add_weight((batch, length, width), RandomNormal(stddev=1.0))  # So that it gets a gradient

    def one_step(now: Any, state: Any) -> tuple[Any, Any]:
        outputs, state = layer(now[:, None], state)
        return outputs[:, 0], state

    def loss() -> tuple[Any, Any]:
        given = ops.convert_to_tensor(x), layer.initial_state(batch)
        outputs, _ = unroll(one_step, *given, width) if form == "steps" else layer(*given)
        return ops.mean(ops.square(outputs)), ()

    build_by(lambda: layer(x[:, :1], layer.initial_state(batch)))
    return Compiled(lambda: gradients_of(loss, layer), autograph=False, variables=layer.variables)


if __name__ == "__main__":
    form, length, name, batch, width, log = sys.argv[1:]
    repeat(training_step(form, int(length), name, int(batch), int(width)), log)
