"""An RNN that chooses how many updates to spend on each input, with an output at each step.

    logits[t] = W ponder(x[t], state[t-1]) + b        loss += time_penalty * sum(N + R) / outputs asked

As in Graves 2016, the penalty is weighed against the summed loss of a sequence's outputs.
"""

from collections.abc import Sequence
from typing import Any, Literal

import keras
from keras import ops
from pydantic import Field, NonNegativeFloat, PositiveInt

from seqyard.backend import Tensor
from seqyard.config.schema import Options
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.layers.core import Linear, input_embedding
from seqyard.models.layers.pondering import Pondering
from seqyard.models.layers.sequence_batch import SequenceBatch
from seqyard.models.layers.stacks import up_to_last
from seqyard.models.outputs import why_not_step_classes
from seqyard.models.registry import register_model

_CELLS = {"lstm": keras.layers.LSTMCell, "gru": keras.layers.GRUCell, "simple": keras.layers.SimpleRNNCell}


class ActSettings(Options):
    cell: Literal["lstm", "gru", "simple"] = "lstm"
    units: PositiveInt = 128
    embedding: PositiveInt = 64  # For token ids; floats are read as they are.
    max_updates: PositiveInt = 20
    epsilon: float = Field(default=0.01, gt=0, lt=1)
    time_penalty: NonNegativeFloat = 0.001
    repeats: PositiveInt | None = None  # Always this many updates, with no halting and no penalty


@register_model("act")
class Act(SequenceModel):
    Settings = ActSettings

    def __init__(self, shapes: Shapes, settings: ActSettings) -> None:
        super().__init__(shapes, settings)
        self.embed = (
            input_embedding(shapes, settings.embedding)
            if shapes.tokens
            else keras.layers.Identity(dtype="float32")
        )
        self.pondering = Pondering(
            _CELLS[settings.cell](settings.units),
            settings.repeats or settings.max_updates,
            settings.epsilon,
            adaptive=settings.repeats is None,
        )
        self.head = Linear(shapes.outputs * shapes.classes)

    @classmethod
    def why_unsupported(cls, shapes: Shapes, settings: Any, sample: Sequence[Batch]) -> str | None:
        return why_not_step_classes(shapes)

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        x, real = self._read(features)
        found = self.pondering(x, real=real)
        if training and self.settings.repeats is None:
            ponder = ops.sum(ops.where(real, found.updates + found.remainder, 0.0))
            asked = ops.sum(ops.cast(features["asked"], "float32"))
            self.add_loss(self.settings.time_penalty * ponder / ops.maximum(asked, 1.0))
        return self._logits(found.output), ()

    def measures(self, features: Features) -> dict[str, Tensor]:
        x, real = self._read(features)
        return {"ponder": SequenceBatch(self.pondering(x, real=real).updates, real).reduce_mean(True)}

    def start(self, features: Features) -> tuple[Any, State]:
        return self._read(features), self.pondering.initial_state(ops.shape(features["inputs"])[0])

    def step(self, memory: Any, t: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        x, real = (ops.take(part, t, axis=1) for part in memory)
        found = self.pondering.step(x, state, real)
        return self._logits(found.output), found.state

    def _read(self, features: Features) -> tuple[Tensor, Tensor]:
        """The inputs `[B, T, F]`, and the steps `[B, T]` that lead up to an answer."""
        return self.embed(features["inputs"]), up_to_last(features["asked"][..., 0])

    def _logits(self, hidden: Tensor) -> Tensor:
        shape = (*ops.shape(hidden)[:-1], self.shapes.outputs, self.shapes.classes)
        return ops.reshape(self.head(hidden), shape)
