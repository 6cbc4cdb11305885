"""A pointer network (Vinyals, Fortunato and Jaitly 2015): each answer is a position in the input.

The steps before the first asked one are the items. An encoder reads them, and its pooled outputs
go to a decoder, along with the item that it picked last:

    key[i] = embed(x[i]) (+ W encoder[i])        logits[t, i] = query(decoder[t]) . key[i]

No weight depends on the number of items, so it runs on longer inputs than it was trained on.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import keras
import numpy as np
from keras import ops

from seqyard.backend import Tensor
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.errors import ContractError
from seqyard.models.base import Features, SequenceModel, State, previous_labels
from seqyard.models.layers.core import input_embedding
from seqyard.models.layers.sequence_batch import SequenceBatch
from seqyard.models.layers.stacks import RecurrentStack, StackSettings
from seqyard.models.outputs import why_not_step_classes
from seqyard.models.registry import register_model
from seqyard.objectives.base import RULED_OUT


class PointerSettings(StackSettings):
    keys: Literal["context", "item"] = "context"
    distinct: bool = False


@register_model("pointer")
class Pointer(SequenceModel):
    Settings = PointerSettings
    feeds_back = True
    free_sizes = ("classes",)

    def __init__(self, shapes: Shapes, settings: PointerSettings) -> None:
        super().__init__(shapes, settings)
        # A bias would add the same to every key, and round away small differences between them.
        self.embed = input_embedding(shapes, settings.units, use_bias=False)
        self.encoder = RecurrentStack.of(settings)
        self.decoder = RecurrentStack.of(settings)
        dense = partial(keras.layers.Dense, settings.units, dtype="float32")
        self.context = dense(use_bias=False) if settings.keys == "context" else None
        self.bridge = dense(activation="tanh")
        self.query = dense()

    @classmethod
    def why_unsupported(cls, shapes: Shapes, settings: Any, sample: Sequence[Batch]) -> str | None:
        if reason := why_not_step_classes(shapes):
            return reason
        if shapes.outputs != 1:
            return f"it picks one position a step, and the task has {shapes.outputs} outputs a step"
        for batch in sample:
            for labels, scored in zip(batch.labels[..., 0], batch.mask[..., 0] > 0, strict=True):
                picks, items = labels[scored & (labels >= 0)], scored.argmax()
                if (picks >= items).any():
                    return (
                        "each label should be the position of a step before the first scored one; "
                        f"found the label {picks.max()} after {items} such steps"
                    )
                if settings.distinct and len(np.unique(picks)) < len(picks):
                    return f"the labels {picks.tolist()} pick a position twice; set model.distinct to false"
        return None

    def require(self, batch: Batch) -> None:
        super().require(batch)
        if reason := self.why_unsupported(self.shapes, self.settings, [batch]):
            raise ContractError(f"the pointer model cannot learn it: {reason}.")
        if (batch.mask[:, 0] > 0).any():
            raise ContractError(
                "a pointer reads its items before it answers, but the first step is asked for. "
                "For predict, give the task a `parse` that returns a target_mask."
            )

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        items, keys, summary = self._encode(features, training)
        picked = ops.one_hot(previous_labels(labels)[..., 0], ops.shape(keys)[1])  # [B, T, T]
        hidden, _ = self.decoder(self._decoder_inputs(items, summary, picked), training=training)
        return self._point(hidden, keys, items.mask, ops.cumsum(picked, axis=1))[:, :, None], ()

    def heat_maps(self, features: Features, labels: Tensor) -> dict[str, Tensor]:
        return {"pointer": ops.softmax(self(features, labels=labels)[0][:, :, 0])}

    def start(self, features: Features) -> tuple[Any, State]:
        items, keys, summary = self._encode(features, training=False)
        return (items, keys, summary), (
            ops.zeros_like(items.mask),
            self.decoder.initial_state(ops.shape(keys)[0]),
        )

    def step(self, memory: Any, t: Tensor, previous: Tensor, state: State) -> tuple[Tensor, State]:
        (items, keys, summary), (used, recurrent) = memory, state
        picked = ops.one_hot(previous, ops.shape(keys)[1])  # [B, 1, T]
        used = used + picked[:, 0]
        hidden, recurrent = self.decoder.step(self._decoder_inputs(items, summary, picked)[:, 0], recurrent)
        return self._point(hidden[:, None], keys, items.mask, used[:, None]), (used, recurrent)

    def _encode(self, features: Features, training: bool) -> tuple[SequenceBatch, Tensor, Tensor]:
        is_item = ops.cumsum(ops.cast(features["asked"][..., 0], "int32"), axis=1) == 0  # [B, T]
        items = SequenceBatch(self.embed(features["inputs"]), is_item).with_pad_value(0)  # [B, T, H]
        encoded, _ = self.encoder(items.values, training=training, wanted=is_item)
        summary = self.bridge(SequenceBatch(encoded, is_item).reduce_mean(allow_empty=True))  # [B, H]
        keys = items.values if self.context is None else items.values + self.context(encoded)
        return items, keys, summary

    def _decoder_inputs(self, items: SequenceBatch, summary: Tensor, picked: Tensor) -> Tensor:
        last_item = items.weighted_sum(picked)  # [B, T, H]; zero before the first pick
        has_picked = ops.sum(picked, axis=-1, keepdims=True)
        return ops.concatenate([last_item + summary[:, None], has_picked], axis=-1)

    def _point(self, hidden: Tensor, keys: Tensor, is_item: Tensor, used: Tensor) -> Tensor:
        allowed = is_item[:, None] > 0  # [B, 1, T]
        if self.settings.distinct:
            allowed = ops.logical_and(allowed, used == 0)
        return ops.where(allowed, ops.einsum("bqh,bth->bqt", self.query(hidden), keys), RULED_OUT)
