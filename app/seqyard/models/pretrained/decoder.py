"""What GPT-2 and Llama share: causal blocks, a cache, and logits from a table.

    x += attention(norm(x))        x += feed_forward(norm(x))        logits = norm(x) table^T

Training and evaluation read each window by itself. Only generating and scoring carry a state: which slots
are filled `[B, S]`, and each layer's keys and values `[B, key_heads, S, size]`, with the newest last.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from keras import ops, tree
from pydantic import Field

from seqyard.backend import Tensor, free_shapes, gather
from seqyard.config.validation import validate
from seqyard.data.batch import Array, Batch
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, State
from seqyard.models.layers.cache import NewTokens
from seqyard.models.layers.core import Dropout
from seqyard.models.layers.logits import tied_logits, why_not_language_model
from seqyard.models.layers.rotary import turned
from seqyard.models.pretrained.base import PretrainedModel, PretrainedSettings
from seqyard.models.pretrained.layers import Attention, Block, norm_for, only, table


class DecoderSettings(PretrainedSettings):
    positions: int = Field(default=1024, ge=8)


class Decoder(PretrainedModel):
    """With `frequencies` its positions are rotary, and otherwise learnt. `block` has each block's options."""

    kinds: ClassVar[tuple[str, ...]] = ("stream", "pairs")

    def __init__(
        self, shapes: Shapes, settings: DecoderSettings, frequencies: Array | None = None, **block: Any
    ) -> None:
        super().__init__(shapes, settings)
        self.longest_state, self.frequencies = settings.positions, frequencies
        self.table = table(max(shapes.tokens or 0, shapes.classes), settings.units, settings)
        self.position_table = (
            table(settings.positions, settings.units, settings) if frequencies is None else None
        )
        self.dropout = Dropout(0.0 if settings.frozen else settings.dropout)
        self.blocks = [Block(settings, depth, **block) for depth in range(settings.layers)]
        self.norm = norm_for(settings)
        self.output_table: Any = None  # Unless `table` scores the outputs too

    @classmethod
    def read_settings(cls, section: Mapping[str, Any]) -> Any:
        return validate(cls.Settings, section, "model")

    @classmethod
    def why_unsupported(cls, shapes: Shapes, settings: Any, sample: Sequence[Batch]) -> str | None:
        if any(batch.inputs.shape[1] > settings.positions for batch in sample):
            return f"it reads at most {settings.positions:,} tokens at once, so lower params.num_steps"
        return why_not_language_model(shapes)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        """With the state, at most `positions` tokens may have been read."""
        hidden, after = self.read(features["inputs"], state, training=training)
        if not free_shapes():
            after = tree.map_structure(lambda part: _newest(part, self.settings.positions), after)
        return self.logits(hidden[:, :, None]), after

    def for_loss(
        self, features: Features, labels: Tensor, state: State, training: bool
    ) -> tuple[Tensor, Tensor, State]:
        return self.logits(self.read(features["inputs"], training=training)[0][:, :, None]), labels, ()

    def with_hidden(self, features: Features, state: State) -> tuple[Tensor, Tensor, State]:
        hidden = self.read(features["inputs"])[0]
        return self.logits(hidden[:, :, None]), hidden, ()

    def start(self, features: Features) -> tuple[Any, State]:
        return features["inputs"], self.reading_state(ops.shape(features["inputs"])[0])

    def read(
        self, ids: Tensor, state: State = (), real: Tensor = None, training: bool = False
    ) -> tuple[Tensor, State]:
        """`[B, T]` to the last vectors `[B, T, H]`, and the state with T more slots.

        A token that is not `real` is seen by none, and takes no position.
        """
        batch, steps = ops.shape(ids)
        filled = ops.ones((batch, steps), "int32") if real is None else ops.cast(real, "int32")
        positions = ops.maximum(ops.cumsum(filled, axis=1) - 1, 0)
        if state:
            positions += ops.sum(state[0], 1, keepdims=True)
            filled = ops.concatenate([state[0], filled], 1)
        slots = ops.arange(ops.shape(filled)[1], dtype="int32")
        own = ops.shape(filled)[1] - steps + ops.arange(steps, dtype="int32")  # The new tokens' slots
        bias = only((filled[:, None, None] > 0) & (slots <= own[:, None]))  # [B, 1, T, S]

        if self.frequencies is not None:
            angles = (
                ops.cast(positions, "float32")[:, None, :, None] * self.frequencies
            )  # [B, 1, T, size / 2]
            cos, sin = ops.cos(angles), ops.sin(angles)
        after, tokens = [filled], _Unpadded(real if free_shapes() else None)

        def attend(attention: Attention, depth: int, projected: Tensor) -> Tensor:
            queries, keys, values = attention.split(tokens.spread(projected), batch)
            if self.frequencies is not None:
                queries, keys = turned(queries, cos, sin), turned(keys, cos, sin)
            seen = keys, values
            if state:
                seen = tuple(ops.concatenate(both, 2) for both in zip(state[1 + depth], seen, strict=True))
            after.append(seen)
            mixed = tokens.kept(attention.mixed(queries, *seen, bias))
            return attention.dropout(attention.out(mixed), training=training)

        units = self.settings.units
        x = tokens.kept(ops.reshape(self._embedded(ids, positions), (-1, units)))
        hidden = tokens.spread(self._through_blocks(x, attend, training))
        return ops.reshape(hidden, (batch, steps, units)), tuple(after)

    def extend(self, ids: Tensor, lengths: Tensor, cache: State) -> tuple[Tensor, State]:
        """The logits `[B, V]` after each row's `lengths` tokens, and `cache`, which had T slots free."""
        filled, before = cache
        batch, steps = ops.shape(ids)
        new, after = NewTokens(filled, lengths, steps, self.frequencies), []

        def attend(attention: Attention, depth: int, projected: Tensor) -> Tensor:
            queries, keys, values = attention.parts(projected)
            mixed, own = new.attend(queries, keys, values, before[depth])
            after.append(own)
            return attention.out(mixed)

        x = self._embedded(ids, ops.minimum(new.positions, self.settings.positions - 1))
        hidden = self._through_blocks(x, attend, training=False)
        last = ops.arange(batch, dtype="int32") * steps + ops.maximum(lengths - 1, 0)
        hidden = gather(ops.reshape(hidden, (-1, self.settings.units)), last)
        return self.logits(hidden), (filled + lengths, tuple(after))

    def empty_cache(self, batch_size: Tensor, slots: Tensor) -> State:
        """For `extend`: how many slots each row has filled `[B]`, and each layer's keys and values."""
        settings = self.settings
        zeros = ops.zeros((batch_size, settings.key_head_count, slots, settings.head_size))
        return ops.zeros((batch_size,), "int32"), ((zeros, zeros),) * settings.layers

    def logits(self, hidden: Tensor) -> Tensor:
        """`[..., H]` to `[..., V]`."""
        rows = (self.output_table or self.table).embeddings
        flat = tied_logits(ops.reshape(hidden, (1, -1, self.settings.units)), rows, None, self.product_dtype)
        return ops.reshape(flat, (*ops.shape(hidden)[:-1], rows.shape[0]))

    def reading_state(self, batch_size: Tensor) -> State:
        """Where shapes are free it starts empty and grows. Otherwise it has a slot for each position."""
        slots = 0 if free_shapes() else self.settings.positions
        return ops.zeros((batch_size, slots), "int32"), *self.empty_cache(batch_size, slots)[1]

    def _embedded(self, ids: Tensor, positions: Tensor) -> Tensor:
        x = ops.take(self.table.embeddings, ids, axis=0)
        return x + self.position_table(positions) if self.position_table else x

    def _through_blocks(self, x: Tensor, attend: Callable[..., Tensor], training: bool) -> Tensor:
        """`[..., H]` to the same. `attend` is given each layer's projected queries, keys and values."""
        x = self.dropout(x, training=training)
        for depth, block in enumerate(self.blocks):
            attention, feed_forward = block.attention, block.feed_forward
            x += attend(attention, depth, attention.project(attention.norm(x)))
            x += feed_forward(feed_forward.norm(x), training=training)
        return self.norm(x)


class _Unpadded:
    """Takes out the tokens that are not `real` `[B, T]`, if that is given, so that they cost no products."""

    def __init__(self, real: Tensor) -> None:
        self._kept = self._places = None
        if real is not None:
            real = ops.reshape(real, (-1,))
            is_kept = real | (ops.arange(ops.shape(real)[0]) == 0)  # So there is always one
            self._kept, self._places = ops.nonzero(is_kept)[0], ops.cumsum(ops.cast(is_kept, "int32")) - 1

    def kept(self, x: Tensor) -> Tensor:
        """`[B * T, n]` to `[N, n]`."""
        return x if self._kept is None else gather(x, self._kept)

    def spread(self, x: Tensor) -> Tensor:
        """`[N, n]` to `[B * T, n]`. Padding repeats the token before it."""
        return x if self._places is None else gather(x, self._places)


def _newest(part: Tensor, slots: int) -> Tensor:
    """A part of the state with exactly that many `slots`. Any that it lacked are empty."""
    if len(part.shape) == 2:
        return ops.pad(part, [[0, 0], [slots, 0]])[:, -slots:]
    return ops.pad(part, [[0, 0], [0, 0], [slots, 0], [0, 0]])[:, :, -slots:]
