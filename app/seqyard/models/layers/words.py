"""A word's vector, made of its own and its pieces', as in fastText (Bojanowski et al. 2017)."""

import math
from typing import Any

import keras
from keras import ops

from seqyard.backend import Tensor
from seqyard.data.shapes import Shapes
from seqyard.models.layers.core import Dropout, Embedding
from seqyard.text.vocabulary import UNKNOWN_ID


class WordEmbedding(keras.layers.Layer):
    """Ids `[B, T]` and their pieces `[B, T, P]` to `[B, T, width]`.

    In training, words and pieces are each taken for unknown at the rate `dropout`. That is how it learns to
    read a word that it has never seen.
    """

    def __init__(self, shapes: Shapes, width: int, dropout: float) -> None:
        super().__init__(dtype="float32")
        self.words, self.pieces = (
            Embedding(size, width, keras.initializers.RandomNormal(stddev=0.1), dtype="float32")
            for size in (shapes.tokens, shapes.more["pieces"])
        )
        self.dropout = Dropout(dropout)

    def build(self, *_: Any) -> None:
        """Its layers are built as they are first used."""

    def call(self, ids: Tensor, pieces: Tensor, training: bool = False) -> Tensor:
        ids = ops.where(self.dropout(ops.ones_like(ids, "float32"), training=training) > 0, ids, UNKNOWN_ID)
        weights = self.dropout(ops.cast(pieces > UNKNOWN_ID, "float32"), training=training)
        spelling = ops.sum(self.pieces(pieces) * weights[..., None], axis=2) / math.sqrt(pieces.shape[2])
        return self.words(ids) + spelling
