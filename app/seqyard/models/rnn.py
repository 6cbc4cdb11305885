"""Stacked LSTM or GRU layers, with an output at each step or one for the whole sequence.

h[t] = RNN(embed(x[t]), h[t-1])        logits[t] = W h[t] + b

Where nothing is generated, each layer also reads backwards. For a whole sequence, the outputs come from the
maximum and the mean of h.
"""

import math
from collections.abc import Sequence
from typing import Any

import keras
from pydantic import PositiveFloat, PositiveInt

from seqyard.backend import Tensor
from seqyard.config.schema import Rate
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.layers.core import Dropout, Linear, input_embedding, pooled, real_steps
from seqyard.models.layers.logits import output_sizes, shaped_outputs
from seqyard.models.layers.stacks import Bidirectional, RecurrentStack, StackSettings
from seqyard.models.registry import register_model


class RnnSettings(StackSettings):
    units: PositiveInt = 128
    embedding: PositiveInt = 64
    input_dropout: Rate = 0.0
    init_scale: PositiveFloat | None = None  # Every matrix starts uniform within it, and every bias at 0.
    bidirectional: bool | None = None  # None leaves it to the task's target.


@register_model("rnn")
class Rnn(SequenceModel):
    Settings = RnnSettings
    kinds = ("examples", "series", "stream")

    @classmethod
    def why_unsupported(cls, shapes: Shapes, settings: RnnSettings, sample: Sequence[Batch]) -> str | None:
        sees_answers = settings.bidirectional and shapes.carries_state
        return "reading backwards, it would see the tokens that it has to predict" if sees_answers else None

    def __init__(self, shapes: Shapes, settings: RnnSettings) -> None:
        super().__init__(shapes, settings)
        self.embed = input_embedding(shapes, settings.embedding)
        self.input_dropout = Dropout(settings.input_dropout)
        self.is_causal = not (
            shapes.looks_ahead if settings.bidirectional is None else settings.bidirectional
        )
        if self.is_causal:
            self.stack = RecurrentStack.of(settings)
        else:
            self.both_ways = [Bidirectional(settings.cell, settings.units) for _ in range(settings.layers)]
        self.dropout = Dropout(settings.dropout)
        self.head = Linear(math.prod(output_sizes(shapes)))

    def make_weights(self) -> None:
        super().make_weights()
        if scale := self.settings.init_scale:
            for weight in self.trainable_weights:
                is_bias = weight.name == "bias"
                start = (
                    keras.initializers.Zeros() if is_bias else keras.initializers.RandomUniform(-scale, scale)
                )
                weight.assign(start(weight.shape))

    def embedding_tables(self) -> dict[str, Any]:
        return {"text": self.embed.embeddings} if self.shapes.tokens else {}

    def initial_state(self, batch_size: Tensor) -> State:
        return self.stack.initial_state(batch_size) if self.is_causal else ()

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        logits, _, state = self.with_hidden(features, state, training)
        return logits, state

    def with_hidden(
        self, features: Features, state: State, training: bool = False
    ) -> tuple[Tensor, Tensor, State]:
        embedded = self.input_dropout(self.embed(features["inputs"]), training=training)
        if self.is_causal:
            stops_early = training and not self.shapes.carries_state and self.shapes.output is None
            wanted = features["asked"][..., 0] if stops_early and "asked" in features else None
            hidden, state = self.stack(embedded, state=state, training=training, wanted=wanted)  # [B, T, H]
        else:
            hidden = embedded
            for depth, layer in enumerate(self.both_ways):
                hidden = layer(
                    self.dropout(hidden, training=training) if depth else hidden, features["seq_length"]
                )
        if self.shapes.pooled:
            hidden = pooled(hidden, real_steps(hidden, features["seq_length"]))
        return shaped_outputs(self.shapes, self.head(self.dropout(hidden, training=training))), hidden, state
