"""A causal Transformer for token streams, with rotary positions (Su et al. 2021).

Each token attends to itself and the `context` tokens before it. Their keys and values are the state
that is carried from window to window (as in Dai et al. 2019), so no result depends on where a
window ends, and generating a token costs the same however long the text is.
"""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops
from pydantic import PositiveInt

from seqyard.backend import Tensor
from seqyard.config.schema import Depth
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.layers.core import Dropout
from seqyard.models.layers.logits import tied_logits, why_not_language_model
from seqyard.models.layers.transformer import BlockSettings, FeedForward, Heads, Norm, angles
from seqyard.models.registry import register_model


class TransformerLmSettings(BlockSettings):
    layers: Depth = 3
    context: PositiveInt = 64


@register_model("transformer_lm")
class TransformerLm(SequenceModel):
    Settings = TransformerLmSettings
    kinds = ("examples", "stream")

    def __init__(self, shapes: Shapes, settings: TransformerLmSettings) -> None:
        super().__init__(shapes, settings)
        normal = keras.initializers.RandomNormal(0, 0.5 * settings.units**-0.5)
        rows = max(shapes.tokens or 0, shapes.classes)
        self.table = self.add_weight(shape=(rows, settings.units), initializer=normal, name="table")
        self.bias = self.add_weight(shape=(shapes.classes,), initializer="zeros", name="bias")
        self.blocks: list[Any] = [[Heads(settings), FeedForward(settings)] for _ in range(settings.layers)]
        self.norm = Norm()
        self.dropout = Dropout(settings.dropout)

    @classmethod
    def why_unsupported(cls, shapes: Shapes, settings: Any, sample: Sequence[Batch]) -> str | None:
        return why_not_language_model(shapes)

    def embedding_tables(self) -> dict[str, Any]:
        return {"text": self.table}

    def initial_state(self, batch_size: Tensor) -> State:
        """Which of the cached positions are filled, and each layer's keys and values."""
        context = self.settings.context
        return ops.zeros((batch_size, context)), *(
            heads.empty_cache(batch_size, context) for heads, _ in self.blocks
        )

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        logits, _, state = self.with_hidden(features, state, training)
        return logits, state

    def with_hidden(
        self, features: Features, state: State, training: bool = False
    ) -> tuple[Tensor, Tensor, State]:
        ids, context = features["inputs"], self.settings.context
        batch, steps = ops.shape(ids)
        filled, *caches = state or self.initial_state(batch)
        filled = ops.concatenate([filled, ops.ones((batch, steps))], axis=1)  # [B, context + T]
        slots = ops.arange(context + steps, dtype="int32")
        distance = slots[context:, None] - slots
        allowed = ops.logical_and(filled[:, None] > 0, ops.logical_and(distance >= 0, distance <= context))

        x = self.dropout(ops.take(self.table, ids, axis=0) * self.settings.units**0.5, training=training)
        after = []
        for (heads, feed_forward), cache in zip(self.blocks, caches, strict=True):
            normed = heads.norm(x)
            keys, values = (
                ops.concatenate(both, axis=2)
                for both in zip(cache, heads.keys_and_values(normed), strict=True)
            )
            after.append((keys[:, :, -context:], values[:, :, -context:]))
            # Keys are cached unrotated, since a slot's position changes with each window.
            queries = _rotated(heads.queries(normed), slots[context:])
            x = feed_forward(
                x + heads(queries, _rotated(keys, slots), values, allowed, training=training),
                training=training,
            )
        hidden = self.norm(x)
        logits = tied_logits(hidden, self.table[: self.shapes.classes], self.bias, self.product_dtype)
        return logits, hidden, (filled[:, -context:], *after)


def _rotated(x: Tensor, positions: Tensor) -> Tensor:
    turns = angles(positions, x.shape[-1])
    cos, sin = ops.cos(turns), ops.sin(turns)
    first, second = ops.split(x, 2, axis=-1)
    return ops.concatenate([first * cos - second * sin, first * sin + second * cos], axis=-1)
