"""A Transformer encoder across one step's columns, with its previous answer fed back.

    logits[t] = Transformer(W [x[t, k], one_hot(answer[t-1, k])] + position[k], for every k)

Any output may depend on any column, so they need not line up: the model has to learn which belong
together. Its positions are learned, so the number of outputs is fixed.
"""

from typing import Any

import keras
from pydantic import PositiveInt

from seqyard.backend import Tensor
from seqyard.config.schema import Depth, Rate
from seqyard.data.shapes import Shapes
from seqyard.models.column_base import ColumnModel
from seqyard.models.layers.core import Linear
from seqyard.models.layers.transformer import BlockSettings, FeedForward, Heads, Norm
from seqyard.models.registry import register_model


class ColumnTransformerSettings(BlockSettings):
    units: PositiveInt = 64
    feed_forward: PositiveInt = 128
    dropout: Rate = 0.0
    layers: Depth = 4
    column_width: PositiveInt | None = None


@register_model("column_transformer")
class ColumnTransformer(ColumnModel):
    Settings = ColumnTransformerSettings
    free_sizes = ("features",)

    def __init__(self, shapes: Shapes, settings: ColumnTransformerSettings) -> None:
        super().__init__(shapes, settings)
        self.embed = Linear(settings.units, use_bias=False, gain=3.0)
        self.positions = self.add_weight(
            shape=(shapes.outputs, settings.units),
            initializer=keras.initializers.RandomNormal(stddev=0.5),
            name="positions",
        )
        self.blocks: list[Any] = [[Heads(settings), FeedForward(settings)] for _ in range(settings.layers)]
        self.norm = Norm()
        self.head = Linear(shapes.classes)

    def across(self, x: Tensor, training: bool) -> Tensor:
        x = self.embed(x) + self.positions  # [B, K, H]
        for heads, feed_forward in self.blocks:
            normed = heads.norm(x)
            x += heads(heads.queries(normed), *heads.keys_and_values(normed), training=training)
            x = feed_forward(x, training=training)
        return self.head(self.norm(x))
