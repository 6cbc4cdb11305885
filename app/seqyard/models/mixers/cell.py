"""An ordinary Keras RNN cell as a `Mixer`."""

from typing import Any

import keras
from keras import ops, tree

from seqyard.backend import Tensor, locked_dropout, seeds_of_layers, unroll
from seqyard.errors import InputError
from seqyard.models.layers.core import Linear
from seqyard.models.mixers.base import Mixer, require_result


class Unrolled(Mixer):
    """Runs `cell` a step at a time. If its `output_size` is not `units`, a dense layer follows it."""

    def __init__(self, units: int, cell: keras.layers.Layer) -> None:
        super().__init__(units)
        if not hasattr(cell, "state_size"):
            raise InputError(
                f"{type(cell).__name__} is not a cell, which has a `state_size` and reads one step. A layer "
                "for whole sequences should be a subclass of seqyard.Mixer."
            )
        self.cell, self.width = cell, getattr(cell, "output_size", None) or units
        self.out = None if self.width == units else Linear(units, use_bias=False)
        if not cell.built and type(cell).build is not keras.layers.Layer.build:
            cell.build((None, units))
        cell.built = True  # Any layers of its own are built as they are first used.

    def initial_state(self, batch_size: Tensor) -> list[Any]:
        if hasattr(self.cell, "get_initial_state"):
            state = self.cell.get_initial_state(batch_size=batch_size)
        else:
            state = tree.map_structure(lambda size: ops.zeros((batch_size, size)), self.cell.state_size)
        return list(state) if isinstance(state, list | tuple) else [state]

    def call(self, x: Tensor, state: list[Any]) -> tuple[Tensor, list[Any]]:
        with locked_dropout(self.cell, x[:, 0], state):
            if x.shape[1] == 1:
                output, state = self._step(x[:, 0], state)
                outputs = output[:, None]
            else:
                outputs, state = unroll(self._step, x, state, self.width, seeds_of_layers(self.cell))
        return outputs if self.out is None else self.out(outputs), state

    def _step(self, x: Tensor, state: list[Any]) -> tuple[Tensor, list[Any]]:
        output, after = require_result(self.cell, self.cell(x, state), (x.shape[0], self.width), state)
        for old, new in zip(tree.flatten(state), after, strict=True):
            if None not in (*old.shape[1:], *new.shape[1:]) and old.shape[1:] != new.shape[1:]:
                raise InputError(
                    f"{type(self.cell).__name__}.call is given a state of the shape {list(old.shape)}, and "
                    f"returns {list(new.shape)}. Make its `state_size` agree with what it returns."
                )
        return output, tree.pack_sequence_as(state, after)
