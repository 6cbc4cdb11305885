"""The shapes of what a model returns: the forms that are accepted, and a clear error for any other."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.lazy import Tensor, backend, ops, tree

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel

_FEW_STEPS = 8


def with_places(shapes: Shapes, logits: Any, leading: int) -> Any:
    """Logits `[..., K*C]` as `[..., K, C]`, after `leading` axes. Any other outputs are left as they are."""
    if not (shapes.has_step_classes and ops.is_tensor(logits) and len(logits.shape) == leading + 1):
        return logits
    if shapes.outputs == 1:
        return ops.expand_dims(logits, leading)
    if logits.shape[-1] not in (None, shapes.outputs * shapes.classes):
        return logits
    return ops.reshape(logits, (*ops.shape(logits)[:leading], shapes.outputs, shapes.classes))


def why_not_step_classes(shapes: Shapes) -> str | None:
    """For the `why_unsupported` of a model that can give nothing but logits `[B, T, K, C]`."""
    return None if shapes.output is None else "it only names a class at each step"


def as_pair(model: Any, method: str, result: Any, wanted: str = "(outputs, state)") -> tuple[Any, Any]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise InputError(
            f"{type(model).__name__}.{method} should return a pair {wanted}. A state may be empty: ()."
        )
    return result[0], result[1]


def sample_batch(batches: Sequence[Batch]) -> Batch:
    """The shortest that has a few steps, or else the longest."""
    return min(batches, key=lambda batch: (max(0, _FEW_STEPS - batch.inputs.shape[1]), batch.inputs.shape[1]))


def require_output_shapes(model: "SequenceModel", batch: Batch, is_aligned: bool) -> None:
    """Runs a few rows of `batch` through the methods that training and answering call.

    `is_aligned` says whether outputs that are not pooled need a step for each step of the mask.
    """
    rows = 2 if 3 in batch.mask.shape[1:] else 3  # So that swapped axes show
    batch = batch.rows(np.arange(rows) % len(batch))
    backend.build_by(lambda: _require_shapes(model, batch, is_aligned))


def _require_shapes(model: "SequenceModel", batch: Batch, is_aligned: bool) -> None:
    shapes, rows = model.shapes, len(batch)
    features, labels = tree.map_structure(ops.convert_to_tensor, (batch.features(), batch.labels))
    before = model.initial_state(rows)
    outputs, _, state = model.for_loss(features, labels, before, training=False)
    if shapes.carries_state:
        _require_same_state(model, "call", before, state)
    if shapes.output is not None:
        found = list(tree.flatten(outputs)[0].shape)
        leading = list(batch.mask.shape[: 2 if is_aligned and not shapes.pooled else 1])
        if found[: len(leading)] != leading:
            raise InputError(
                f"{_name(model, 'call')} gives outputs of the shape {found}; "
                f"wanted {shapes.output_shape_text()}, beginning with {leading}."
            )
    if not shapes.has_step_classes:
        return
    _require_logits(model, "call", outputs, {"B": rows, "T": batch.mask.shape[1], "K": batch.mask.shape[2]})
    if model.feeds_back:
        memory, before = as_pair(model, "start", model.start(features), "(memory, state)")
        first = ops.convert_to_tensor(0, "int32"), ops.full_like(labels[:, 0], -1)
        logits, state = as_pair(model, "step", model.step(memory, *first, before))
        _require_logits(model, "step", with_places(shapes, logits, 1), {"B": rows, "K": batch.mask.shape[2]})
        _require_same_state(model, "step", before, state)


def _require_logits(model: "SequenceModel", method: str, logits: Tensor, leading: dict[str, int]) -> None:
    shapes, found = model.shapes, list(logits.shape) if ops.is_tensor(logits) else []
    if found[:-1] == list(leading.values()):
        has_more = "classes" in model.free_sizes or getattr(model, "copies", False)  # They point at inputs.
        if found[-1] == shapes.classes or has_more:
            return
    sizes = {**leading, "C": shapes.classes}
    flat = ", ".join([*list(leading)[:-1], "C" if leading["K"] == 1 else "K*C"])
    given = f"logits of the shape {found}" if ops.is_tensor(logits) else f"a {type(logits).__name__}"
    raise InputError(
        f"{_name(model, method)} gives {given}; wanted [{', '.join(sizes)}] = {list(sizes.values())}, "
        f"or [{flat}]."
    )


def _require_same_state(model: "SequenceModel", method: str, before: Any, after: Any) -> None:
    """Only the first axis is compared, as a cache may grow along another."""
    given, found = (
        [list(ops.convert_to_tensor(part).shape) for part in tree.flatten(one)] for one in (before, after)
    )
    if given and [shape[:1] for shape in given] != [shape[:1] for shape in found]:
        raise InputError(
            f"{_name(model, method)} is given a state of the shapes {given}, and returns {found}. "
            "Wanted as many tensors, each with the same first axis."
        )


def _name(model: "SequenceModel", method: str) -> str:
    return f"the `{method}` of the model {json.loads(model.built_from)['model']['name']}"
