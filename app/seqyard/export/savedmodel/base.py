"""What a kind's `signature` function returns."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

IDS, COUNTS = ([None, None], "int32"), ([None], "int32")  # Inputs `[B, T]` and `[B]`
# A graph cannot split word pieces.
TAKES_IDS = "It takes the ids that the model's tokenizer gives, with its special tokens."


class Signature(NamedTuple):
    """The function that a SavedModel serves."""

    function: Callable[..., Mapping[str, Any]]  # From tensors to named tensors
    inputs: Mapping[str, tuple[Sequence[int | None], str]]  # Each argument's shape and type
    tables: Any = None  # A `tf.Module` with whatever the function reads beside the model's weights
    notes: Sequence[str] = ()
    others: Mapping[str, Callable[..., Mapping[str, Any]]] = {}  # Further signatures, of the same inputs
