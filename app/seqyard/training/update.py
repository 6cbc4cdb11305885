"""Applying gradients with Keras's optimizer. `update_tf` is its faster twin."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from seqyard.config.schema import OptimizerSettings
from seqyard.ops.backend import Tensor
from seqyard.training.optimizers import build_optimizer


class Update:
    """Attributes:
    optimizer: the Keras optimizer, which holds the moments and counts the steps.
    """

    def __init__(self, settings: OptimizerSettings, variables: Sequence[Any], sparse: bool) -> None:
        self._settings = settings
        self._variables = list(variables)
        self.optimizer = build_optimizer(settings, variables)

    def __call__(self, gradients: Sequence[Tensor], rate: Tensor) -> Tensor:
        """Clips and applies `gradients`. Returns their norm before clipping."""
        norm = ops.sqrt(sum(ops.sum(ops.square(gradient)) for gradient in gradients))
        self.optimizer.learning_rate = rate
        self.optimizer.apply([gradient * self._clipping(norm) for gradient in gradients], self._variables)
        return norm

    def _clipping(self, norm: Tensor) -> Tensor:
        limit = self._settings.clip_norm
        return limit / ops.maximum(norm, limit) if limit else ops.ones_like(norm)
