"""Muon (Jordan et al. 2024): each kernel moves along its momentum with every singular value near 1.

Embeddings, biases and gains follow Adam. A kernel's update is scaled to the size of Adam's (Liu et al. 2025),
so one learning rate and one weight decay serve both.
"""

from typing import Any

import keras
from keras import ops

Tensor = Any

_A, _B, _C = 3.4445, -4.7750, 2.0315  # Of the quintic a x + b x^3 + c x^5, which is steep at 0
_TURNS = 5
_MOMENTUM = 0.95
_ADAM_SIZE = 0.2  # The root mean square of Adam's usual update, in learning rates


def orthogonalized(matrix: Tensor) -> Tensor:
    """`matrix` with the same singular vectors, and singular values between about 0.7 and 1.2.

    The Newton-Schulz turns run on the square of the shorter side, so the longer side is met only twice.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return ops.transpose(orthogonalized(ops.transpose(matrix)))
    matrix = matrix / (ops.sqrt(ops.sum(ops.square(matrix))) + 1e-12)
    gram, identity = ops.matmul(matrix, ops.transpose(matrix)), ops.eye(matrix.shape[0])
    product = None
    for turn in range(1, _TURNS + 1):
        factor = _A * identity + _B * gram + _C * ops.matmul(gram, gram)
        product = factor if product is None else ops.matmul(factor, product)
        if turn < _TURNS:
            gram = ops.matmul(factor, ops.matmul(gram, factor))
    return ops.matmul(product, matrix)


class Muon(keras.optimizers.Adam):
    @staticmethod
    def follows_adam(variable: Any) -> bool:
        return len(variable.shape) != 2 or not variable.name.endswith("kernel")

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        if self.follows_adam(variable):
            super().update_step(gradient, variable, learning_rate)
            return
        momentum = self._momentums[self._get_variable_index(variable)]
        moved = _MOMENTUM * ops.convert_to_tensor(momentum) + gradient
        self.assign(momentum, moved)
        size = _ADAM_SIZE * max(variable.shape) ** 0.5
        self.assign_sub(variable, learning_rate * size * orthogonalized(gradient + _MOMENTUM * moved))
