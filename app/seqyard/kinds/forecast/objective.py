"""The loss of a forecast's quantiles and its mean."""

from collections.abc import Sequence

from seqyard.lazy import Tensor, ops
from seqyard.objectives.base import Tensors
from seqyard.objectives.regression import QuantileLoss

_MEAN_SHARE = 0.02
_WILD = 10  # Beyond this many naive errors, the mean's loss grows linearly.


class ScaledLoss(QuantileLoss):
    """The pinball loss of the quantiles, and a little of the squared error of the mean, which comes last.

    Errors are multiplied by the target `error_weight` `[B, C]`, so that every series counts alike.
    """

    def __init__(self, quantiles: Sequence[float]) -> None:
        super().__init__(quantiles)
        self.width = len(quantiles) + 1

    def losses(self, outputs: Tensor, targets: Tensors) -> Tensor:
        weight = targets["error_weight"][:, None]
        error = (targets["labels"] - outputs[..., -1]) * weight
        squared = 2 * _WILD**2 * (ops.sqrt(1 + ops.square(error / _WILD)) - 1)
        return super().losses(outputs[..., :-1], targets) * weight + _MEAN_SHARE * squared

    def decode(self, outputs: Tensor) -> Tensor:
        return ops.concatenate([super().decode(outputs[..., :-1]), outputs[..., -1:]], axis=-1)
