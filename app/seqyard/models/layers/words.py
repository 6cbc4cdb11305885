"""A word's vector, made of its own and its pieces', as in fastText (Bojanowski et al. 2017)."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from seqyard.backend import Tensor
from seqyard.data.shapes import Shapes
from seqyard.models.layers.core import Dropout, Embedding
from seqyard.text.vocabulary import UNKNOWN_ID

_PRIMES = np.array([1, 211, 443, 677, 911, 1151, 1381, 1613, 1847, 2083], np.int32)  # One for each affix


class WordEmbedding(keras.layers.Layer):
    """Ids `[B, T]` and their pieces `[B, T, P]` to `[B, T, width]`.

    In training, words and pieces are each taken for unknown at the rate `dropout`. That is how it learns to
    read a word that it has never seen.

    No vocabulary lists a word that only one example has, yet many names are such words. Where the shapes have
    `hashed_words` rows, a hash of its known affixes gives it a vector all the same (Weinberger et al. 2009).
    """

    def __init__(self, shapes: Shapes, width: int, dropout: float) -> None:
        super().__init__(dtype="float32")
        self.words, self.pieces = (
            Embedding(size, width, keras.initializers.RandomNormal(stddev=0.1), dtype="float32")
            for size in (shapes.tokens, shapes.more["pieces"])
        )
        self.dropout = Dropout(dropout)
        rows = shapes.more.get("hashed_words")
        self.hashed = Embedding(rows, width, "zeros", dtype="float32") if rows else None

    def build(self, *_: Any) -> None:
        """Its layers are built as they are first used."""

    def call(self, ids: Tensor, pieces: Tensor, training: bool = False) -> Tensor:
        kept = self.dropout(ops.ones_like(ids, "float32"), training=training)
        weights = self.dropout(ops.cast(pieces > UNKNOWN_ID, "float32"), training=training)
        spelling = ops.sum(self.pieces(pieces) * weights[..., None], axis=2) / math.sqrt(pieces.shape[2])
        vectors = self.words(ops.where(kept > 0, ids, UNKNOWN_ID)) + spelling
        if self.hashed is None:
            return vectors
        rows = self.hashed.input_dim
        hashes = ops.sum(pieces[..., : len(_PRIMES)] * _PRIMES % rows, axis=2) % rows
        return vectors + self.hashed(hashes) * ops.where(ops.equal(ids, UNKNOWN_ID), kept, 0.0)[..., None]
