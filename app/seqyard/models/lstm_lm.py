"""An LSTM language model whose one table E both embeds the inputs and scores the outputs.

    h[t] = LSTM(input_scale * E[x[t]], h[t-1])        logits[t] = E (W h[t] + c) + b

Tying follows Press and Wolf 2017. Training may score a sample of the vocabulary; evaluation and
answers always use all of it. With a `context`, a head of attention over that many inputs adds to W h[t] + c.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from seqyard.backend import Tensor
from seqyard.config.schema import Depth, Options, Rate
from seqyard.data.batch import Array, Batch
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.layers.core import Dropout, in_float32
from seqyard.models.layers.logits import tied_logits, unigram_bias, why_not_language_model
from seqyard.models.layers.recent_inputs import RecentInputs
from seqyard.models.layers.stacks import RecurrentStack
from seqyard.models.registry import register_model
from seqyard.objectives.sampled_softmax import sample_candidates

# Flatter than the counts themselves, so that rare words are drawn often enough to be pushed down.
_SAMPLING_POWER = 0.6


class LstmLmSettings(Options):
    units: PositiveInt = 256
    embedding: PositiveInt = 256
    layers: Depth = 1
    context: NonNegativeInt = 0  # How many earlier tokens it attends to
    input_dropout: Rate = 0.15
    dropout: Rate = 0.2
    weight_dropout: Rate = 0.0  # Of the recurrent weights
    word_dropout: Rate = 0.0  # Of whole input words
    locked_dropout: bool = False  # One mask for all steps of a row (Gal and Ghahramani 2016)
    init_scale: PositiveFloat = 0.05
    input_scale: PositiveFloat = 4.0
    softmax_samples: NonNegativeInt = 512  # 0 trains on the full softmax.


@register_model("lstm_lm")
class LstmLm(SequenceModel):
    Settings = LstmLmSettings
    kinds = ("examples", "stream")

    def __init__(self, shapes: Shapes, settings: LstmLmSettings) -> None:
        super().__init__(shapes, settings)
        rows = max(shapes.tokens or 0, shapes.classes)
        uniform = keras.initializers.RandomUniform(-settings.init_scale, settings.init_scale)
        self.table = self.add_weight(shape=(rows, settings.embedding), initializer=uniform, name="table")
        self.bias = self.add_weight(shape=(shapes.classes,), initializer="zeros", name="bias")
        self.sampling = self.add_weight(
            shape=(shapes.classes,), initializer="ones", trainable=False, name="sampling"
        )
        noise = (None, 1, None) if settings.locked_dropout else None
        self.input_dropout = Dropout(settings.input_dropout, noise)
        self.stack = RecurrentStack(
            "lstm", settings.units, settings.layers, settings.dropout, settings.weight_dropout
        )
        self.output_dropout = Dropout(settings.dropout, noise)
        self.projection = keras.layers.Dense(settings.embedding)  # Stored weights files name its class.
        self.seeds = keras.random.SeedGenerator()
        self.recent = RecentInputs(settings.embedding, settings.context) if settings.context else None

    @classmethod
    def why_unsupported(cls, shapes: Shapes, settings: Any, sample: Sequence[Batch]) -> str | None:
        return why_not_language_model(shapes)

    def embedding_tables(self) -> dict[str, Any]:
        return {"text": self.table}

    def init_output_bias(self, class_counts: Array) -> None:
        self.bias.assign(unigram_bias(class_counts))
        self.sampling.assign(np.maximum(class_counts, 1) ** _SAMPLING_POWER)

    def initial_state(self, batch_size: Tensor) -> State:
        """The LSTM's, and then the attention's."""
        recent = self.recent.initial_state(batch_size) if self.recent else ()
        return (*self.stack.initial_state(batch_size), *recent)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        outputs, _, state = self._read(features["inputs"], state, training)
        return self._full_logits(outputs), state

    def with_hidden(self, features: Features, state: State) -> tuple[Tensor, Tensor, State]:
        outputs, hidden, state = self._read(features["inputs"], state, training=False)
        return self._full_logits(outputs), hidden, state

    def for_loss(
        self, features: Features, labels: Tensor, state: State, training: bool
    ) -> tuple[Tensor, Tensor, State]:
        if not training:
            return super().for_loss(features, labels, state, training)
        return self.for_part(features, labels, state, labels)

    def for_part(
        self, features: Features, labels: Tensor, state: State, all_labels: Tensor
    ) -> tuple[Tensor, Tensor, State]:
        if not 0 < self.settings.softmax_samples < self.shapes.classes:
            return super().for_loss(features, labels, state, training=True)
        outputs, _, state = self._read(features["inputs"], state, training=True)
        chosen = sample_candidates(
            labels, self.sampling, self.settings.softmax_samples, self.seeds, all_labels
        )
        rows = ops.take(self.table, chosen.classes, axis=0)
        bias = ops.take(self.bias, chosen.classes) - chosen.log_inclusion
        return tied_logits(outputs, rows, bias, self.product_dtype), chosen.labels, state

    def batch_seeds(self) -> list[Any]:
        dropout = self.stack.weight_dropout
        return [self.seeds.state, *([] if dropout is None else dropout.variables)]

    def _read(self, ids: Tensor, state: State, training: bool) -> tuple[Tensor, Tensor, State]:
        """What the table scores `[B, T, E]`, the LSTM's outputs `[B, T, H]`, and the next state."""
        embedded = ops.take(self.table, ids, axis=0) * self.settings.input_scale  # [B, T, E]
        embedded = self.input_dropout(embedded, training=training)
        if training and self.settings.word_dropout:
            kept = keras.random.dropout(
                ops.ones(self.table.shape[:1]), self.settings.word_dropout, seed=self.seeds
            )
            embedded *= ops.take(kept, ids)[..., None]
        hidden, after = self.stack(embedded, state=state, training=training)
        hidden = self.output_dropout(hidden, training=training)
        if not self.recent:
            return self.projection(hidden), hidden, after
        read, recent = self.recent(hidden, embedded, (state or self.initial_state(ops.shape(ids)[0]))[-2:])
        return in_float32(self.projection(hidden)) + read, hidden, (*after, *recent)

    def _full_logits(self, hidden: Tensor) -> Tensor:
        return tied_logits(hidden, self.table[: self.shapes.classes], self.bias, self.product_dtype)
