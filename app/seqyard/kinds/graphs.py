"""The functions of tensors that answering needs. A run compiles them, and an export stores them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

from seqyard.data.batch import Array


@dataclass(frozen=True)
class Spec:
    """The shape and type of a graph's input or output. A size of None is free."""

    shape: tuple[int | None, ...]
    dtype: str = "int32"

    @classmethod
    def like(cls, values: Array, free: int) -> Self:
        """With the first `free` sizes free."""
        return cls(
            tuple(None if axis < free else n for axis, n in enumerate(values.shape)), values.dtype.name
        )


class Graph(NamedTuple):
    """Attributes:
    name: what a predictor calls it. Exports store it under this name, so it must never change.
    function: from tensors to tensors.
    inputs: gives the `Spec`s of its arguments, from those of the earlier graphs' results, by name.
    any_length: whether a run should trace it once for inputs of all lengths.
    """

    name: str
    function: Callable[..., Any]
    inputs: Callable[[Mapping[str, Any]], Sequence[Any]]
    any_length: bool = False


@runtime_checkable
class StoredGraphs(Protocol):
    """What an export has in place of a Keras model."""

    stored_graphs: Mapping[str, Callable[..., Any]]  # By name, as functions of arrays
