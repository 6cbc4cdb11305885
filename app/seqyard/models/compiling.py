"""Compiling a function that runs a model."""

from collections.abc import Callable
from typing import Any, TypeVar

from seqyard.backend import ON_TENSORFLOW, Compiled
from seqyard.data.batch import Batch
from seqyard.models.base import SequenceModel

BatchT = TypeVar("BatchT", bound=Batch)


def compile_for(
    model: SequenceModel, function: Callable[..., Any], jit: bool = False, any_length: bool = False
) -> Compiled:
    return Compiled(function, jit, any_length, model.autograph, model.variables)


def to_compile(batch: BatchT) -> BatchT:
    """JAX compiles each shape anew, so there a batch is padded to one of a few. `batch.cut` undoes that."""
    return batch if ON_TENSORFLOW else batch.rounded_up()
