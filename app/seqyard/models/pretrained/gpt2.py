"""GPT-2 (Radford et al. 2019).

    x += attention(norm(x))        x += feed_forward(norm(x))        logits = norm(x) table^T

Its positions are absolute, so training and evaluation read each window by itself. Only generating and
scoring carry a state: which slots are filled, and each layer's keys and values, with the newest last.
"""

from collections.abc import Sequence
from typing import Any

from keras import ops
from pydantic import Field

from seqyard.backend import Tensor, free_shapes
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, State
from seqyard.models.layers.core import Dropout
from seqyard.models.layers.logits import tied_logits, why_not_language_model
from seqyard.models.pretrained.base import PretrainedModel, PretrainedSettings
from seqyard.models.pretrained.layers import Block, LayerNorm, only, table
from seqyard.models.registry import register_model


class Gpt2Settings(PretrainedSettings):
    positions: int = Field(default=1024, ge=8)


@register_model("gpt2")
class Gpt2(PretrainedModel):
    Settings = Gpt2Settings
    kinds = ("stream",)

    def __init__(self, shapes: Shapes, settings: Gpt2Settings) -> None:
        super().__init__(shapes, settings)
        self.longest_state = settings.positions
        self.table = table(max(shapes.tokens or 0, shapes.classes), settings.units, settings)
        self.position_table = table(settings.positions, settings.units, settings)
        self.dropout = Dropout(0.0 if settings.frozen else settings.dropout)
        self.blocks = [Block(settings, depth) for depth in range(settings.layers)]
        self.norm = LayerNorm(settings.epsilon)

    @classmethod
    def why_unsupported(cls, shapes: Shapes, settings: Any, sample: Sequence[Batch]) -> str | None:
        if any(batch.inputs.shape[1] > settings.positions for batch in sample):
            return f"it reads at most {settings.positions:,} tokens at once, so lower params.num_steps"
        return why_not_language_model(shapes)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        """With the state, at most `positions` tokens may have been read."""
        hidden, after = self._read(features["inputs"], state, training)
        if not state:
            filled, *empty = self.reading_state(ops.shape(hidden)[0])
            after = (
                _shifted(filled, after[0], 1),
                *(
                    tuple(_shifted(old, new, 2) for old, new in zip(*both, strict=True))
                    for both in zip(empty, after[1:], strict=True)
                ),
            )
        return self._logits(hidden), after

    def for_loss(
        self, features: Features, labels: Tensor, state: State, training: bool
    ) -> tuple[Tensor, Tensor, State]:
        return self._logits(self._read(features["inputs"], (), training)[0]), labels, ()

    def with_hidden(self, features: Features, state: State) -> tuple[Tensor, Tensor, State]:
        hidden = self._read(features["inputs"], (), False)[0]
        return self._logits(hidden), hidden, ()

    def start(self, features: Features) -> tuple[Any, State]:
        return features["inputs"], self.reading_state(ops.shape(features["inputs"])[0])

    def _read(self, ids: Tensor, state: State, training: bool) -> tuple[Tensor, State]:
        batch, steps = ops.shape(ids)
        filled, positions = ops.ones((batch, steps), "int32"), ops.arange(steps, dtype="int32")[None]
        if state:
            filled, positions = _shifted(state[0], filled, 1), positions + ops.sum(state[0], 1, keepdims=True)
        numbers = (ops.cumsum(filled, axis=1) - 1)[:, None, None]  # Each slot's position
        bias = only((filled[:, None, None] > 0) & (numbers <= positions[:, None, :, None]))
        x = ops.take(self.table.embeddings, ids, axis=0) + self.position_table(positions)
        x, after = self.dropout(ops.reshape(x, (-1, self.settings.units)), training=training), []
        for depth, block in enumerate(self.blocks, 1):
            attention, feed_forward = block.attention, block.feed_forward
            queries, *seen = attention.split(attention.project(attention.norm(x)), batch)
            if state:
                seen = [_shifted(old, new, 2) for old, new in zip(state[depth], seen, strict=True)]
            after.append(tuple(seen))
            x += attention(queries, *seen, bias, training=training)
            x += feed_forward(feed_forward.norm(x), training=training)
        return ops.reshape(self.norm(x), (batch, steps, self.settings.units)), (filled, *after)

    def _logits(self, hidden: Tensor) -> Tensor:
        return tied_logits(hidden, self.table.embeddings, None, self.product_dtype)

    def reading_state(self, batch_size: Tensor) -> State:
        settings, slots = self.settings, 0 if free_shapes() else self.settings.positions
        cache = ops.zeros((batch_size, settings.heads, slots, settings.head_size))
        return ops.zeros((batch_size, slots), "int32"), *[(cache, cache)] * settings.layers


def _shifted(old: Tensor, new: Tensor, axis: int) -> Tensor:
    """`old` with `new` at its end. Unless shapes are free, as much is dropped from its beginning."""
    kept = old if free_shapes() else old[(*[slice(None)] * axis, slice(ops.shape(new)[axis], None))]
    return ops.concatenate([kept, new], axis=axis)
