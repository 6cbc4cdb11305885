"""Explaining a failed assertion: which examples and values are at fault, and what to try."""

from pathlib import Path

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.errors import CheckFailed
from seqyard.models.base import SequenceModel
from seqyard.objectives.base import Objective
from seqyard.objectives.checks import statement

_LISTED = 5
_DIVERGED = "a lower optimizer.learning_rate, an optimizer.clip_norm, or inputs of a smaller scale"


class BatchFailure(CheckFailed):
    """An assertion failed on `batch`, whose weighted losses were `losses`."""

    def __init__(
        self, check: str, batch: Batch, losses: Array, model: SequenceModel, objective: Objective, where: str
    ) -> None:
        found, advice = _diagnose(check, batch, losses, *objective.invalid_labels(batch, model))
        super().__init__(f"{statement(check, f' at {where}')}\n  Found: {found}.\n  Try: {advice}.", check)
        self.batch = batch

    def save_batch(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        np.savez(path, allow_pickle=False, **self.batch.arrays())


def _diagnose(check: str, batch: Batch, losses: Array, invalid: Array, wanted: str) -> tuple[str, str]:
    mask, labels, inputs = batch.mask, batch.labels, batch.inputs
    if check == "logits_time":
        return "the model gave logits for no step", "a model that gives logits for each step of its input"
    if check == "mask_non_negative":
        return _places(
            "target_mask", mask, ~(mask >= 0)
        ), "a target_mask of 0 and 1, or other weights from 0 up"
    if check == "mask_sum":
        found = f"target_mask is 0 everywhere in examples 0 to {len(batch) - 1}"
        return found, "a plugin that scores at least one output in each batch"
    if invalid.any() and check == "labels_fit":
        rows = ", ".join(map(str, np.flatnonzero(invalid.any(axis=1))[:_LISTED]))
        return f"the target is too long in example {rows}; {wanted}", "inputs with more steps"
    if invalid.any():
        return (
            f"{_places('the label', labels, invalid)}; {wanted}",
            "a target_mask of 0 where there is no label"
            + ", or a higher params.num_classes" * (check == "labels_in_range"),
        )
    for name, values in (("inputs", inputs), ("target_mask", mask)):
        if not np.isfinite(values).all():
            return _places(name, values, ~np.isfinite(values)), f"a plugin whose {name} are all finite"
    faulty = ~np.isfinite(losses) | (losses < 0)
    if faulty.any():
        return _places("the loss", losses, faulty), _DIVERGED
    largest = np.abs(inputs).reshape(len(batch), -1).max(axis=1)
    by_example = losses.reshape(len(batch), -1).sum(axis=1, dtype=np.float64)
    found = f"example {by_example.argmax()} has the largest loss, {by_example.max():.4g}"
    if inputs.dtype.kind == "f":
        found += f", and example {largest.argmax()} the largest input, {largest.max():.4g}"
    return found, _DIVERGED


def _places(name: str, values: Array, faulty: Array) -> str:
    """The first faulty value in each of the first few faulty examples."""
    rows = np.flatnonzero(faulty.reshape(len(faulty), -1).any(axis=1))
    firsts = [(row, *np.argwhere(faulty[row])[0]) for row in rows[:_LISTED]]
    listed = ", ".join(
        f"{values[at]:g} in example {at[0]}" + "".join(f" (position {t})" for t in at[1:2]) for at in firsts
    )
    return f"{name} is {listed}" + (
        f", and so on in {len(rows) - _LISTED} more" if len(rows) > _LISTED else ""
    )
