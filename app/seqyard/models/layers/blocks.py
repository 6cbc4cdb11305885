"""Residual blocks of a norm, a mixer and a feed-forward layer, laid out as in Llama (Touvron et al. 2023).

x = x + mixer(norm(x))        x = x + W (silu(U norm(x)) * V norm(x))
"""

import math
from contextlib import nullcontext
from itertools import cycle, islice
from typing import Any

import keras
from keras import ops, tree

from seqyard.backend import Tensor, build_by, dtype_policy, reversed_rows, silu
from seqyard.errors import InputError
from seqyard.models.layers.core import Dropout, Linear
from seqyard.models.layers.transformer import BlockSettings, Heads, Norm
from seqyard.models.mixers.base import HasEmptyState, Mixer, require_result
from seqyard.models.mixers.cell import Unrolled
from seqyard.models.protocols import State
from seqyard.models.stack_settings import StackSettings

# What TensorFlow and JAX raise when Python asks for the value of a tensor in a graph
_NO_VALUE = frozenset(["OperatorNotAllowedInGraphError", "TracerBoolConversionError"])


def make_mixer(settings: StackSettings, name: str) -> Mixer:
    """A plugin's mixer computes in float32, so that it need not cast for mixed precision."""
    _, cls, _, source = settings.entry(name)
    with dtype_policy("float32") if source == "plugin" else nullcontext():
        try:
            layer = cls(units=settings.units, **settings.arguments(name))
        except InputError as error:
            raise InputError(f"model.{name}: {error}") from None
        mixer = layer if isinstance(layer, Mixer) else Unrolled(settings.units, layer)
        mixer.build((None, None, settings.units))
    return mixer


def run_mixer(mixer: Mixer, x: Tensor, state: State = (), training: bool = False) -> tuple[Tensor, State]:
    """Here a state is a flat tuple, as searches and exports want it. With none, the sequence begins."""
    first = first_state(mixer, ops.shape(x)[0], fixed_size=False)
    before = tree.pack_sequence_as(first, state) if state else first
    try:
        result = mixer(x, before, training=training)
    except (TypeError, RuntimeError) as error:
        if _NO_VALUE.isdisjoint(type(one).__name__ for one in (error, error.__context__)):
            raise
        raise InputError(
            f"{_class_of(mixer)}.call uses a tensor in Python's `if` or `for`, and in a graph a tensor has "
            "no value yet. Choose with keras.ops.where. For a loop over the steps, write a cell."
        ) from error
    outputs, after = require_result(mixer, result, tuple(x.shape), before)
    return outputs, tuple(after)


def first_state(mixer: Mixer, batch_size: Tensor, fixed_size: bool) -> Any:
    if isinstance(mixer, HasEmptyState) and not fixed_size:
        return mixer.empty_state(batch_size)
    state = mixer.initial_state(batch_size)
    for part in tree.flatten(state):
        shape = list(part.shape) if ops.is_tensor(part) else None
        if not shape or (isinstance(batch_size, int) and shape[0] != batch_size):
            found = repr(part) if shape is None else f"a tensor of the shape {shape}"
            raise InputError(
                f"the first state of {_class_of(mixer)} holds {found}. Each part of a state should be a "
                "tensor [B, ...], with a row for each sequence. For no state, give ()."
            )
    return state


def require_fixed_state(mixer: Mixer, units: int) -> None:
    """A stream carries its state without end, and a search carries it round a compiled loop."""

    def compare() -> None:
        first = tuple(tree.flatten(first_state(mixer, 1, fixed_size=True)))
        _, last = run_mixer(mixer, ops.zeros((1, 2, units)), first)
        given, found = ([list(part.shape) for part in state] for state in (first, last))
        if given != found:
            raise InputError(
                f"the state of {_class_of(mixer)} goes from the shapes {given} to {found} in two steps. To "
                "generate text it has to keep its shapes, so keep only the last few steps."
            )

    build_by(compare)


def _class_of(mixer: Mixer) -> str:
    return type(mixer.cell if isinstance(mixer, Unrolled) else mixer).__name__


