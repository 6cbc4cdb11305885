"""What the models that work column by column have in common.

Each step's input is cut into columns of `column_width` features, and column k stands beside output k
and beside place k of the previous answer. Only that answer passes from one step to the next.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from keras import ops

from seqyard.backend import Tensor, scan, seeds_of_layers, without_cudnn
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, SequenceModel, State, previous_labels
from seqyard.models.outputs import why_not_step_classes


class ColumnModel(SequenceModel):
    feeds_back = True

    def __init__(self, shapes: Shapes, settings: Any) -> None:
        super().__init__(shapes, settings)
        self.features_per_column = settings.column_width or (shapes.features or 0) // shapes.outputs

    @abstractmethod
    def across(self, x: Tensor, training: bool) -> Tensor:
        """One step's columns, each with its place of the previous answer, `[B, K, W + C]` to logits."""

    @classmethod
    def why_unsupported(cls, shapes: Shapes, settings: Any, sample: Sequence[Batch]) -> str | None:
        if reason := why_not_step_classes(shapes):
            return reason
        features, width = shapes.features, settings.column_width
        if features is None:
            return "it reads floats [B, T, F], and the task gives token ids"
        if features % (width or shapes.outputs) or (width and features // width > shapes.outputs):
            return (
                f"the {features} features of a step should make at most {shapes.outputs} whole columns, "
                "one for each output; set model.column_width to the number of features in a column"
            )
        return None

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        columns = self._columns(features)  # [B, T, K, W]
        previous = ops.one_hot(previous_labels(labels), self.shapes.classes)  # [B, T, K, C]
        if self.shapes.has_gaps:
            return self._with_gaps_filled(columns, previous, training), ()
        # Given the labels, no step waits for another, so all of them run as one batch.
        batch, steps, places, _ = ops.shape(columns)
        columns, previous = (
            ops.reshape(x, (batch * steps, places, x.shape[-1])) for x in (columns, previous)
        )
        return ops.reshape(
            self._along(columns, previous, training), (batch, steps, places, self.shapes.classes)
        ), ()

    def start(self, features: Features) -> tuple[Any, State]:
        columns = self._columns(features)
        return columns, (ops.zeros((*ops.shape(columns[:, 0])[:2], self.shapes.classes)),)

    def step(self, memory: Any, t: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        logits = self._along(
            ops.take(memory, t, axis=1), _filled(ops.one_hot(previous, self.shapes.classes), state[0])
        )
        return logits, (ops.softmax(logits),) if self.shapes.has_gaps else state

    def _columns(self, features: Features) -> Tensor:
        """The inputs, with empty columns for the outputs that lie beyond them."""
        batch, steps, places = ops.shape(features["asked"])
        missing = places * self.features_per_column - ops.shape(features["inputs"])[2]
        padded = ops.pad(features["inputs"], [[0, 0], [0, 0], [0, missing]])
        return ops.reshape(padded, (batch, steps, places, self.features_per_column))

    def _along(self, columns: Tensor, previous: Tensor, training: bool = False) -> Tensor:
        return self.across(ops.concatenate([columns, previous], axis=-1), training)

    def _with_gaps_filled(self, columns: Tensor, previous: Tensor, training: bool) -> Tensor:
        """Where a place has no label to feed back, the model's own probabilities stand in.

        It will answer at those places too, so it has to learn to write something useful there.
        """

        def body(carry: tuple[Tensor, Tensor], now: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            logits = self._along(now[0], _filled(now[1], carry[1]), training)
            return logits, ops.softmax(logits)

        blank = ops.zeros_like(previous[:, 0])
        by_step = ops.swapaxes(columns, 0, 1), ops.swapaxes(previous, 0, 1)
        with without_cudnn(self):  # Its gradient in a loop stacks up int8 values, which no GPU kernel can.
            logits, _ = scan(body, (blank, blank), by_step, seeds_of_layers(self) if training else ())
        return ops.swapaxes(logits, 0, 1)


def _filled(one_hot: Tensor, guess: Tensor) -> Tensor:
    return one_hot + (1 - ops.sum(one_hot, axis=-1, keepdims=True)) * guess
