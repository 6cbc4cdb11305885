"""What the models for pairs of texts have in common."""

from typing import Any

import keras
import numpy as np
from keras import ops

from seqyard.backend import Tensor
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.layers.core import real_steps
from seqyard.models.layers.logits import tied_logits
from seqyard.text.vocabulary import END_ID, UNKNOWN_ID


class EncoderDecoder(SequenceModel):
    """Reads `inputs` `[B, S]` and writes T tokens. The target's embeddings also score its outputs.

    Beam search repeats and reorders the rows of what `start` returns, so every tensor there must have
    the first axis B. Of `asked`, only the shape may be used: T is the most steps that will be taken.
    """

    kinds = ("pairs",)
    feeds_back = True
    copies = False

    def __init__(self, shapes: Shapes, settings: Any, width: int) -> None:
        super().__init__(shapes, settings)
        self.scale = width**0.5
        self.source_table, self.target_table = (
            self.add_weight(
                shape=(rows, width), initializer=keras.initializers.RandomNormal(0, 1 / self.scale), name=name
            )
            for name, rows in (("source_table", shapes.tokens), ("target_table", shapes.classes))
        )
        self.bias = self.add_weight(shape=(shapes.classes,), initializer="zeros", name="bias")

    def embedding_tables(self) -> dict[str, Any]:
        return {"source": self.source_table, "target": self.target_table}

    def for_loss(
        self, features: Features, labels: Tensor, state: State, training: bool
    ) -> tuple[Tensor, Tensor, State]:
        return super().for_loss(features, labels if self.copies else self._known(labels), state, training)

    def blank_batch(self, steps: int = 2) -> tuple[dict[str, Any], Any]:
        features, labels = super().blank_batch(steps)
        return {**features, "copy_ids": np.zeros_like(features["inputs"])}, labels

    def embed_source(self, features: Features) -> tuple[Tensor, Tensor]:
        """The embeddings `[B, S, E]`, and which of them are real `[B, S]`."""
        real = real_steps(features["inputs"], features["seq_length"])
        return ops.take(self.source_table, features["inputs"], axis=0) * self.scale, real

    def embed_target(self, previous: Tensor) -> Tensor:
        """`[B, T]` to `[B, T, E]`. Before the first token stands `<eos>`."""
        return (
            ops.take(self.target_table, ops.where(previous < 0, END_ID, self._known(previous)), axis=0)
            * self.scale
        )

    def target_logits(self, hidden: Tensor) -> Tensor:
        return tied_logits(hidden, self.target_table, self.bias, self.product_dtype)

    def _known(self, ids: Tensor) -> Tensor:
        return ops.where(ids >= self.shapes.classes, UNKNOWN_ID, ids)
