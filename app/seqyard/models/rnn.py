"""Stacked LSTM or GRU layers with an output at each step.

h[t] = RNN(embed(x[t]), h[t-1])        logits[t] = W h[t] + b
"""

from typing import Any

import keras
from keras import ops
from pydantic import PositiveFloat, PositiveInt

from seqyard.backend import Tensor
from seqyard.config.schema import Rate
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.layers.core import Dropout, Linear, input_embedding
from seqyard.models.layers.stacks import RecurrentStack, StackSettings
from seqyard.models.registry import register_model


class RnnSettings(StackSettings):
    units: PositiveInt = 128
    embedding: PositiveInt = 64
    input_dropout: Rate = 0.0
    init_scale: PositiveFloat | None = None  # Every matrix starts uniform within it, and every bias at 0.


@register_model("rnn")
class Rnn(SequenceModel):
    Settings = RnnSettings
    kinds = ("examples", "stream")

    def __init__(self, shapes: Shapes, settings: RnnSettings) -> None:
        super().__init__(shapes, settings)
        self.embed = input_embedding(shapes, settings.embedding)
        self.input_dropout = Dropout(settings.input_dropout)
        self.stack = RecurrentStack.of(settings)
        self.dropout = Dropout(settings.dropout)
        self.head = Linear(shapes.outputs * shapes.classes)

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
        return self.stack.initial_state(batch_size)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        logits, _, state = self.with_hidden(features, state, training)
        return logits, state

    def with_hidden(
        self, features: Features, state: State, training: bool = False
    ) -> tuple[Tensor, Tensor, State]:
        embedded = self.input_dropout(self.embed(features["inputs"]), training=training)
        stops_early = training and not self.shapes.carries_state and "asked" in features
        wanted = features["asked"][..., 0] if stops_early else None
        hidden, state = self.stack(embedded, state=state, training=training, wanted=wanted)  # [B, T, H]
        return self._logits(self.dropout(hidden, training=training)), hidden, state

    def start(self, features: Features) -> tuple[Any, State]:
        return self.embed(features["inputs"]), self.initial_state(ops.shape(features["inputs"])[0])

    def step(self, memory: Any, t: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        hidden, state = self.stack.step(ops.take(memory, t, axis=1), state)
        return self._logits(hidden[:, None])[:, 0], state

    def _logits(self, hidden: Tensor) -> Tensor:
        batch, steps, _ = ops.shape(hidden)
        return ops.reshape(self.head(hidden), (batch, steps, self.shapes.outputs, self.shapes.classes))
