"""BERT (Devlin et al. 2019), which is also what MiniLM, DistilBERT, RoBERTa and XLM-R compute.

    x = norm(x + attention(x))        x = norm(x + feed_forward(x))

A label is read from the mean of the last vectors, and a word's tag from the vector of its first piece.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from keras import ops
from pydantic import Field, NonNegativeInt, PositiveFloat

from seqyard.backend import Tensor, gather, scan
from seqyard.data.batch import Array, Batch
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, State
from seqyard.models.layers.core import Dropout, Linear, real_steps
from seqyard.models.pretrained.base import PretrainedModel, PretrainedSettings
from seqyard.models.pretrained.layers import Block, LayerNorm, only, table
from seqyard.models.registry import register_model
from seqyard.models.tagger import MOST_LINKED
from seqyard.spelling import option

_PIECES_AT_ONCE = 4096


class BertSettings(PretrainedSettings):
    has_new_head: ClassVar[bool] = True

    positions: int = Field(default=512, ge=8)
    segments: NonNegativeInt = 2
    # The head's outputs are multiplied by this. Adam's steps have one size whatever the gradient's, so the
    # new weights learn that much faster than the pretrained ones.
    head_gain: PositiveFloat = 20.0


@register_model("bert")
class Bert(PretrainedModel):
    """`inputs` are word pieces between the tokenizer's special tokens, and two texts have their `segments`.

    For tags, `starts` `[B, words]` has the place of each word's first piece.
    """

    Settings = BertSettings
    kinds = ("classify", "tag")

    def __init__(self, shapes: Shapes, settings: BertSettings) -> None:
        super().__init__(shapes, settings)
        self.table = table(shapes.tokens or 0, settings.units, settings)
        self.position_table = table(settings.positions, settings.units, settings)
        self.segment_table = table(settings.segments, settings.units, settings) if settings.segments else None
        self.norm = LayerNorm(settings.epsilon)
        self.norm.trainable = settings.train_embeddings
        self.input_dropout = Dropout(0.0 if settings.frozen else settings.dropout)
        self.blocks = [Block(settings, depth) for depth in range(settings.layers)]
        self.dropout = Dropout(settings.dropout)
        self.head = Linear(math.prod(shapes.output or ()), gain=0.01 / settings.head_gain)
        size = shapes.classes + 1  # With a sentence's start and end
        is_linked = not shapes.pooled and size <= MOST_LINKED
        self.transitions = self.add_weight((size, size), "zeros", name="transitions") if is_linked else None

    @classmethod
    def why_unsupported(cls, shapes: Shapes, settings: Any, sample: Sequence[Batch]) -> str | None:
        return (
            f"it reads a pretrained model's word pieces, so give {option('pretrained')}"
            if "pieces" in shapes.more
            else None
        )

    def blank_batch(self, steps: int = 2) -> tuple[dict[str, Any], Any]:
        features, labels = super().blank_batch(steps)
        return {**features, "starts": np.zeros((1, 1), np.int32)}, labels

    def init_output_bias(self, class_counts: Array) -> None:
        self.head.bias.assign(np.log(class_counts) / self.settings.head_gain)

    def unchanging_part(self) -> Callable[[Features], Tensor] | None:
        return self.encoded if self.settings.frozen == self.settings.layers else None

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Any, State]:
        found = features["encoded"] if "encoded" in features else self.encoded(features, training)
        outputs = self.settings.head_gain * self.head(self.dropout(found, training=training))
        if self.shapes.pooled:
            return ops.reshape(outputs[:, 0], (-1, *(self.shapes.output or ()))), ()
        return outputs if self.transitions is None else (
            outputs,
            self.settings.head_gain * self.transitions,
        ), ()

    def encoded(self, features: Features, training: bool = False) -> Tensor:
        """`[B, 1, H]` for a label, or `[B, words, H]` for tags."""
        hidden, lengths = self.hidden(features, training), features["seq_length"]
        if not self.shapes.pooled:
            return _picked(hidden, features["starts"])
        shares = ops.cast(real_steps(hidden, lengths), "float32") / ops.cast(lengths[:, None], "float32")
        return ops.matmul(shares[:, None], hidden)

    def hidden(self, features: Features, training: bool = False) -> Tensor:
        """`[B, T, H]`. A text past the model's length is read in windows that overlap by a quarter.

        Each window has the text's first and last token, which are special, at its ends. A piece takes its
        vector from the window in which it stands furthest from an edge.
        """
        most, last = self.settings.positions, features["seq_length"][:, None] - 1
        margin = most // 8
        stride = most - 2 * margin
        batch, steps = ops.shape(features["inputs"])
        width, count = (
            (min(steps, most), 1 + _ceiling(max(0, steps - most), stride))
            if isinstance(steps, int)
            else (ops.minimum(steps, most), 1 + _ceiling(ops.maximum(0, steps - most), stride))
        )
        slot = ops.arange(width, dtype="int32")
        places = stride * ops.arange(count, dtype="int32")[:, None] + slot  # [N, W]
        end = last[..., None]
        read = ops.where(
            ops.equal(slot, 0), 0, ops.where(ops.equal(slot, most - 1), end, ops.minimum(places, end))
        )
        read = ops.reshape(read, (batch, -1))
        segments = features["segments"] if "segments" in features else ops.zeros_like(features["inputs"])
        ids, segments = (
            ops.reshape(_picked(part, read), (-1, width)) for part in (features["inputs"], segments)
        )
        windows = ids, segments, ops.reshape(places <= end, (-1, width))
        is_short = isinstance(steps, int) and steps <= most
        hidden = (
            self._encode(*windows, training) if training or is_short else self._encode_in_groups(*windows)
        )

        step = ops.arange(steps, dtype="int32")
        last_window = _ceiling(ops.maximum(0, last + 1 - most), stride)  # [B, 1]
        window = ops.minimum(ops.maximum(0, step - margin) // stride, last_window)
        own = window * width + ops.minimum(step - window * stride, width - 1)
        return _picked(ops.reshape(hidden, (batch, count * width, self.settings.units)), own)

    def _encode_in_groups(self, ids: Tensor, segments: Tensor, real: Tensor) -> Tensor:
        """`_encode` a few windows at a time, since attention takes far more memory than its result."""
        windows, width = ops.shape(ids)
        groups = _ceiling(windows, _ceiling(_PIECES_AT_ONCE, width))
        size = _ceiling(windows, groups)
        rows = ops.reshape(ops.minimum(ops.arange(groups * size, dtype="int32"), windows - 1), (groups, size))

        def encoded(_: Tensor, own: Tensor) -> Tensor:
            return self._encode(gather(ids, own), gather(segments, own), gather(real, own), training=False)

        units = self.settings.units
        return ops.reshape(scan(encoded, ops.zeros((size * width, units)), rows), (-1, units))[
            : windows * width
        ]

    def _encode(self, ids: Tensor, segments: Tensor, real: Tensor, training: bool) -> Tensor:
        batch, steps = ops.shape(ids)
        x = self.table(ids) + self.position_table(ops.arange(steps, dtype="int32"))
        if self.segment_table:
            x += self.segment_table(ops.minimum(segments, self.settings.segments - 1))
        x = self.input_dropout(self.norm(ops.reshape(x, (-1, self.settings.units))), training=training)
        bias = only(real[:, None, None])
        for block in self.blocks:
            attention, feed_forward = block.attention, block.feed_forward
            x = attention.norm(
                x + attention(*attention.split(attention.project(x), batch), bias, training=training)
            )
            x = feed_forward.norm(x + feed_forward(x, training=training))
        return x


def _ceiling(dividend: Tensor, divisor: Tensor) -> Tensor:
    return (dividend + divisor - 1) // divisor


def _picked(values: Tensor, places: Tensor) -> Tensor:
    """`values` `[B, T, ...]` at each row's own `places` `[B, N]`."""
    batch, steps, *rest = ops.shape(values)
    first = ops.arange(batch, dtype="int32")[:, None] * steps
    return ops.take(ops.reshape(values, (batch * steps, *rest)), first + places, axis=0)
