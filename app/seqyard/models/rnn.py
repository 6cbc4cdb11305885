"""Stacked LSTM or GRU layers with an output at each step.

h[t] = RNN(embed(x[t]), h[t-1])        logits[t] = W h[t] + b
"""

from typing import Any

import keras
from keras import ops
from pydantic import PositiveInt

from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.layers import RecurrentStack, StackSettings, input_embedding
from seqyard.models.registry import register_model
from seqyard.ops.backend import Tensor
from seqyard.tasks.shapes import Shapes


class RnnSettings(StackSettings):
    units: PositiveInt = 128
    embedding: PositiveInt = 64


@register_model("rnn")
class Rnn(SequenceModel):
    Settings = RnnSettings
    kinds = ("examples", "stream")

    def __init__(self, shapes: Shapes, settings: RnnSettings) -> None:
        super().__init__(shapes, settings)
        self.embed = input_embedding(shapes, settings.embedding)
        self.stack = RecurrentStack.of(settings)
        self.dropout = keras.layers.Dropout(settings.dropout)
        self.head = keras.layers.Dense(shapes.outputs * shapes.classes)

    def embedding_tables(self) -> dict[str, Any]:
        return {"text": self.embed.embeddings} if self.shapes.tokens else {}

    def initial_state(self, batch_size: Tensor) -> State:
        return self.stack.initial_state(batch_size)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        hidden, state = self.stack(
            self.embed(features["inputs"]), state=state, training=training
        )  # [B, T, H]
        return self._logits(self.dropout(hidden, training=training)), state

    def start(self, features: Features) -> tuple[Any, State]:
        return self.embed(features["inputs"]), self.initial_state(ops.shape(features["inputs"])[0])

    def step(self, memory: Any, t: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        hidden, state = self.stack.step(ops.take(memory, t, axis=1), state)
        return self._logits(hidden[:, None])[:, 0], state

    def _logits(self, hidden: Tensor) -> Tensor:
        batch, steps, _ = ops.shape(hidden)
        return ops.reshape(self.head(hidden), (batch, steps, self.shapes.outputs, self.shapes.classes))
