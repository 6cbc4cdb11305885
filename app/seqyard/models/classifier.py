"""A label for a text: a convolution over its words, pooled over the whole text (Kim 2014).

    h[t] = [x[t], relu(W [x[t-1], x[t], x[t+1]] + b)]        u = [max of h, mean of h]        logits = V u + c

Two texts are pooled apart, and a hidden layer reads `[u, v, |u - v|, u * v]` (Conneau et al. 2017).
"""

import math
from typing import Any

import keras
import numpy as np
from keras import ops
from pydantic import PositiveInt

from seqyard.backend import Tensor, scan
from seqyard.config.schema import Options, Rate
from seqyard.data.batch import Array
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.layers.core import Dropout, Embedding, Linear, pooled, real_steps
from seqyard.models.layers.words import WordEmbedding
from seqyard.models.registry import register_model

_BLOCK = 4096  # Words
_LOWEST = -1e30


class ClassifierSettings(Options):
    embedding: PositiveInt = 128
    units: PositiveInt = 128
    window: PositiveInt = 3  # Words
    dropout: Rate = 0.4
    input_dropout: Rate = 0.3
    word_dropout: Rate = 0.15


@register_model("classifier")
class Classifier(SequenceModel):
    Settings = ClassifierSettings
    kinds = ("classify",)

    def __init__(self, shapes: Shapes, settings: ClassifierSettings) -> None:
        super().__init__(shapes, settings)
        self.embed = WordEmbedding(shapes, settings.embedding, settings.word_dropout)
        self.two_texts = "roles" in shapes.extras
        if self.two_texts:
            self.roles = Embedding(
                4, settings.embedding, keras.initializers.RandomNormal(stddev=0.1), dtype="float32"
            )
            self.compare = Linear(settings.units)
        self._make_encoder()
        self.input_dropout, self.dropout = Dropout(settings.input_dropout), Dropout(settings.dropout)
        self.head = Linear(math.prod(shapes.output or ()))

    def init_output_bias(self, class_counts: Array) -> None:
        self.head.bias.assign(np.log(class_counts))

    def embedding_tables(self) -> dict[str, Any]:
        return {"source": self.embed.words.embeddings}

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        texts = self._pooled_texts(features, training)
        if self.two_texts:
            u, v = texts
            both = ops.concatenate([u, v, ops.abs(u - v), u * v], axis=-1)
            found = ops.relu(self.compare(self.input_dropout(both, training=training)))
        else:
            found = self.dropout(texts[0], training=training)
        return ops.reshape(self.head(found), (-1, *(self.shapes.output or ()))), ()

    def _make_encoder(self) -> None:
        self.convolve = Linear(self.settings.units)

    def _pooled_texts(self, features: Features, training: bool) -> list[Tensor]:
        steps = ops.shape(features["inputs"])[1]
        if not (training or (isinstance(steps, int) and steps <= _BLOCK)):
            return self._pooled_in_blocks(features)
        real = real_steps(features["inputs"], features["seq_length"])
        hidden = self._hidden(features, real, training)
        return [pooled(hidden, own) for own in self._texts(features, real)]

    def _embedded(self, features: Features, training: bool) -> Tensor:
        x = self.embed(features["inputs"], features["pieces"], training=training)  # [B, T, E]
        x = x + self.roles(features["roles"]) if self.two_texts else x
        return self.input_dropout(x, training=training)

    def _hidden(self, features: Features, real: Tensor, training: bool = False) -> Tensor:
        x = ops.where(real[..., None], self._embedded(features, training), 0.0)
        window, steps = self.settings.window, ops.shape(x)[1]
        wide = ops.pad(x, [[0, 0], [window // 2, (window - 1) // 2], [0, 0]])
        windows = ops.concatenate([wide[:, at : at + steps] for at in range(window)], axis=-1)
        return ops.concatenate([x, ops.relu(self.convolve(windows))], axis=-1)

    def _texts(self, features: Features, real: Tensor) -> list[Tensor]:
        """For each text, `[B, T]`: which of the `real` steps are its own."""
        if not self.two_texts:
            return [real]
        return [real & ops.equal(features["roles"] % 2, side) for side in (0, 1)]

    def _pooled_in_blocks(self, features: Features) -> list[Tensor]:
        """The same values a block of steps at a time, so that a long text takes little memory."""
        batch, steps = ops.shape(features["inputs"])
        size = _BLOCK if isinstance(steps, int) else ops.minimum(steps, _BLOCK)
        margin = self.settings.window // 2  # The words on each side that the convolution also reads
        offsets = ops.arange(-margin, size + margin, dtype="int32")
        width = self.settings.embedding + self.settings.units

        def extended(texts: Any, start: Tensor) -> Any:
            places = start + offsets
            real = (places >= 0) & (places < features["seq_length"][:, None])
            names = ("inputs", "pieces", "roles")[: 2 + self.two_texts]
            block = {name: ops.take(features[name], ops.clip(places, 0, steps - 1), axis=1) for name in names}
            hidden, counted = self._hidden(block, real), real & (offsets >= 0) & (offsets < size)
            return [
                (
                    ops.maximum(highest, ops.max(ops.where(own[..., None], hidden, _LOWEST), axis=1)),
                    total + ops.sum(ops.where(own[..., None], hidden, 0.0), axis=1),
                    count + ops.sum(ops.cast(own, "float32"), axis=1, keepdims=True),
                )
                for (highest, total, count), own in zip(texts, self._texts(block, counted), strict=True)
            ]

        zeros = ops.zeros((batch, width))
        first = [(zeros + _LOWEST, zeros, zeros[:, :1])] * (1 + self.two_texts)
        return [
            ops.concatenate(
                [ops.where(count[-1] > 0, highest[-1], 0.0), total[-1] / ops.maximum(count[-1], 1)], -1
            )
            for highest, total, count in scan(extended, first, ops.arange(0, steps, _BLOCK, dtype="int32"))
        ]
