"""What a model needs in order to be solved for, rather than trained."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from seqyard.data.batch import Array, Batch
from seqyard.lazy import Tensor
from seqyard.models.protocols import Features


@runtime_checkable
class HasFixedFeatures(Protocol):
    """A linear layer over features that are never trained, so that its weights can be solved for."""

    def fit_features(self, batches: Sequence[Batch], rng: Any) -> None:
        """Suits the features to the training data."""

    def fixed_features(self, features: Features) -> Tensor:
        """`[B, F]`."""

    def emphases(self) -> tuple[Array, Sequence[Sequence[float]]]:
        """Each feature's group `[F]`, and some ways to share the weight among the groups."""

    def set_head(self, center: Array, scale: Array, kernel: Array, bias: Array) -> None:
        """Its outputs become `(fixed_features - center) * scale @ kernel + bias`."""
