"""A decoder that learns the answers of chats, from the batches that `kinds/chat` makes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops, tree

from seqyard.backend import Tensor, free_shapes, gather
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.models.base import Features, State
from seqyard.models.pretrained.decoder import Decoder
from seqyard.objectives.scored_places import ScoredLogits


class ChatDecoder(Decoder):
    """It goes before an architecture's class. Answers are written by that class's `extend`."""

    @classmethod
    def why_unsupported(cls, shapes: Shapes, settings: Any, sample: Sequence[Batch]) -> str | None:
        return None if shapes.more.get("chat") else "it needs the tokenizer of a pretrained checkpoint"

    def call(
        self, features: Features, labels: Tensor = None, state: State = (), training: bool = False
    ) -> tuple[Tensor, State]:
        """The logits `[B, A, V]` at all of `places`."""
        return self.logits(self._before_labels(features, training)), ()

    def for_loss(
        self, features: Features, labels: Tensor, state: State, training: bool
    ) -> tuple[ScoredLogits, Tensor, State]:
        hidden = ops.reshape(self._before_labels(features, training), (-1, self.settings.units))
        asked = ops.reshape(features["asked"], (-1,))
        # A compiler has to know how many there are, so there the padding of the labels gets logits too.
        places = ops.nonzero(asked)[0] if free_shapes() else ops.arange(ops.shape(asked)[0], dtype="int32")
        return ScoredLogits(self.logits(gather(hidden, places)), places, features["asked"]), labels, ()

    def blank_batch(self, steps: int = 2) -> tuple[dict[str, Any], Any]:
        features, labels = super().blank_batch(steps)
        more = {"prefix": np.zeros((1, 1), np.int32), "places": np.arange(steps, dtype=np.int32)[None]}
        return features | more, labels

    def _before_labels(self, features: Features, training: bool) -> Tensor:
        """`[B, A, H]`, the vectors at `places`."""
        prefix, (batch, steps) = features["prefix"][:1], ops.shape(features["inputs"])
        _, shared = self.read(ops.maximum(prefix, 0), real=prefix >= 0, training=training)
        state = tree.map_structure(lambda part: ops.broadcast_to(part, (batch, *ops.shape(part)[1:])), shared)
        real = ops.arange(steps, dtype="int32") < features["seq_length"][:, None]
        hidden, _ = self.read(features["inputs"], state, real, training)
        rows = ops.arange(batch, dtype="int32")[:, None] * steps
        return gather(ops.reshape(hidden, (-1, self.settings.units)), rows + features["places"])
