"""The batch contract: checks what a plugin returns and brings its several forms into one.

This is about shapes and types. Faulty values, such as a negative mask or a label out of range, pass
through to the loss's assertions, which save the batch.
"""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

import numpy as np

from seqyard.data.batch import Array, StepBatch
from seqyard.errors import ContractError

FEATURES = ("inputs", "seq_length", "difficulty", "target_mask")
_TAKEN = ("asked", "copy_ids", "labels", "y")  # Names that a batch has for its own use
_SYNONYMS = {"mask": "target_mask", "length": "seq_length", "seq_len": "seq_length"}


def to_batch(raw: Any) -> StepBatch:
    """From a plugin's `(features, y)`."""
    require_pair(raw)
    x, mask, difficulty = _features(raw[0])
    inputs, lengths = x["inputs"], x["seq_length"]
    labels, classes, has_places = _labels(as_array("y", raw[1]), mask, inputs.shape[:2], lengths)
    if mask is None:
        mask = (labels != -1) & within(lengths, inputs.shape[1])[..., None]
    mask = mask.reshape(labels.shape).astype(np.float32)
    labels = np.where(mask == 0, -1, labels).astype(np.int32)
    info = {} if difficulty is None else {"difficulty": difficulty}
    return StepBatch(x, {"labels": labels}, {"labels": mask}, info, classes=classes, has_places=has_places)


def require_pair(raw: Any) -> None:
    if not isinstance(raw, tuple | list) or len(raw) != 2:
        raise ContractError(f"wanted a pair (features, y); found {_kind(raw)}.")


def to_question(example: Any, outputs: int, has_places: bool) -> StepBatch:
    """A batch of one with no labels, from what a plugin's `parse` returns: features, or just the inputs."""
    features = example if isinstance(example, Mapping) else {"inputs": example}
    return to_unlabelled({key: [value] for key, value in features.items()}, outputs, has_places)


def to_unlabelled(features: Mapping[str, Any], outputs: int, has_places: bool) -> StepBatch:
    """Without a `target_mask`, all `outputs` places of every step are asked for."""
    x, mask, _ = _features(features)
    inputs, lengths = x["inputs"], x["seq_length"]
    if mask is None:
        mask = np.repeat(within(lengths, inputs.shape[1])[..., None], outputs, axis=2)
    else:
        has_places = mask.ndim == 3
    mask = mask.reshape(*inputs.shape[:2], -1).astype(np.float32)
    return StepBatch(
        x, {"labels": np.full(mask.shape, -1, np.int32)}, {"labels": mask}, has_places=has_places
    )


def read_inputs(features: Any) -> dict[str, Array]:
    """What a model reads: `inputs`, `seq_length`, and each further feature that is numbers by example."""
    if not isinstance(features, Mapping):
        raise ContractError(f"wanted the features as a dict with 'inputs'; found {_kind(features)}.")
    _refuse_misspelt(features)
    if features.get("inputs") is None:
        raise ContractError(f"the features have no 'inputs'; found {list(features)}.")
    given = {name: as_array(name, features[name]) for name in FEATURES if features.get(name) is not None}

    inputs = given["inputs"]
    if inputs.size and inputs.ndim == 3:
        inputs = inputs.astype(np.float32)
    elif inputs.size and inputs.ndim == 2 and inputs.dtype.kind in "biu":
        inputs = whole("inputs", inputs)
    else:
        raise wrong_shape("inputs", inputs, "floats [B, T, F] or integer token ids [B, T], with no size 0")
    size, steps = inputs.shape[:2]

    for name in ("seq_length", "difficulty"):
        if name in given and given[name].shape != (size,):
            raise wrong_shape(name, given[name], f"[B] = [{size}]")
    lengths = whole("seq_length", given.get("seq_length", np.full(size, steps)))
    if (outside := (lengths < 0) | (lengths > steps)).any():
        row = outside.argmax()
        raise ContractError(f"'seq_length' is {lengths[row]} for example {row}; wanted 0 to T = {steps}.")
    inputs[~within(lengths, steps)] = 0
    extras = {name: _extra(value, size) for name, value in features.items() if name not in FEATURES}
    passed = {
        name: e
        for name, e in extras.items()
        if e is not None and isinstance(name, str) and name not in _TAKEN
    }
    return {"inputs": inputs, "seq_length": lengths, **passed}


