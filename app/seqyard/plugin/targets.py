"""What a plugin's `y` may be beside class ids at each step: a label, floats, or an unaligned sequence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.plugin.contract import (
    as_array,
    is_one_hot,
    read_inputs,
    require_pair,
    whole,
    within,
    wrong_shape,
)

Form = Literal["classes", "floats", "unaligned"]


@dataclass(frozen=True)
class Target:
    """Attributes:
    per_step: whether `y` is `[B, T, *shape]`, rather than `[B, *shape]`.
    one_hot: whether class ids come as rows, on one more axis.
    """

    form: Form
    per_step: bool = False
    shape: tuple[int, ...] = ()
    one_hot: bool = False

    @classmethod
    def of(cls, raw: Any, form: Form | None) -> "Target":
        """The target of a batch `(features, y)`. Without a `form`, its type and shape decide."""
        x, y = read_inputs(raw[0]), as_array("y", raw[1])
        (size, steps), mask = x["inputs"].shape[:2], raw[0].get("target_mask")
        if y.shape[:1] != (size,) or not y.size or y.ndim > 3:
            raise wrong_shape("y", y, f"a row for each of the {size} examples, with up to two more axes")
        has_steps = y.shape[1:2] == (steps,) and (mask is None or np.ndim(mask) > 1)
        is_rows = y.ndim == 2 + has_steps and y.shape[-1] > 1 and is_one_hot(y).all()
        if form is None and y.ndim == 2 and y.dtype.kind != "f" and not np.isin(y, (0, 1)).all():
            form = "unaligned" if y.shape[1] < steps else None
        elif form is None:
            form = "classes" if y.dtype.kind != "f" or is_rows else "floats"
        if form == "unaligned":
            return cls(form)
        if form is None:
            raise wrong_shape("y", y, f"at most T = {steps} class ids a row")
        one_hot = bool(form == "classes" and is_rows)
        return cls(form, has_steps, y.shape[1 + has_steps : y.ndim - one_hot], one_hot)

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", tuple(self.shape))  # JSON has lists for tuples.

    def __str__(self) -> str:
        if self.form == "unaligned":
            return "a sequence that is not aligned with the input"
        count, noun = int(np.prod(self.shape)), "number" if self.form == "floats" else "class"
        what = f"one {noun}" if count == 1 else f"{count} {noun}{'es' if noun == 'class' else 's'}"
        return f"{what} {'at each step' if self.per_step else 'for the whole sequence'}"

    def batch(self, raw: Any) -> "TargetBatch":
        require_pair(raw)
        x, y = read_inputs(raw[0]), as_array("y", raw[1])
        given = {
            key: as_array(key, raw[0][key])
            for key in ("target_mask", "difficulty")
            if raw[0].get(key) is not None
        }
        mask, size = given.pop("target_mask", None), len(x["inputs"])
        if self.form == "unaligned":
            if y.ndim != 2 or len(y) != size or not y.size:
                raise wrong_shape("y", y, f"class ids [{size}, U], with -1 after the end of each row")
            labels, weights = whole("y", y), np.ones(size, np.float32)
            if mask is not None and mask.shape == y.shape:
                labels = np.where(mask > 0, labels, np.int32(-1))
            elif mask is not None:
                weights = _spread(mask, (size,))
            labels = np.take_along_axis(labels, np.argsort(labels == -1, axis=1, kind="stable"), axis=1)
            return TargetBatch(
                x, {"labels": labels, "steps": x["seq_length"]}, {"labels": weights}, given, target=self
            )

        shape = self._shape_for(x)
        if y.shape[: y.ndim - self.one_hot] != shape or (self.one_hot and not is_one_hot(y).all()):
            raise wrong_shape(
                "y", y, f"{list(shape)}{' of one-hot rows' * self.one_hot}, as in the first batch"
            )
        labels = np.where(y.any(axis=-1), y.argmax(axis=-1), -1) if self.one_hot else y
        if mask is not None:
            weights = _spread(mask, shape)
        else:  # A NaN is scored, so that the assertions report it.
            weights = ((labels != -1) | (self.form == "floats")).astype(np.float32)
        if self.per_step:
            weights = weights * _spread(within(x["seq_length"], shape[1]), shape)
        labels = np.where(weights == 0, 0 if self.form == "floats" else -1, labels)
        labels = labels.astype(np.float32) if self.form == "floats" else whole("y", labels)
        classes = y.shape[-1] if self.one_hot else None
        return TargetBatch(x, {"labels": labels}, {"labels": weights}, given, target=self, classes=classes)

    def question(self, example: Any) -> "TargetBatch":
        """A batch of one with no labels, from what a plugin's `parse` returns."""
        features = example if isinstance(example, Mapping) else {"inputs": example}
        features = {key: [value] for key, value in features.items()}
        shape = (1, 1) if self.form == "unaligned" else self._shape_for(read_inputs(features))
        return Target(self.form, self.per_step, self.shape).batch((features, np.zeros(shape, np.int32)))

    def _shape_for(self, x: Mapping[str, Array]) -> tuple[int, ...]:
        return (*x["inputs"].shape[: 1 + self.per_step], *self.shape)


