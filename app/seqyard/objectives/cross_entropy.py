"""The masked sequence loss: sum(mask * cross-entropy) / sum(mask), in float32, from logits."""

from collections.abc import Callable
from typing import Any, Literal

import keras
from keras import ops

from seqyard.backend import Tensor, keras_mask, portable, sparse_cross_entropy
from seqyard.data.batch import Array, Batch
from seqyard.errors import InputError
from seqyard.objectives.base import RULED_OUT, Averaging, Loss, Objective, Tensors, scored_only, weighed
from seqyard.objectives.checks import guarded

Reduction = Literal["mean", "per_example", "per_step", "none"]


def masked_sequence_loss(
    logits: Tensor,
    labels: Tensor,
    mask: Tensor,
    *,
    label_smoothing: float = 0.0,
    reduction: Reduction = "mean",
    check: bool = True,
) -> Tensor:
    """The mean cross-entropy over the scored places, weighted by the mask.

    Args:
        logits: `[B, T, C]`; for K outputs a step, `[B, T, K, C]` or `[B, T, K*C]`. If shorter in time
            than the labels they are padded with zeros, so each missing step costs log(C).
        labels: class ids shaped as the mask, or one-hot rows shaped as the logits.
        mask: weights, `[B, T]` or `[B, T, K]`. Where it is 0, nothing in the logits or labels, not
            even NaN, changes the loss or its gradient.
        label_smoothing: the share of each label that is spread evenly over the classes, but for
            those that the model rules out with a logit of -1e30 or less.
        reduction: `mean`; `per_example` `[B]` or `per_step` `[T]`, the same mean over one example or
            one step, and 0 where none of it is scored; or `none`, mask * cross-entropy.
        check: whether to assert that the inputs and the result are sound. Under XLA, which cannot
            raise, a failed assertion gives NaN; `loss_and_checks` tells which one failed.
    """
    loss, checks = loss_and_checks(logits, labels, mask, label_smoothing=label_smoothing, reduction=reduction)
    return guarded(loss, checks) if check else loss


def loss_and_checks(
    logits: Tensor,
    labels: Tensor,
    mask: Tensor,
    *,
    label_smoothing: float = 0.0,
    reduction: Reduction = "mean",
) -> tuple[Tensor, dict[str, Tensor]]:
    """`masked_sequence_loss` with its assertions as values, for `raise_if_failed` outside a compiled step."""
    return _checked_loss(portable.sparse_cross_entropy, logits, labels, mask, label_smoothing, reduction)


def _checked_loss(
    entropy_of_ids: Callable[[Tensor, Tensor, Tensor], Tensor],
    logits: Tensor,
    labels: Tensor,
    mask: Tensor,
    label_smoothing: float = 0.0,
    reduction: Reduction = "none",
) -> tuple[Tensor, dict[str, Tensor]]:
    """`loss_and_checks`, with the portable cross-entropy or a backend's faster twin of it."""
    if not 0 <= label_smoothing <= 1:
        raise InputError(f"label_smoothing should be between 0 and 1; found {label_smoothing}.")
    logits, labels, mask = (
        ops.cast(logits, "float32"),
        ops.convert_to_tensor(labels),
        ops.cast(mask, "float32"),
    )
    aligned_logits, labels, mask = _aligned(logits, labels, mask)
    scored = mask > 0
    if ops.ndim(labels) == ops.ndim(aligned_logits):
        entropy, label_ok = _entropy_of_rows(scored_only(aligned_logits, mask), labels, mask)
    else:
        ids, label_ok = _valid_ids(labels, scored, ops.shape(aligned_logits)[-1])
        entropy = entropy_of_ids(aligned_logits, ids, scored)
    if label_smoothing:
        aligned_logits = scored_only(aligned_logits, mask)
        possible = aligned_logits > RULED_OUT
        spread = ops.sum(ops.where(possible, ops.log_softmax(aligned_logits), 0.0), axis=-1)
        uniform = -spread / ops.sum(ops.cast(possible, "float32"), axis=-1)
        entropy = (1 - label_smoothing) * entropy + label_smoothing * uniform
    loss = weighed(entropy, mask)
    checks = {
        **loss.checks,
        "logits_time": ops.shape(logits)[1] > 0,
        "labels_in_range": ops.all(ops.logical_or(label_ok, ops.logical_not(scored))),
    }
    return _reduced(loss.values, mask, reduction), checks


class CrossEntropy(Objective):
    """The objective for class ids. Labels are smoothed in training only."""

    averaging: Averaging = "softmax"

    def __init__(self, label_smoothing: float = 0.0) -> None:
        self.label_smoothing = label_smoothing

    def __call__(self, outputs: Tensor, targets: Tensors, weights: Tensors, training: bool = False) -> Loss:
        smoothing = self.label_smoothing if training else 0.0
        return Loss(
            *_checked_loss(sparse_cross_entropy, outputs, targets["labels"], weights["labels"], smoothing)
        )

    def decode(self, outputs: Tensor) -> Tensor:
        return ops.argmax(outputs, axis=-1)

    def invalid_labels(self, batch: Batch, model: Any) -> tuple[Array, str]:
        classes = model.shapes.classes
        if "classes" in model.free_sizes:  # A pointer's labels are steps of its input.
            classes = batch.mask.shape[1]
        if "copy_ids" in batch.x:  # A label past the vocabulary copies a token of the source.
            classes += batch.x["copy_ids"].shape[1]
        return (batch.mask > 0) & (
            (batch.labels < 0) | (batch.labels >= classes)
        ), f"the classes are 0 to {classes - 1}"


