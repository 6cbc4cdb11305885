"""An encoder-decoder Transformer with sinusoidal positions.

Decoding keeps each layer's keys and values, of the source and of the tokens so far, so that a step
computes only its own position.
"""

from typing import Any

from keras import ops

from seqyard.backend import Tensor
from seqyard.config.schema import Depth
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, State, previous_labels
from seqyard.models.encoder_decoder import EncoderDecoder
from seqyard.models.layers.core import Dropout
from seqyard.models.layers.transformer import (
    BlockSettings,
    FeedForward,
    Heads,
    Norm,
    angles,
    first_cache,
)
from seqyard.models.registry import register_model


class TransformerSettings(BlockSettings):
    encoder_layers: Depth = 3
    decoder_layers: Depth = 2


@register_model("transformer")
class Transformer(EncoderDecoder):
    Settings = TransformerSettings
    shares_memory = True

    def __init__(self, shapes: Shapes, settings: TransformerSettings) -> None:
        super().__init__(shapes, settings, settings.units)
        self.encoder: list[Any] = [
            [Heads(settings), FeedForward(settings)] for _ in range(settings.encoder_layers)
        ]
        self.decoder: list[Any] = [
            [Heads(settings), Heads(settings), FeedForward(settings)] for _ in range(settings.decoder_layers)
        ]
        self.encoder_norm, self.decoder_norm = Norm(), Norm()
        self.dropout = Dropout(settings.dropout)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        positions = ops.arange(ops.shape(labels)[1], dtype="int32")
        memory = self._encode(features, training)
        return self._decode(memory, previous_labels(labels)[..., 0], positions, None, training)[0], ()

    def heat_maps(self, features: Features, labels: Tensor) -> dict[str, Tensor]:
        """The last layer's attention to the source, averaged over its heads."""
        positions = ops.arange(ops.shape(labels)[1], dtype="int32")
        sources, real = memory = self._encode(features, False)
        asking = self._decode(memory, previous_labels(labels)[..., 0], positions, None, False)[2]
        cross = self.decoder[-1][1]
        weights = cross.attention(cross.queries(asking), sources[-1][0], real[:, None])
        return {"attention": ops.mean(weights, axis=1)}

    def start(self, features: Features) -> tuple[Any, State]:
        caches = tuple(first_cache(features, own.heads, own.size) for own, _, _ in self.decoder)
        return self._encode(features, False), caches

    def step(self, memory: Any, t: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        logits, state, _ = self._decode(
            memory, previous, ops.reshape(ops.cast(t, "int32"), (1,)), state, False
        )
        return ops.reshape(logits, (-1, 1, self.shapes.classes)), state

    def _encode(self, features: Features, training: bool) -> Any:
        x, real = self.embed_source(features)
        x = self._placed(x, ops.arange(ops.shape(x)[1]), training)  # [B, S, H]
        for heads, feed_forward in self.encoder:
            normed = heads.norm(x)
            x += heads.read(normed, *heads.keys_and_values(normed), real, training)
            x = feed_forward(x, training=training)
        x = self.encoder_norm(x)
        return tuple(cross.keys_and_values(x) for _, cross, _ in self.decoder), real

    def _decode(
        self, memory: Any, previous: Tensor, positions: Tensor, caches: State | None, training: bool
    ) -> tuple[Tensor, State, Tensor]:
        """All positions at once, or with `caches` one. Also gives what last looked at the source."""
        sources, real = memory
        x = self._placed(self.embed_target(previous), positions, training)  # [B, T, H]
        by_source = (ops.shape(real)[0], -1, self.settings.units)  # A beam's hypotheses share one source.
        after = []
        for depth, (own, cross, feed_forward) in enumerate(self.decoder):
            normed = own.norm(x)
            if caches is None:
                earlier = (positions <= positions[:, None])[None]
                x += own(own.queries(normed), *own.keys_and_values(normed), earlier, training=training)
            else:
                mixed, cache = own.step(normed, caches[depth], positions[0])
                x += mixed
                after.append(cache)
            asking = cross.norm(x) if caches is None else ops.reshape(cross.norm(x), by_source)
            x += ops.reshape(cross.read(asking, *sources[depth], real, training), ops.shape(x))
            x = feed_forward(x, training=training)
        return self.target_logits(self.decoder_norm(x)), tuple(after), asking

    def _placed(self, embedded: Tensor, positions: Tensor, training: bool) -> Tensor:
        turns = angles(positions, self.settings.units)
        return self.dropout(
            embedded + ops.concatenate([ops.sin(turns), ops.cos(turns)], axis=-1), training=training
        )
