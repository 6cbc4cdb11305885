"""What the check of an export needs to know of a kind of task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from seqyard.config.schema import DecodingSettings
from seqyard.data.batch import Array
from seqyard.kinds.predictor import Predictor
from seqyard.kinds.protocols import Choice

Signatures = Mapping[str, Any]  # Of a SavedModel that has been loaded


class Case(NamedTuple):
    """One batch of made-up inputs."""

    name: str  # For a message, such as "a line of 513 tokens"
    given: Any


class EdgeCases(ABC):
    """An answer is what was chosen and the floats behind it, of which either may be None."""

    def __init__(self, predictor: Any, decoding: DecodingSettings) -> None:
        self.predictor, self.model, self.data = predictor, predictor.model, predictor.data
        self.decoding = decoding
        self.rng = np.random.default_rng(0)

    @abstractmethod
    def cases(self) -> Iterable[Case]: ...

    def saved_model_cases(self) -> Iterable[Case]:
        return self.cases()

    @abstractmethod
    def answers(self, predictor: Predictor, given: Any) -> list[Choice]:
        """Those of the run's predictor, or of an ONNX export's."""

    @abstractmethod
    def served(self, signatures: Signatures, given: Any) -> list[Choice]:
        """The same answers from a SavedModel."""


def input_names(signature: Any) -> list[str]:
    return list(signature.structured_input_signature[1])


def called(signature: Any, **inputs: Any) -> dict[str, Array]:
    """Gives it those of `inputs` that it takes. Its strings come back as `str`."""
    specs = signature.structured_input_signature[1]
    found = signature(**{name: tf.constant(inputs[name], spec.dtype) for name, spec in specs.items()})
    decoded: Callable[[Any], Array] = np.vectorize(bytes.decode, [object])
    return {
        name: decoded(one.numpy()) if one.dtype == tf.string else one.numpy() for name, one in found.items()
    }


def each_side(limits: Iterable[int | None]) -> Iterator[int]:
    """Each of the lengths `limits`, and one more."""
    return iter(sorted({limit + more for limit in limits if limit for more in (0, 1)}))
