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

from seqyard.backend import Tensor
from seqyard.config.schema import Options, Rate
from seqyard.data.batch import Array
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.layers.core import Dropout, Embedding, Linear, pooled, real_steps
from seqyard.models.layers.words import WordEmbedding
from seqyard.models.registry import register_model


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
        self.convolve = Linear(settings.units)
        self.input_dropout, self.dropout = Dropout(settings.input_dropout), Dropout(settings.dropout)
        self.head = Linear(math.prod(shapes.output or ()))

    def prime(self, class_counts: Array) -> None:
        self.head.bias.assign(np.log(class_counts))

    def embedding_tables(self) -> dict[str, Any]:
        return {"source": self.embed.words.embeddings}

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        x = self.embed(features["inputs"], features["pieces"], training=training)  # [B, T, E]
        x = x + self.roles(features["roles"]) if self.two_texts else x
        real, window, steps = real_steps(x, features["seq_length"]), self.settings.window, ops.shape(x)[1]
        x = ops.where(real[..., None], self.input_dropout(x, training=training), 0.0)
        wide = ops.pad(x, [[0, 0], [window // 2, (window - 1) // 2], [0, 0]])
        windows = ops.concatenate([wide[:, at : at + steps] for at in range(window)], axis=-1)
        hidden = ops.concatenate([x, ops.relu(self.convolve(windows))], axis=-1)
        if self.two_texts:
            u, v = (pooled(hidden, real & ops.equal(features["roles"] % 2, side)) for side in (0, 1))
            both = ops.concatenate([u, v, ops.abs(u - v), u * v], axis=-1)
            found = ops.relu(self.compare(self.input_dropout(both, training=training)))
        else:
            found = self.dropout(pooled(hidden, real), training=training)
        return ops.reshape(self.head(found), (-1, *(self.shapes.output or ()))), ()
