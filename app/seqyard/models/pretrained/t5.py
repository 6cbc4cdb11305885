"""T5 (Raffel et al. 2020) and Flan-T5: an encoder and a decoder with no biases and no absolute positions.

Each head adds a learnt number to a score, chosen by how far apart the two tokens are.
"""

from typing import Any, ClassVar, Literal

import numpy as np
from keras import ops
from pydantic import Field, NonNegativeInt, PositiveInt

from seqyard.backend import Tensor
from seqyard.config.schema import Depth
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, State, previous_labels
from seqyard.models.layers.core import Dropout, real_steps
from seqyard.models.layers.logits import tied_logits
from seqyard.models.layers.transformer import cached, first_cache
from seqyard.models.pretrained.base import PretrainedModel, PretrainedSettings
from seqyard.models.pretrained.layers import Block, norm_for, only, table
from seqyard.models.registry import register_model
from seqyard.text.vocabulary import UNKNOWN_ID


class T5Settings(PretrainedSettings):
    """`layers` are the encoder's. Frozen layers are counted through the encoder, and then the decoder."""

    has_biases: ClassVar[bool] = False
    scales_attention: ClassVar[bool] = False  # Its initial weights are smaller instead.
    norm: ClassVar[Literal["layer", "rms"]] = "rms"

    decoder_layers: Depth = 2
    head_units: PositiveInt = 32
    gated: bool = False
    tied: bool = True  # Whether the embeddings also score the outputs
    buckets: int = Field(default=32, ge=4)
    max_distance: PositiveInt = 128
    start_id: NonNegativeInt = 0

    @property
    def head_size(self) -> int:
        return self.head_units

    @property
    def depth(self) -> int:
        return self.layers + self.decoder_layers

    def block_weights(self) -> list[int]:
        attention, rest = 4 * self.heads * self.head_units, (2 + self.gated) * self.feed_forward
        return [self.units * ((1 + (at >= self.layers)) * attention + rest) for at in range(self.depth)]

    def table_weights(self, tokens: int) -> int:
        return (2 - self.tied) * tokens * self.units


