"""What a kind's `signature` function returns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple


class Signature(NamedTuple):
    """The function that a SavedModel serves."""

    function: Callable[..., Mapping[str, Any]]  # From tensors to named tensors
    inputs: Mapping[str, tuple[Sequence[int | None], str]]  # Each argument's shape and type
    tables: Any = None  # A `tf.Module` with whatever the function reads beside the model's weights
    notes: Sequence[str] = ()
    others: Mapping[str, Callable[..., Mapping[str, Any]]] = {}  # Further signatures, of the same inputs
