"""The one form in which batches travel inside Seqyard."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Batch:
    inputs: Array  # float32 [B, T, F], or int32 token ids [B, T]
    seq_length: Array  # int32 [B]
    labels: Array  # int32 [B, T, K]; -1 where the mask is 0
    mask: Array  # float32 [B, T, K]
    difficulty: Array | None = None  # [B]
    classes: int | None = None  # the width of the one-hot rows, if the labels came that way
    has_places: bool = False  # whether the task's own mask had the axis K
    continues: bool = False  # whether each row runs on from the same row of the last batch

    def features(self) -> dict[str, Array]:
        """What a model may see when it answers.

        `asked` is true for all K places of a step that has any scored. Which of them are scored
        would give away the length of an answer.
        """
        asked = np.broadcast_to((self.mask > 0).any(axis=2, keepdims=True), self.mask.shape)
        return {"inputs": self.inputs, "seq_length": self.seq_length, "asked": asked}

    def rows(self, which: slice | Array) -> Self:
        return replace(
            self,
            inputs=self.inputs[which],
            seq_length=self.seq_length[which],
            labels=self.labels[which],
            mask=self.mask[which],
            difficulty=None if self.difficulty is None else self.difficulty[which],
        )

    def filled(self, size: int) -> Self:
        """With `size` rows. The added ones repeat the inputs, and score nothing."""
        more, added = self.rows(np.arange(size) % len(self)), (np.arange(size) >= len(self))[:, None, None]
        return replace(more, labels=np.where(added, -1, more.labels), mask=np.where(added, 0, more.mask))

    def rounded_up(self) -> Self:
        """Padded to one of a few shapes, where its kind of task would otherwise have many."""
        return self

    def cut(self, values: Array) -> Array:
        """`values` `[B, T, ...]` of a padded copy of this batch, without the padding."""
        return values[: len(self), : self.mask.shape[1]]

    def answer(self, ids: Array, row: int = 0) -> Array:
        """One row of `ids` `[B, T, K]` as a task sees it: `[n]` or `[n, K]` for its n asked steps.

        Places that are not scored hold -1.
        """
        scored = self.mask[row] > 0  # [T, K]
        steps = np.where(scored, ids[row, : len(scored)], -1)[scored.any(axis=1)]
        return np.asarray(steps if self.has_places else steps[:, 0])

    def __len__(self) -> int:
        return len(self.inputs)


def stack(batches: Sequence[Batch]) -> Batch:
    """One batch from several that differ only in B and T."""
    steps = max(batch.inputs.shape[1] for batch in batches)

    def joined(name: str, fill: int = 0) -> Array:
        parts = [getattr(batch, name) for batch in batches]
        padding = [[(0, 0), (0, steps - p.shape[1])] + [(0, 0)] * (p.ndim - 2) for p in parts]
        return np.concatenate(
            [np.pad(p, w, constant_values=fill) for p, w in zip(parts, padding, strict=True)]
        )

    lengths = np.concatenate([batch.seq_length for batch in batches])
    return Batch(
        joined("inputs"), lengths, joined("labels", -1), joined("mask"), has_places=batches[0].has_places
    )