def _extra(value: Any, size: int) -> Array | None:
    try:
        array = as_array("", value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else whole("", array)
    except ContractError:
        return None
    return array if array.shape[:1] == (size,) else None


def _features(features: Any) -> tuple[dict[str, Array], Array | None, Array | None]:
    x = read_inputs(features)
    (size, steps), lengths = x["inputs"].shape[:2], x["seq_length"]
    mask, difficulty = (
        None if features.get(name) is None else as_array(name, features[name])
        for name in ("target_mask", "difficulty")
    )
    if mask is not None:
        if mask.ndim not in (2, 3) or mask.shape[:2] != (size, steps) or not mask.size:
            raise wrong_shape(
                "target_mask", mask, f"[B, T] = [{size}, {steps}] or [B, T, K] = [{size}, {steps}, K]"
            )
        if (late := (mask.reshape(size, steps, -1) > 0).any(axis=2) & ~within(lengths, steps)).any():
            row, step = np.argwhere(late)[0]
            raise ContractError(
                f"'target_mask' scores step {step} of example {row}, but its 'seq_length' is {lengths[row]}. "
                "seq_length counts the steps that answer as well as those that read."
            )
    return x, mask, difficulty


def _refuse_misspelt(features: Mapping[str, Any]) -> None:
    """A misspelt mask is an error, since going on without it would train on the padding."""
    meanings = {name: name for name in FEATURES} | _SYNONYMS
    absent = [word for word, name in meanings.items() if name not in features]
    for key in features:
        if key not in FEATURES and (near := get_close_matches(str(key), absent, 1, 0.8)):
            raise ContractError(f"there is no feature called '{key}'. Did you mean '{meanings[near[0]]}'?")


def _labels(
    y: Array, mask: Array | None, size: tuple[int, ...], lengths: Array
) -> tuple[Array, int | None, bool]:
    """Ids `[B, T, K]`, the one-hot width if there is one, and whether the task has the axis K."""
    shape = size if mask is None else mask.shape
    wanted = f"class ids {list(shape)} or one-hot rows {[*shape, 'C']}".replace("'", "")
    if len(shape) == 3:
        wanted += f", which may be flattened to [{size[0]}, {size[1]}, {shape[2]}*C]"
    if y.shape[:2] != size or not y.size:
        raise wrong_shape("y", y, wanted)
    if mask is None and (y.ndim == 4 or (y.ndim == 3 and y.dtype.kind in "iu" and not is_one_hot(y).all())):
        shape = y.shape[:3]
    places = shape[2] if len(shape) == 3 else 1
    counts = within(lengths, size[1])[..., None] if mask is None else mask.reshape(*size, places) != 0

    if y.shape in (shape, (*size, places)):
        return whole("y", np.where(counts, y.reshape(*size, places), 0)), None, len(shape) == 3
    if y.shape[:-1] != shape and not (y.ndim == 3 and y.shape[2] % places == 0):
        raise wrong_shape("y", y, wanted)
    rows = y.reshape(*size, places, -1)  # [B, T, K, C]
    if (faulty := counts & ~is_one_hot(rows)).any():
        at = tuple(np.argwhere(faulty)[0])
        raise ContractError(
            f"'y' has the shape {list(y.shape)}, so its rows should be one-hot, but example {at[0]} has "
            f"{np.array2string(rows[at], threshold=12)} at step {at[1]}. For K outputs a step, "
            "give a 'target_mask' of [B, T, K]."
        )
    return np.where(rows.any(axis=-1), rows.argmax(axis=-1), -1), rows.shape[-1], len(shape) == 3


def is_one_hot(rows: Array) -> Array:
    """True for each row that is one-hot or all zero."""
    ones = (rows == 1).sum(axis=-1)
    return np.asarray((ones <= 1) & (ones == np.count_nonzero(rows, axis=-1)))


def within(lengths: Array, steps: int) -> Array:
    return np.asarray(np.arange(steps) < lengths[:, None])


def as_array(name: str, value: Any) -> Array:
    try:
        array = np.array(value)  # A copy: the plugin may fill the same buffer again.
    except ValueError:
        raise ContractError(f"'{name}' has rows of different lengths; pad them to one length.") from None
    if array.dtype.kind not in "biuf":
        raise ContractError(f"'{name}' should be an array of numbers; found {_kind(value)} of {array.dtype}.")
    return array


def whole(name: str, array: Array) -> Array:
    with np.errstate(invalid="ignore"):
        ints = array.astype(np.int32)
    if (ints != array).any():
        raise ContractError(f"'{name}' should hold whole 32-bit numbers; found {array[ints != array][0]}.")
    return ints


def wrong_shape(name: str, found: Array, wanted: str) -> ContractError:
    return ContractError(f"'{name}' has the shape {list(found.shape)} ({found.dtype}); wanted {wanted}.")


def _kind(value: Any) -> str:
    size = f" of {len(value)}" if isinstance(value, tuple | list) else ""
    return "None" if value is None else f"a {type(value).__name__}{size}"
