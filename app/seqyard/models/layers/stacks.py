"""Stacks of recurrent layers, with their state passed in and out."""

from contextlib import nullcontext
from functools import partial
from typing import Any, Literal

import keras
from keras import ops
from pydantic import PositiveInt

from seqyard.backend import Tensor, reversed_rows, stored_values
from seqyard.config.schema import Depth, Options, Rate
from seqyard.models.layers.core import Dropout, in_float32
from seqyard.models.layers.recurrent import GRU, LSTM, skips_padding
from seqyard.objectives.checks import check_3d

_UNITS_WORTH_SKIPPING = 128  # Below this, packing the real steps costs more than computing the padding.


class StackSettings(Options):
    cell: Literal["lstm", "gru"] = "lstm"
    units: PositiveInt = 64
    layers: Depth = 1
    dropout: Rate = 0.0


class RecurrentStack(keras.layers.Layer):
    """LSTM or GRU layers, with dropout between them and the state passed in and out.

    It needs no mask: padding is on the right, so it cannot reach an earlier output, and cuDNN is
    free to run. The state is a flat tuple of `[B, units]`, and the one that comes out has read the padding.
    """

    def __init__(
        self, cell: str, units: int, layers: int, dropout: float, weight_dropout: float = 0.0
    ) -> None:
        super().__init__(dtype="float32")
        kind = {"lstm": LSTM, "gru": GRU}[cell]
        self.units = units
        self.per_layer = 2 if cell == "lstm" else 1
        self.recurrent: list[Any] = [
            kind(units, return_sequences=True, return_state=True) for _ in range(layers)
        ]
        self.dropout = Dropout(dropout)
        self.weight_dropout = Dropout(weight_dropout) if weight_dropout else None

    @classmethod
    def of(cls, settings: StackSettings, weight_dropout: float = 0.0) -> "RecurrentStack":
        return cls(settings.cell, settings.units, settings.layers, settings.dropout, weight_dropout)

    def build(self, shape: Any) -> None:
        for depth, layer in enumerate(self.recurrent):
            layer.build((None, None, self.units if depth else shape[-1]))

    def initial_state(self, batch_size: Tensor) -> tuple[Tensor, ...]:
        return (ops.zeros((batch_size, self.units)),) * (self.per_layer * len(self.recurrent))

    def call(
        self, x: Tensor, state: tuple[Tensor, ...] = (), training: bool = False, wanted: Tensor = None
    ) -> Any:
        """`[B, T, F]` to `[B, T, units]`. With no state, it starts from zeros.

        `wanted` `[B, T]` names the outputs that matter. A row may then stop after its last one, which
        leaves its later outputs and its state undefined.
        """
        skips = wanted is not None and self.units >= _UNITS_WORTH_SKIPPING and skips_padding()
        skips = skips and self.recurrent[0].compute_dtype == "float32"
        x = check_3d(x, require_static=False)
        after: list[Tensor] = []
        for depth, layer in enumerate(self.recurrent):
            x = self.dropout(x, training=training) if depth else x
            # By way of `call`, the mask is not attached to the outputs and handed to later layers.
            run = partial(layer.call, mask=up_to_last(wanted)) if skips else layer
            with self._weights_dropped(layer, training):
                x, *last = run(x, initial_state=self._own(state, depth) or None, training=training)
            after += last
        return in_float32((x, tuple(after)))

    def step(self, x: Tensor, state: tuple[Tensor, ...]) -> Any:
        """`[B, F]` to `[B, units]`."""
        after: list[Tensor] = []
        for depth, layer in enumerate(self.recurrent):
            x, last = layer.cell(x, self._own(state, depth))
            after += last
        return in_float32((x, tuple(after)))

    def _weights_dropped(self, layer: Any, training: bool) -> Any:
        """A scope with some recurrent weights at zero for the whole batch (Merity et al. 2018)."""
        if not training or self.weight_dropout is None:
            return nullcontext()
        kernel = layer.cell.recurrent_kernel
        dropped = self.weight_dropout(ops.convert_to_tensor(kernel), training=True)
        return keras.StatelessScope([*stored_values(layer.variables), (kernel, dropped)])

    def _own(self, state: tuple[Tensor, ...], depth: int) -> list[Tensor]:
        return list(state[depth * self.per_layer : (depth + 1) * self.per_layer])


def up_to_last(flags: Tensor) -> Tensor:
    """`[B, T]`, true at each step that is true in `flags` or comes before one that is."""
    return ops.flip(ops.cumsum(ops.flip(ops.cast(flags, "int32"), 1), axis=1), 1) > 0


class Bidirectional(keras.layers.Layer):
    """`[B, T, F]` to `[B, T, 2 * units]`. A row is reversed within its length, so no mask is needed."""

    def __init__(self, cell: str, units: int) -> None:
        super().__init__(dtype="float32")
        self.forwards, self.backwards = (RecurrentStack(cell, units, 1, 0.0) for _ in range(2))

    def build(self, *_: Any) -> None:
        """Its layers are built as they are first used."""

    def call(self, x: Tensor, lengths: Tensor) -> Tensor:
        backwards = reversed_rows(self.backwards(reversed_rows(x, lengths))[0], lengths)
        return ops.concatenate([self.forwards(x)[0], backwards], axis=-1)
