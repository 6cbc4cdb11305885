"""`Mixer`, and `register_mixer`. See docs/mixers.md."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar, runtime_checkable

import keras
from keras import ops, tree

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


@runtime_checkable
class HasEmptyState(Protocol):
    def empty_state(self, batch_size: Tensor) -> Any:
        """A first state with no room kept for the past, for where the state is free to change its size."""


def require_result(
    layer: keras.layers.Layer, result: Any, shape: Sequence[int | None], state: Any
) -> tuple[Tensor, list[Tensor]]:
    """The outputs and the state's tensors from what `layer.call` returned, which should have that `shape`."""
    call = f"{type(layer).__name__}.call"
    if not (isinstance(result, tuple | list) and len(result) == 2 and ops.is_tensor(result[0])):
        raise InputError(f"{call} should return a pair: the outputs, and the next state.")
    outputs, before, after = result[0], tree.flatten(state), tree.flatten(result[1])
    if not _fits(outputs.shape, shape):
        raise InputError(
            f"{call} gives outputs of the shape {list(outputs.shape)}; wanted {list(shape)}. Their width "
            "should be `units`, or a cell's `output_size`."
        )
    given, found = ([list(getattr(part, "shape", ())) for part in parts] for parts in (before, after))
    pairs = zip(given, found, strict=False)
    if len(given) != len(found) or not all(len(a) == len(b) and _fits(a[:1], b[:1]) for a, b in pairs):
        raise InputError(
            f"{call} is given a state of the shapes {given}, and returns {found}. Wanted as many tensors, "
            "each with the same axes."
        )
    return outputs, after


def _fits(found: Sequence[int | None], wanted: Sequence[int | None]) -> bool:
    """A graph may not know every size."""
    return len(found) == len(wanted) and all(
        None in two or two[0] == two[1] for two in zip(found, wanted, strict=True)
    )


def register_mixer(name: str) -> Callable[[LayerClass], LayerClass]:
    """Makes a subclass of `Mixer`, or an ordinary Keras RNN cell, available as `model.mixer`."""
    origin = Origin.of_caller()
    if callable(name):
        raise InputError('register_mixer needs the name of the mixer: write @register_mixer("name").')

    def decorate(cls: LayerClass) -> LayerClass:
        if fault := _why_not_mixer(cls):
            raise InputError(f"the mixer '{name}' {fault}.")
        MIXERS.add(name, cls, origin)
        return cls

    return decorate


def _why_not_mixer(cls: Any) -> str | None:
    if keras.layers.Layer not in getattr(cls, "__mro__", ()):
        return f"should be a class: a Keras RNN cell, or a subclass of seqyard.Mixer; found {cls!r}"
    if keras.layers.RNN in cls.__mro__:
        return "is a whole RNN layer. Register its cell, or wrap it in a seqyard.Mixer"
    if Mixer not in cls.__mro__ and hasattr(cls, "initial_state"):
        return "has an `initial_state`, so it should subclass seqyard.Mixer"
    for method in ("initial_state", "call"):
        if getattr(cls, method, None) is getattr(Mixer, method):
            return f"needs its own `{method}`"
    try:
        inspect.signature(cls.__init__).bind_partial(None, units=1)
    except TypeError:
        return "should take its width as the argument `units`"
    return None
