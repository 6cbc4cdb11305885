"""The objective that a task of batches names, or that suits its target, and the model's sizes for it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from seqyard.data.shapes import Shapes
from seqyard.errors import InputError, suggest
from seqyard.objectives.base import Objective
from seqyard.objectives.regression import AbsoluteError, QuantileLoss, SquaredError
from seqyard.plugin.targets import Form, Target, TargetBatch

_FORMS: dict[str, Form] = {
    "cross_entropy": "classes",
    "mse": "floats",
    "mae": "floats",
    "quantile": "floats",
    "ctc": "unaligned",
}
_FURTHEST_SHIFT = 64


def form_for(given: Any) -> Form | None:
    """The form of target that `register`'s `objective` tells, if it does."""
    if given is None or isinstance(given, str):
        if given is not None and given not in _FORMS:
            raise InputError(
                f"objective should be one of {', '.join(_FORMS)}, or a seqyard.Objective; found {given!r}."
                f"{suggest(given, _FORMS)}"
            )
        return _FORMS.get(given or "")
    from seqyard.objectives.ctc import CTC

    own = given() if isinstance(given, type) else given
    if not isinstance(own, Objective):
        raise InputError(f"objective should be a name or a seqyard.Objective; found {given!r}.")
    return "unaligned" if isinstance(own, CTC) else "floats" if own.width else None


def objective_for(given: Any, target: Target | None, label_smoothing: float) -> Objective:
    """The objectives for floats need no Keras, so an ONNX export can use their `point`."""
    if target is None:
        from seqyard.objectives.cross_entropy import CrossEntropy

        return CrossEntropy(label_smoothing)
    if given is not None and not isinstance(given, str):
        own: Objective = given() if isinstance(given, type) else given
        return own
    if target.form == "classes":
        from seqyard.objectives.labels import LabelEntropy

        return LabelEntropy(label_smoothing)
    if target.form == "unaligned":
        from seqyard.objectives.ctc import CTC

        return CTC()
    return QuantileLoss() if given == "quantile" else AbsoluteError() if given == "mae" else SquaredError()


def shapes_for(
    inputs: Shapes, sample: Sequence[TargetBatch], classes: int | None, width: int | None
) -> Shapes:
    """`inputs` with the outputs for the sample's target. `classes` is the task's own word, if it has one."""
    target = sample[0].target
    shapes = replace(inputs, pooled=not target.per_step, looks_ahead=True)
    if target.form == "floats":
        places = [(batch.labels, batch.mask > 0) for batch in sample]
        values = np.ma.masked_invalid(
            np.concatenate([np.where(scored, y, np.nan).reshape(-1, *target.shape) for y, scored in places])
        ).astype(np.float64)
        center, spread = (np.ma.filled(found, 0) for found in (values.mean(axis=0), values.std(axis=0)))
        return replace(
            shapes,
            output=(*target.shape, *([width] if width else [])),
            looks_ahead=not (target.per_step and _repeats_later_inputs(sample[0])),
            more={"center": center.tolist(), "spread": np.where(spread > 0, spread, 1).tolist()},
        )
    classes = sample[0].classes or classes or max(2, *(int(batch.labels.max()) + 1 for batch in sample))
    if target.form == "unaligned":
        return replace(shapes, classes=classes, output=(classes + 1,), pooled=False)
    return replace(shapes, classes=classes, output=(*target.shape, classes), looks_ahead=not target.per_step)


def _repeats_later_inputs(batch: TargetBatch) -> bool:
    """Whether a target is a later input, up to its scale. A model that looked ahead would just copy it."""
    size, steps = batch.inputs.shape[:2]
    x, y, mask = (values.reshape(size, steps, -1) for values in (batch.inputs, batch.labels, batch.mask))
    for shift in range(1, min(steps, _FURTHEST_SHIFT + 1)):
        both = (mask[:, :-shift] > 0).all(axis=2) & (np.arange(shift, steps) < batch.seq_length[:, None])
        if both.sum() > 8:
            with np.errstate(all="ignore"):
                related = np.corrcoef(x[:, shift:][both].T, y[:, :-shift][both].T)[: x.shape[2], x.shape[2] :]
            if (np.abs(related) > 0.99999).any():
                return True
    return False