def detected(raw: Any, form: Form | None, has_own_objective: bool) -> Target | None:
    """The target of a batch `(features, y)`, or None for class ids at each step with the cross-entropy."""
    require_pair(raw)
    if form in ("floats", "unaligned"):
        return Target.of(raw, form)
    x, y, mask = read_inputs(raw[0]), as_array("y", raw[1]), raw[0].get("target_mask")
    real = within(x["seq_length"], x["inputs"].shape[1])  # [B, T]
    has_step_mask, is_float = np.shape(mask)[:2] == real.shape, y.dtype.kind == "f"
    # A mistake in class ids at each step also gives None, so that `to_batch` says what is wrong.
    if y.shape[:2] != real.shape or np.ndim(mask) == 1:
        return None if has_step_mask and form is None else Target.of(raw, form)
    width = _class_width(y, np.asarray(mask) != 0 if has_step_mask else real, real)
    if width or (mask is None and (y.ndim > 3 or not is_float)):
        is_number = is_float and width == 1
        return Target.of(raw, "floats" if is_number else "classes") if has_own_objective else None
    target = Target.of(raw, form) if y.ndim < 4 and (form or is_float) else None
    return target if target and (form or target.form == "floats") else None


def _class_width(y: Array, scored: Array, real: Array) -> int | None:
    """1 if `y` has a class id at each scored place, C if it has a one-hot row there, and otherwise None."""
    if not (y.size and scored.size) or y.size % scored.size or scored[~real].any():
        return None
    values = y.reshape(*scored.shape, -1)[scored]  # [N, C]
    is_class = values == values.astype(float).round() if values.shape[1] == 1 else is_one_hot(values)
    return int(values.shape[1]) if is_class.all() else None


@dataclass(frozen=True)
class TargetBatch(Batch):
    """Its labels and mask are shaped as the plugin's `y`. An unaligned sequence has a mask `[B]`."""

    target: Target = Target("classes")
    classes: int | None = None  # The width of the one-hot rows, if the labels came that way

    def unpadded(self, row: int) -> Self:
        one = super().unpadded(row)
        steps = max(1, int(one.seq_length[0]))
        if self.target.per_step:
            one = one.replaced(labels=one.labels[:, :steps], mask=one.mask[:, :steps])
        return one.replaced(**{name: one.x[name][:, :steps] for name in self.step_features()})

    def answer(self, values: Array, row: int | np.integer[Any] = 0) -> Array:
        """One row of the labels, or of predictions for them, as a task sees it: at the scored steps alone."""
        found = np.asarray(values[row])
        if self.target.form == "unaligned":
            found = found if values is self.labels else found[: self.seq_length[row]]
            return np.asarray(found[found >= 0])
        scored = self.mask[row] > 0
        found = np.where(scored, found, np.nan if self.target.form == "floats" else -1)
        return found[scored.reshape(len(scored), -1).any(axis=1)] if self.target.per_step else found


def _spread(mask: Array, shape: tuple[int, ...]) -> Array:
    """A mask of the first axes of `shape`, repeated along the others."""
    if not mask.ndim or mask.shape != shape[: mask.ndim]:
        raise wrong_shape("target_mask", mask, f"{list(shape)}, or its first axes")
    return np.broadcast_to(mask[(..., *[None] * (len(shape) - mask.ndim))], shape).astype(np.float32)