def _aligned(logits: Tensor, labels: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Gives the logits the mask's shape plus a class axis, and the labels one of those two shapes."""
    found = f"logits {list(logits.shape)}, labels {list(labels.shape)} and mask {list(mask.shape)}"
    mismatch = InputError(
        f"the shapes do not fit: {found}. Wanted a mask [B, T] or [B, T, K]; logits of that shape with a "
        "class axis, no longer in time; and labels shaped as the mask, or one-hot."
    )
    if ops.ndim(mask) not in (2, 3) or ops.ndim(logits) not in (3, 4):
        raise mismatch
    missing_steps = ops.shape(mask)[1] - ops.shape(logits)[1]
    if isinstance(missing_steps, int) and missing_steps < 0:
        raise mismatch
    if not isinstance(missing_steps, int) or missing_steps:
        logits = ops.pad(logits, [[0, 0], [0, missing_steps]] + [[0, 0]] * (ops.ndim(logits) - 2))
    if ops.ndim(logits) == 4 and ops.ndim(mask) == 2:
        mask = ops.repeat(mask[..., None], ops.shape(logits)[2], axis=2)
    if ops.ndim(mask) == 3:
        outputs = mask.shape[2]
        if ops.ndim(logits) == 3:
            logits = _unflattened(logits, mask, mismatch)
        if ops.ndim(labels) == 3 and None not in (outputs, labels.shape[2]) and labels.shape[2] != outputs:
            labels = _unflattened(labels, mask, mismatch)
    if not _fits(logits.shape[:-1], mask.shape) or not any(
        _fits(labels.shape, t.shape) for t in (mask, logits)
    ):
        raise mismatch
    return logits, labels, mask


def _unflattened(flat: Tensor, mask: Tensor, mismatch: InputError) -> Tensor:
    """`[B, T, K*C]` as `[B, T, K, C]`."""
    (batch, steps, width), outputs = ops.shape(flat), ops.shape(mask)[2]
    if isinstance(width, int) and isinstance(outputs, int) and (not outputs or width % outputs):
        raise mismatch
    return ops.reshape(flat, (batch, steps, outputs, width // outputs))


def _fits(shape: Any, other: Any) -> bool:
    return len(shape) == len(other) and all(
        a is None or b is None or a == b for a, b in zip(shape, other, strict=True)
    )


def _entropy_of_rows(logits: Tensor, labels: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """The cross-entropy with one-hot rows at each place, and whether the row there is a valid one."""
    rows = scored_only(ops.cast(labels, "float32"), mask)
    valid = ops.logical_and(ops.all(rows >= 0, axis=-1), ops.abs(ops.sum(rows, axis=-1) - 1) < 1e-2)
    # A class that the model rules out has the log-probability -inf, and 0 * -inf is NaN.
    return -ops.sum(rows * ops.where(rows > 0, ops.log_softmax(logits), 0.0), axis=-1), valid


def _valid_ids(labels: Tensor, scored: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """The labels, with 0 for those that are not scored or not valid, and which are valid."""
    ids = ops.cast(labels, "int32")
    whole = ops.cast(ids, labels.dtype) == labels
    valid = ops.logical_and(whole, ops.logical_and(ids >= 0, ids < classes))
    return ops.where(ops.logical_and(valid, scored), ids, 0), valid


def _reduced(weighted: Tensor, mask: Tensor, reduction: Reduction) -> Tensor:
    if reduction == "none":
        return weighted
    kept_axis = {"mean": None, "per_example": 0, "per_step": 1}
    if reduction not in kept_axis:
        raise InputError(f"reduction should be mean, per_example, per_step or none; found {reduction!r}.")
    axes = tuple(axis for axis in range(ops.ndim(mask)) if axis != kept_axis[reduction])
    return ops.divide_no_nan(ops.sum(weighted, axis=axes), ops.sum(mask, axis=axes))


@keras.saving.register_keras_serializable("seqyard")
class MaskedSequenceLoss(keras.losses.Loss):
    """`masked_sequence_loss` for `Model.compile`, with `sample_weight` as the mask.

    Keras's own losses divide by batch x time, padding included; this one divides by the mask's sum.
    A Keras mask on the logits applies too. With no `sample_weight`, an id of -1 or an all-zero row
    is not scored.
    """

    def __init__(
        self, label_smoothing: float = 0.0, check: bool = True, name: str = "masked_sequence_loss"
    ) -> None:
        super().__init__(name=name, dtype="float32")
        self.label_smoothing = label_smoothing
        self.check = check

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Tensor:
        y_true = ops.convert_to_tensor(y_true)
        if sample_weight is not None:
            mask = ops.cast(sample_weight, "float32")
        elif ops.ndim(y_true) == ops.ndim(y_pred):
            mask = ops.cast(ops.any(y_true != 0, axis=-1), "float32")
        else:
            mask = ops.cast(ops.not_equal(y_true, -1), "float32")
        steps = keras_mask(y_pred)  # [B, T]
        if steps is not None:
            mask *= ops.cast(steps if ops.ndim(steps) == ops.ndim(mask) else steps[..., None], "float32")
        return masked_sequence_loss(
            y_pred, y_true, mask, label_smoothing=self.label_smoothing, check=self.check
        )

    def get_config(self) -> dict[str, Any]:
        return {"label_smoothing": self.label_smoothing, "check": self.check, "name": self.name}
