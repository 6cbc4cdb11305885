"""Lets any Keras model from inputs to logits stand in for a `SequenceModel`."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from seqyard.backend import Tensor
from seqyard.config.schema import Options
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.models.base import Features, SequenceModel, State


def adapt(make_network: Callable[[Shapes, Any], Any], options: type[Options]) -> type[SequenceModel]:
    """`make_network(shapes, settings)` maps the inputs to logits `[B, T, K*C]` or `[B, T, K, C]`."""

    class Plain(SequenceModel):
        Settings = options
        autograph = True

        def __init__(self, shapes: Shapes, settings: Any) -> None:
            super().__init__(shapes, settings)
            self.network = make_network(shapes, settings)
            if not isinstance(self.network, keras.Layer):
                raise InputError(
                    f"{make_network.__name__} should return a Keras model; found {self.network!r}."
                )

        def make_weights(self) -> None:
            if not (was_built := self.network.built):  # One that is built may accept only its own T.
                super().make_weights()
            self.built = True
            declared = getattr(self.network, "inputs", None)
            self.fixed_steps = declared[0].shape[1] if declared and was_built else None

        def call(
            self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
        ) -> tuple[Tensor, State]:
            logits = self.network(features["inputs"], training=training)
            outputs, classes = self.shapes.outputs, self.shapes.classes
            if tuple(logits.shape[2:]) not in ((outputs * classes,), (outputs, classes)):
                raise InputError(
                    f"{make_network.__name__} gives logits of the shape {list(logits.shape)}; "
                    f"wanted [B, T, {outputs * classes}] or [B, T, {outputs}, {classes}]."
                )
            return ops.reshape(logits, (*ops.shape(logits)[:2], outputs, classes)), ()

    return Plain
