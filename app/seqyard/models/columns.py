"""An RNN that runs along aligned columns, with its previous answer fed back.

    h[t, k] = RNN([x[t, k], one_hot(answer[t-1, k])], h[t, k-1])        logits[t, k] = W h[t, k] + b

No weight depends on the number of steps or columns. It suits a task in which an output depends on its
own column and those before it.
"""

import keras
from pydantic import PositiveInt

from seqyard.backend import Tensor
from seqyard.config.schema import Rate
from seqyard.data.shapes import Shapes
from seqyard.models.column_base import ColumnModel
from seqyard.models.layers.stacks import RecurrentStack, StackSettings
from seqyard.models.registry import register_model


class ColumnsSettings(StackSettings):
    column_width: PositiveInt | None = None  # By default, as many input columns as outputs.
    weight_dropout: Rate = 0.0  # Of the recurrent weights


@register_model("columns")
class Columns(ColumnModel):
    Settings = ColumnsSettings
    free_sizes = ("features", "outputs")

    def __init__(self, shapes: Shapes, settings: ColumnsSettings) -> None:
        super().__init__(shapes, settings)
        self.stack = RecurrentStack.of(settings, settings.weight_dropout)
        self.head = keras.layers.Dense(shapes.classes, dtype="float32")

    def across(self, x: Tensor, training: bool) -> Tensor:
        return self.head(self.stack(x, training=training)[0])
