"""The one form in which batches travel inside Seqyard."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = Mapping[str, Array]


@dataclass(frozen=True)
class Batch:
    """Mappings of arrays, each with one row an example. The names are those of Keras's `fit`.

    Attributes:
        x: the features, which the model reads: `inputs`, `seq_length` and any others.
        y: the targets, which the objective reads: `labels` and any others.
        weights: under `labels`, how much each place counts in the loss. 0 is not scored.
        info: what only metrics and people see, such as `difficulty`.
        continues: whether each row runs on from the same row of the last batch.
    """

    x: Arrays
    y: Arrays
    weights: Arrays
    info: Arrays = field(default_factory=dict)
    continues: bool = False

    @property
    def inputs(self) -> Array:
        """float32 `[B, T, F]`, or int32 token ids `[B, T]`."""
        return self.x["inputs"]

    @property
    def seq_length(self) -> Array:
        return self.x["seq_length"]

    @property
    def labels(self) -> Array:
        return self.y["labels"]

    @property
    def mask(self) -> Array:
        return self.weights["labels"]

    @property
    def difficulty(self) -> Array | None:
        return self.info.get("difficulty")

    @property
    def asked(self) -> Array:
        """True at the places that want an answer."""
        return self.mask > 0

    def features(self) -> dict[str, Array]:
        """What a model may see when it answers."""
        return {**self.x, "asked": self.asked}

    def step_features(self) -> list[str]:
        """The names of the features that have a value for each step of the inputs."""
        return [name for name, values in self.x.items() if values.shape[1:2] == self.inputs.shape[1:2]]

    def scored_rows(self) -> Array:
        """`[B]`, true for each example that has a place that counts."""
        return np.asarray(self.mask.reshape(len(self), -1).any(axis=1))

    def rows(self, which: slice | Array) -> Self:
        return self._mapped(lambda values: values[which])

    def row(self, at: int | np.integer[Any]) -> Self:
        """One example as a batch."""
        return self.rows(slice(at, at + 1))

    def filled(self, size: int) -> Self:
        """With `size` rows. The added ones repeat the first ones, and score nothing."""
        more = self.rows(np.arange(size) % len(self))  # A copy
        for weights in more.weights.values():
            weights[len(self) :] = 0
        return more

    def replaced(self, *, mask: Array | None = None, **arrays: Array) -> Self:
        """With other values for the mask, or for some of its features and targets."""
        x, y = ({name: arrays.get(name, old) for name, old in part.items()} for part in (self.x, self.y))
        return replace(
            self, x=x, y=y, weights=self.weights if mask is None else {**self.weights, "labels": mask}
        )

    def unpadded(self, row: int) -> Self:
        """`row`, with no more padding than the example would have alone."""
        return self.row(row)

    def bucketed(self) -> Self:
        """Padded to one of a few shapes, where its kind of task would otherwise have many."""
        return self

    def cut(self, values: Array) -> Array:
        """`values` `[B, ...]` of a filled or bucketed copy of this batch, without what was added."""
        return values[: len(self)]

    def arrays(self) -> dict[str, Array]:
        """What it holds, under the names that a plugin gives them."""
        others = {name: values for name, values in self.y.items() if name != "labels"}
        return {**self.x, "target_mask": self.mask, "y": self.labels, **others}

    def _mapped(self, change: Callable[[Array], Array]) -> Self:
        x, y, weights, info = (
            {name: change(values) for name, values in part.items()}
            for part in (self.x, self.y, self.weights, self.info)
        )
        return replace(self, x=x, y=y, weights=weights, info=info)

    def __len__(self) -> int:
        return len(self.inputs)


@dataclass(frozen=True)
class StepBatch(Batch):
    """A batch with K class ids at each step: int32 `labels` `[B, T, K]`, -1 where the mask is 0."""

    classes: int | None = None  # The width of the one-hot rows, if the labels came that way
    has_places: bool = False  # Whether the task's own mask had the axis K

    @classmethod
    def of(cls, inputs: Array, seq_length: Array, labels: Array, mask: Array, **fields: Any) -> Self:
        return cls(
            {"inputs": inputs, "seq_length": seq_length}, {"labels": labels}, {"labels": mask}, **fields
        )

    @property
    def asked(self) -> Array:
        """True for all K places of a step with any scored one, so that it hides an answer's length."""
        return np.broadcast_to((self.mask > 0).any(axis=2, keepdims=True), self.mask.shape)

    def unpadded(self, row: int) -> Self:
        steps = max(1, self.seq_length[row])
        one = super().unpadded(row)
        cut = {name: one.x[name][:, :steps] for name in self.step_features()}
        return one.replaced(**cut, labels=one.labels[:, :steps], mask=one.mask[:, :steps])

    def cut(self, values: Array) -> Array:
        return values[: len(self), : self.mask.shape[1]]

    def arrays(self) -> dict[str, Array]:
        y, mask = (values if self.has_places else values[..., 0] for values in (self.labels, self.mask))
        levels = {} if self.difficulty is None else {"difficulty": self.difficulty}
        return {**self.x, "target_mask": mask, "y": y, **levels}

    def answer(self, ids: Array, row: int | np.integer[Any] = 0) -> Array:
        """One row of `ids` `[B, T, K]` as a task sees it: `[n]` or `[n, K]` for its n asked steps.

        Places that are not scored hold -1.
        """
        scored = self.mask[row] > 0  # [T, K]
        steps = np.where(scored, ids[row, : len(scored)], -1)[scored.any(axis=1)]
        return np.asarray(steps if self.has_places else steps[:, 0])


def padded(values: Array, steps: int, fill: int = 0) -> Array:
    """`values` `[B, T, ...]` with `fill` added on the right, up to `steps`."""
    widths = [(0, 0), (0, steps - values.shape[1])] + [(0, 0)] * (values.ndim - 2)
    return np.pad(values, widths, constant_values=fill)
