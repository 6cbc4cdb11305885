"""The parts of BERT, GPT-2, Llama and T5. Between blocks, a batch is one matrix `[B * T, H]`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import keras
from keras import ops

from seqyard.backend import Tensor, gelu, matmul, silu
from seqyard.models.layers.core import Dropout, Embedding, attention_weights
from seqyard.models.layers.transformer import Norm
from seqyard.models.pretrained.base import PretrainedSettings
from seqyard.models.pretrained.lora import linear
from seqyard.objectives.base import RULED_OUT

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": partial(gelu, approximate=False),
    "gelu_new": partial(gelu, approximate=True),
    "gelu_pytorch_tanh": partial(gelu, approximate=True),
    "relu": ops.relu,
    "silu": silu,
}


class LayerNorm(keras.layers.Layer):
    def __init__(self, epsilon: float) -> None:
        super().__init__(dtype="float32")
        self.epsilon = epsilon

    def build(self, shape: Any) -> None:
        self.gain = self.add_weight(shape=(shape[-1],), initializer="ones", name="gain")
        self.bias = self.add_weight(shape=(shape[-1],), initializer="zeros", name="bias")

    def call(self, x: Tensor) -> Tensor:
        centred = x - ops.mean(x, axis=-1, keepdims=True)
        variance = ops.mean(ops.square(centred), axis=-1, keepdims=True)
        return centred * ops.rsqrt(variance + self.epsilon) * self.gain + self.bias


def norm_for(settings: PretrainedSettings) -> Any:
    layer = LayerNorm(settings.epsilon) if settings.norm == "layer" else Norm(settings.epsilon)
    layer.trainable = not settings.lora_rank
    return layer


def table(rows: int, width: int, settings: PretrainedSettings, spread: float = 0.2) -> Embedding:
    """It is built at once, since a model may read its `embeddings` whole."""
    layer = Embedding(rows, width, keras.initializers.RandomUniform(-spread, spread), dtype="float32")
    layer.build()
    layer.trainable = settings.train_embeddings
    return layer


class Part(keras.layers.Layer):
    """Half a block. A frozen one has no dropout, so it gives an example the same vectors each time."""

    def __init__(self, settings: PretrainedSettings, frozen: bool) -> None:
        super().__init__(dtype="float32")
        self.norm = norm_for(settings)
        self.dropout = Dropout(0.0 if frozen else settings.dropout)

    def build(self, *_: Any) -> None:
        """Its layers are built as they are first used."""


class Attention(Part):
    """One product makes the queries, the keys and the values. Across sequences, queries have their own.

    With fewer `key_heads` than heads, each serves a group of queries (Ainslie et al. 2023).
    """

    def __init__(self, settings: PretrainedSettings, frozen: bool, across: bool = False) -> None:
        super().__init__(settings, frozen)
        self.heads, self.key_heads, self.size = settings.heads, settings.key_head_count, settings.head_size
        self.scale = self.size**-0.5 if settings.scales_attention else 1.0
        width, gain = self.heads * self.size, 1.0 if settings.scales_attention else self.size**-0.25
        projected = (0 if across else width) + 2 * self.key_heads * self.size
        self.query = linear(settings, frozen, width, settings.biases_projection, gain) if across else None
        self.project = linear(settings, frozen, projected, settings.biases_projection, gain)
        self.out = linear(settings, frozen, settings.units, settings.has_biases)

    def parts(self, projected: Tensor) -> list[Tensor]:
        """`[..., n]` to the queries, keys and values that it holds, each `[..., heads * size]`."""
        ends = range(self.heads * self.size, projected.shape[-1], self.key_heads * self.size)
        return list(ops.split(projected, list(ends), axis=-1)) if ends else [projected]

    def split(self, projected: Tensor, batch: Tensor) -> list[Tensor]:
        """`[B * T, n]` to its `parts`, each `[B, heads, T, size]`."""
        return [
            ops.swapaxes(ops.reshape(part, (batch, -1, part.shape[-1] // self.size, self.size)), 1, 2)
            for part in self.parts(projected)
        ]

    def weights_of(self, queries: Tensor, keys: Tensor, bias: Tensor) -> Tensor:
        """`[B, heads, T, S]`. `bias` is added to the scores, and rules out what may not be seen."""
        return attention_weights(self._product(queries * self.scale, keys, transposed=True) + bias)

    def call(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, training: bool = False
    ) -> Tensor:
        return self.dropout(self.out(self.mixed(queries, keys, values, bias)), training=training)

    def mixed(self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor) -> Tensor:
        """`[B * T, heads * size]`, the values that each query reads."""
        mixed = ops.swapaxes(self._product(self.weights_of(queries, keys, bias), values), 1, 2)
        return ops.reshape(mixed, (-1, self.heads * self.size))

    def _product(self, each: Tensor, shared: Tensor, transposed: bool = False) -> Tensor:
        """`each` `[B, heads, T, n]` times `shared`. A group's rows are stacked, so that nothing is copied."""
        if self.key_heads == self.heads:
            return matmul(each, shared, transposed)
        batch, _, steps, width = ops.shape(each)
        product = matmul(ops.reshape(each, (batch, self.key_heads, -1, width)), shared, transposed)
        return ops.reshape(product, (batch, self.heads, steps, ops.shape(product)[-1]))


class FeedForward(Part):
    def __init__(self, settings: PretrainedSettings, frozen: bool, gated: bool = False) -> None:
        super().__init__(settings, frozen)
        self.activation, self.gated = _ACTIVATIONS[settings.activation], gated
        self.up = linear(settings, frozen, (1 + gated) * settings.feed_forward, settings.has_biases)
        self.down = linear(settings, frozen, settings.units, settings.has_biases)

    def call(self, x: Tensor, training: bool = False) -> Tensor:
        hidden, gate = ops.split(self.up(x), 2, axis=-1) if self.gated else (self.up(x), None)
        hidden = self.activation(hidden)
        return self.dropout(self.down(hidden * gate if self.gated else hidden), training=training)


class Block(keras.layers.Layer):
    """Holds the parts. Each model joins them in its own order."""

    def __init__(
        self,
        settings: PretrainedSettings,
        depth: int,
        cross: bool = False,
        gated: bool = False,
        attention: type[Attention] = Attention,
    ) -> None:
        super().__init__(dtype="float32")
        frozen = depth < settings.frozen
        self.attention = attention(settings, frozen)
        self.cross: Any = Attention(settings, frozen, across=True) if cross else None
        self.feed_forward = FeedForward(settings, frozen, gated)
        if frozen:
            self.trainable = False
        self.built = True


def only(allowed: Tensor) -> Tensor:
    """A bias for the scores."""
    return ops.where(allowed, 0.0, RULED_OUT)