class SwiGlu(keras.layers.Layer):
    """A gated feed-forward layer (Shazeer 2020), after its own norm."""

    def __init__(self, units: int, width: int) -> None:
        super().__init__(dtype="float32")
        self.norm = Norm()
        self.gate, self.up = Linear(width, use_bias=False), Linear(width, use_bias=False)
        self.down = Linear(units, use_bias=False, gain=0.5)

    def build(self, *_: Any) -> None:
        """Its layers are built as they are first used."""

    def call(self, x: Tensor) -> Tensor:
        x = self.norm(x)
        return self.down(silu(self.gate(x)) * self.up(x))


class Block(keras.layers.Layer):
    """To read both ways, a second mixer reads each row backwards, and the outputs of the two are added.

    A decoder's block attends to the source after its mixer.
    """

    def __init__(self, settings: StackSettings, name: str, both_ways: bool, reads_source: bool) -> None:
        super().__init__(dtype="float32")
        units, dropout = settings.units, settings.dropout
        self.norm = Norm()
        self.mixer = make_mixer(settings, name)
        self.backwards = make_mixer(settings, name) if both_ways else None
        heads = BlockSettings.model_construct(units=units, heads=math.gcd(units, 4), dropout=dropout)
        self.cross: Any = Heads(heads) if reads_source else None
        width = 2 * units if settings.feed_forward is None else settings.feed_forward
        self.feed_forward = SwiGlu(units, width) if width else None
        self.dropout = Dropout(dropout)

    def build(self, *_: Any) -> None:
        """Its layers are built as they are first used."""

    def call(
        self, x: Tensor, state: State, lengths: Tensor, source: Any, training: bool = False
    ) -> tuple[Tensor, State]:
        normed = self.norm(x)  # [B, T, units]
        mixed, state = run_mixer(self.mixer, normed, state, training)
        if self.backwards is not None:
            backwards, _ = run_mixer(self.backwards, reversed_rows(normed, lengths), training=training)
            mixed += reversed_rows(backwards, lengths)
        x += self.dropout(mixed, training=training)
        if self.cross is not None:
            x += self._attended(x, source, training)
        if self.feed_forward is not None:
            x += self.dropout(self.feed_forward(x), training=training)
        return x, state

    def _attended(self, x: Tensor, source: Any, training: bool) -> Tensor:
        keys, values, real = source
        by_source = ops.reshape(x, (ops.shape(real)[0], -1, x.shape[-1]))  # A beam's hypotheses share one.
        queries = self.cross.queries(self.cross.norm(by_source))
        return ops.reshape(self.cross(queries, keys, values, real[:, None], training=training), ops.shape(x))


class Blocks(keras.layers.Layer):
    """All the blocks, and a last norm. The state has a part for each, unless they read both ways."""

    def __init__(self, settings: StackSettings, both_ways: bool, reads_source: bool = False) -> None:
        super().__init__(dtype="float32")
        self.both_ways = both_ways
        names = islice(cycle(settings.names), settings.layers)
        self.blocks = [Block(settings, name, both_ways, reads_source) for name in names]
        self.norm = Norm()

    def build(self, *_: Any) -> None:
        """Its layers are built as they are first used."""

    def initial_state(self, batch_size: Tensor, fixed_size: bool) -> State:
        states = (first_state(block.mixer, batch_size, fixed_size) for block in self.blocks)
        return () if self.both_ways else tuple(tuple(tree.flatten(state)) for state in states)

    def call(
        self, x: Tensor, state: State = (), lengths: Tensor = None, sources: Any = (), training: bool = False
    ) -> tuple[Tensor, State]:
        """Reading backwards needs the rows' `lengths`, and a decoder needs `sources`, one for each block."""
        after = []
        nothing = [()] * len(self.blocks)
        for block, own, source in zip(self.blocks, state or nothing, sources or nothing, strict=True):
            x, own = block(x, state=own, lengths=lengths, source=source, training=training)
            after.append(own)
        return self.norm(x), () if self.both_ways else tuple(after)
