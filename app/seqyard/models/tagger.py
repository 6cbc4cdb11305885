"""A tag for each token: a bidirectional LSTM under a CRF (Lample et al. 2016).

h = BiLSTM(word vectors)        emissions[t] = W h[t] + b

It also holds a score for each tag that follows each other, which `objectives/crf.py` reads.
"""

from typing import Any

from keras import ops
from pydantic import PositiveInt

from seqyard.backend import Tensor
from seqyard.config.schema import Rate
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.layers.core import Dropout, Linear
from seqyard.models.layers.stacks import Bidirectional, StackSettings
from seqyard.models.layers.words import WordEmbedding
from seqyard.models.registry import register_model

MOST_LINKED = 300  # Tags. A step of the CRF costs their number squared.


class TaggerSettings(StackSettings):
    embedding: PositiveInt = 64
    units: PositiveInt = 96
    dropout: Rate = 0.33
    word_dropout: Rate = 0.25


@register_model("tagger")
class Tagger(SequenceModel):
    Settings = TaggerSettings
    kinds = ("tag",)

    def __init__(self, shapes: Shapes, settings: TaggerSettings) -> None:
        super().__init__(shapes, settings)
        self.embed = WordEmbedding(shapes, settings.embedding, settings.word_dropout)
        self._make_encoder()
        self.dropout = Dropout(settings.dropout)
        self.head = Linear(shapes.classes)
        size = shapes.classes + 1  # With a sentence's start and end
        self.transitions = (
            self.add_weight((size, size), "zeros", name="transitions") if size <= MOST_LINKED else None
        )

    def embedding_tables(self) -> dict[str, Any]:
        return {"source": self.embed.words.embeddings}

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Any, State]:
        hidden = self.embed(features["inputs"], features["pieces"], training=training)  # [B, T, E]
        hidden = self._encoded(hidden, features["seq_length"], training)
        emissions = self.head(self.dropout(hidden, training=training))  # [B, T, C]
        return emissions if self.transitions is None else (
            emissions,
            ops.convert_to_tensor(self.transitions),
        ), ()

    def _make_encoder(self) -> None:
        own = self.settings
        self.both_ways = [Bidirectional(own.cell, own.units) for _ in range(own.layers)]

    def _encoded(self, hidden: Tensor, lengths: Tensor, training: bool) -> Tensor:
        for layer in self.both_ways:
            hidden = layer(self.dropout(hidden, training=training), lengths)
        return hidden