@register_model("t5")
class T5(PretrainedModel):
    Settings = T5Settings
    kinds = ("pairs",)
    feeds_back = True
    shares_memory = True
    copies = False

    def __init__(self, shapes: Shapes, settings: T5Settings) -> None:
        super().__init__(shapes, settings)
        rows = max(shapes.tokens or 0, shapes.classes)
        self.table = table(rows, settings.units, settings, spread=1.7)
        self.output_table = None if settings.tied else table(rows, settings.units, settings)
        self.encoder_bias, self.decoder_bias = (
            table(settings.buckets, settings.heads, settings) for _ in "ed"
        )
        blocks = [Block(settings, at, at >= settings.layers, settings.gated) for at in range(settings.depth)]
        self.encoder, self.decoder = blocks[: settings.layers], blocks[settings.layers :]
        self.encoder_norm, self.decoder_norm = norm_for(settings), norm_for(settings)
        self.encoder_norm.trainable &= settings.frozen < settings.layers
        self.dropout = Dropout(settings.dropout)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        return self._decode(self._encode(features, training), previous_labels(labels)[..., 0], training)[
            0
        ], ()

    def for_loss(
        self, features: Features, labels: Tensor, state: State, training: bool
    ) -> tuple[Tensor, Tensor, State]:
        """It cannot copy a token that it does not know."""
        known = ops.where(labels >= self.shapes.classes, self.shapes.more.get("unknown", UNKNOWN_ID), labels)
        return super().for_loss(features, known, state, training)

    def heat_maps(self, features: Features, labels: Tensor) -> dict[str, Tensor]:
        """The last layer's attention to the source, averaged over its heads."""
        sources, padding = memory = self._encode(features, False)
        previous = ops.minimum(previous_labels(labels)[..., 0], self.shapes.classes - 1)
        weights = self.decoder[-1].cross.weights_of(
            self._decode(memory, previous)[2], sources[-1][0], padding
        )
        return {"attention": ops.mean(weights, axis=1)}

    def start(self, features: Features) -> tuple[Any, State]:
        cache = first_cache(features, self.settings.heads, self.settings.head_units)
        return self._encode(features, False), (cache,) * len(self.decoder)

    def step(self, memory: Any, t: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        logits, state, _ = self._decode(memory, previous, caches=state, t=t)
        return logits[:, 0], state

    def _encode(self, features: Features, training: bool) -> Any:
        """Each decoder layer's keys and values of the source, and the bias that hides its padding."""
        ids = features["inputs"]
        batch, positions = ops.shape(ids)[0], ops.arange(ops.shape(ids)[1], dtype="int32")
        padding = only(real_steps(ids, features["seq_length"])[:, None, None])
        bias = self._bias(self.encoder_bias, positions - positions[:, None], both_ways=True) + padding
        x = self._embedded(ids, training)
        for block in self.encoder:
            own, feed_forward = block.attention, block.feed_forward
            x += own(*own.split(own.project(own.norm(x)), batch), bias, training=training)
            x += feed_forward(feed_forward.norm(x), training=training)
        x = self.dropout(self.encoder_norm(x), training=training)
        return tuple(tuple(b.cross.split(b.cross.project(x), batch)) for b in self.decoder), padding

    def _decode(
        self, memory: Any, previous: Tensor, training: bool = False, caches: State = (), t: Tensor = 0
    ) -> tuple[Tensor, State, Tensor]:
        """All positions at once, or with `caches` the one at `t`. Also gives the last cross queries."""
        settings, (sources, padding) = self.settings, memory
        batch, steps = ops.shape(previous)
        positions = ops.arange(steps, dtype="int32") + ops.cast(t, "int32")
        x, after = self._embedded(ops.where(previous < 0, settings.start_id, previous), training), []
        for depth, block in enumerate(self.decoder):
            own, cross, feed_forward = block.attention, block.cross, block.feed_forward
            queries, *seen = own.split(own.project(own.norm(x)), batch)
            after.append(cached(caches[depth], seen, positions[0]) if caches else tuple(seen))
            if not depth:
                ahead = ops.arange(ops.shape(after[0][0])[2], dtype="int32") - positions[:, None]
                bias = self._bias(self.decoder_bias, ahead, both_ways=False) + only(ahead <= 0)
            x += own(queries, *after[depth], bias, training=training)
            (queries,) = cross.split(cross.query(cross.norm(x)), ops.shape(padding)[0])  # By source
            x += cross(queries, *sources[depth], padding, training=training)
            x += feed_forward(feed_forward.norm(x), training=training)
        x = self.dropout(self.decoder_norm(x), training=training) * (
            settings.units**-0.5 if settings.tied else 1
        )
        rows = (self.output_table or self.table).embeddings
        rows = rows[: self.shapes.classes] if rows.shape[0] > self.shapes.classes else rows
        hidden = ops.reshape(x, (batch, steps, settings.units))
        return tied_logits(hidden, rows, None, self.product_dtype), tuple(after), queries

    def _embedded(self, ids: Tensor, training: bool) -> Tensor:
        return self.dropout(
            ops.take(self.table.embeddings, ops.reshape(ids, (-1,)), axis=0), training=training
        )

    def _bias(self, learnt: Any, ahead: Tensor, both_ways: bool) -> Tensor:
        """`[heads, T, S]`, from how far each key is `ahead` of each query."""
        far, count = self.settings.max_distance, self.settings.buckets // (1 + both_ways)
        distance = ops.abs(ahead) if both_ways else ops.maximum(-ahead, 0)
        buckets = ops.take(_buckets(count, far), ops.minimum(distance, far))
        return ops.transpose(learnt(buckets + count * both_ways * ops.cast(ahead > 0, "int32")), (2, 0, 1))


def _buckets(count: int, far: int) -> Any:
    """For each distance up to `far`. Half of the buckets hold one distance each, and the rest ever more."""
    exact, distances = count // 2, np.arange(far + 1, dtype=np.float32)
    spread = np.log(np.maximum(distances / exact, 1)) / np.float32(np.log(far / exact)) * (count - exact)
    return np.minimum(np.minimum(distances, exact) + spread, count - 1).astype(np.int32)
