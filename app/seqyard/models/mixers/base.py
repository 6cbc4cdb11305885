"""`Mixer`, and `register_mixer`. See docs/mixers.md."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import keras

from seqyard.backend import Tensor
from seqyard.errors import InputError
from seqyard.plugin.registry import MIXERS, Origin

LayerClass = TypeVar("LayerClass", bound=type)


class Mixer(keras.layers.Layer):
    """A layer that carries information along a sequence, with its state passed in and out.

    It is built with `units`. The other arguments of its constructor are its settings.

    No output may depend on a later step or on another row, and a sequence must give the same outputs whole
    or in pieces. It then needs no mask, because padding is on the right.
    """

    def __init__(self, units: int | None = None, **options: Any) -> None:
        super().__init__(**{"dtype": "float32", **options})
        if units is not None:
            self.units = units

    @abstractmethod
    def initial_state(self, batch_size: Tensor) -> Any:
        """The state before the first step: a tensor `[B, ...]`, or any nest of them."""

    @abstractmethod
    def call(self, x: Tensor, state: Any) -> tuple[Tensor, Any]:
        """From `x` `[B, T, units]` to the outputs `[B, T, units]`, and the state after the last step.

        It may also take `training`. In a graph, B and T may be unknown.
        """

    def build(self, *_: Any) -> None:
        """Its layers are built as they are first used."""


def register_mixer(name: str) -> Callable[[LayerClass], LayerClass]:
    """Makes a subclass of `Mixer`, or an ordinary Keras RNN cell, available as `model.mixer`."""
    origin = Origin.of_caller()
    if callable(name):
        raise InputError('register_mixer needs the name of the mixer: write @register_mixer("name").')

    def decorate(cls: LayerClass) -> LayerClass:
        if not (isinstance(cls, type) and issubclass(cls, keras.layers.Layer)):
            raise InputError(
                f"the mixer '{name}' should be a class: a Keras RNN cell, or a subclass of seqyard.Mixer; "
                f"found {cls!r}."
            )
        MIXERS.add(name, cls, origin)
        return cls

    return decorate
