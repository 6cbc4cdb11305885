"""Llama (Touvron et al. 2023), which is also what SmolLM and Qwen compute.

It is a decoder with RMS norms, gated feed-forward layers, rotary positions and grouped queries.
"""

from typing import Any, ClassVar, Literal, Self

import numpy as np
from keras import ops
from pydantic import PositiveFloat, PositiveInt, model_validator

from seqyard.backend import Tensor
from seqyard.config.schema import Options, Rate
from seqyard.data.batch import Array
from seqyard.data.shapes import Shapes
from seqyard.models.layers.rotary import frequencies
from seqyard.models.pretrained.chat import ChatDecoder
from seqyard.models.pretrained.decoder import Decoder, DecoderSettings
from seqyard.models.pretrained.layers import Attention, norm_for, table
from seqyard.models.registry import register_model


class RopeScaling(Options):
    """Llama 3's. It slows the pairs that turned only a few times within the context of its first training."""

    factor: PositiveFloat
    low_freq_factor: PositiveFloat
    high_freq_factor: PositiveFloat
    original_max_position_embeddings: PositiveInt

    def slowed(self, usual: Array) -> Array:
        turns = usual * self.original_max_position_embeddings / (2 * np.pi)
        shares = np.interp(turns, (self.low_freq_factor, self.high_freq_factor), (1 / self.factor, 1))
        return np.asarray(usual * shares, np.float32)


class LlamaSettings(DecoderSettings):
    has_biases: ClassVar[bool] = False
    norm: ClassVar[Literal["layer", "rms"]] = "rms"

    dropout: Rate = 0.0  # As in its pretraining
    key_heads: PositiveInt = 2
    head_units: PositiveInt = 32
    tied: bool = True  # Whether the embeddings also score the outputs
    qkv_biases: bool = False  # As in Qwen 2
    qk_norms: bool = False  # As in Qwen 3
    trained_positions: PositiveInt | None = None  # The checkpoint's own, which `positions` may be under
    theta: PositiveFloat = 10_000.0
    rope_scaling: RopeScaling | None = None

    @property
    def head_size(self) -> int:
        return self.head_units

    @property
    def key_head_count(self) -> int:
        return self.key_heads

    @property
    def biases_projection(self) -> bool:
        return self.qkv_biases

    def block_weights(self) -> list[int]:
        attention = 2 * (self.heads + self.key_heads) * self.head_units
        return [self.units * (attention + 3 * self.feed_forward)] * self.layers

    def table_weights(self, tokens: int) -> int:
        return (2 - self.tied) * tokens * self.units

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.heads % self.key_heads or self.head_units % 2:
            raise ValueError("heads should be a multiple of key_heads, and head_units of 2")
        return self


class NormedAttention(Attention):
    """Qwen 3's. Each head's queries and keys are normed."""

    def __init__(self, settings: Any, frozen: bool) -> None:
        super().__init__(settings, frozen)
        self.query_norm, self.key_norm = norm_for(settings), norm_for(settings)

    def parts(self, projected: Tensor) -> list[Tensor]:
        queries, keys, values = super().parts(projected)
        queries, keys = (
            ops.reshape(norm(ops.reshape(part, (-1, self.size))), ops.shape(part))
            for norm, part in ((self.query_norm, queries), (self.key_norm, keys))
        )
        return [queries, keys, values]


@register_model("llama")
class Llama(Decoder):
    Settings = LlamaSettings

    def __init__(self, shapes: Shapes, settings: LlamaSettings) -> None:
        usual = frequencies(settings.head_units, settings.theta)
        own = settings.rope_scaling.slowed(usual) if settings.rope_scaling else usual
        attention = NormedAttention if settings.qk_norms else Attention
        super().__init__(shapes, settings, own, gated=True, attention=attention)
        if not settings.tied:
            self.output_table = table(self.table.input_dim, settings.units, settings)

    @classmethod
    def class_for(cls, shapes: Shapes) -> type[Decoder]:
        return ChatLlama if shapes.kind == "pairs" else Llama


class ChatLlama(ChatDecoder, Llama):
    pass
