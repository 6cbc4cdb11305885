"""Applying gradients with TensorFlow's fused kernels, to the same effect as the Keras optimizer's `apply`.

Keras spells an update as a dozen operations that each pass over a weight, and clips in one more. Only
the usual optimizers are fused.
"""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from seqyard.backend import portable
from seqyard.backend.muon import Muon
from seqyard.backend.tf.core import Tensor


class Update(portable.Update):
    def __init__(
        self, optimizer: Any, variables: Sequence[Any], clip_norm: float | None, sparse: bool
    ) -> None:
        super().__init__(optimizer, variables, clip_norm, sparse)
        own = keras.optimizers
        self._is_fused = type(optimizer) in (own.Adam, own.RMSprop, own.SGD, Muon) and not any(
            getattr(optimizer, name, None) for name in ("amsgrad", "clipnorm", "clipvalue", "global_clipnorm")
        )
        # Under a strategy, `apply` would sum the replicas' gradients again.
        optimizer._all_reduce_sum_gradients = lambda pairs: pairs
        self._plain = self._is_fused and isinstance(optimizer, own.SGD) and not optimizer.momentum
        self._sparse = sparse and self._plain and not optimizer.weight_decay

    @tf.autograph.experimental.do_not_convert
    def __call__(self, gradients: Sequence[Tensor], rate: Tensor) -> Tensor:
        gradients = [self._summed(gradient) for gradient in gradients]
        if not self._is_fused:
            return super().__call__(gradients, rate)
        norm = tf.linalg.global_norm(gradients)
        scale = self._clipping(norm)
        self.optimizer.learning_rate = rate
        step = tf.cast(self.optimizer.iterations.value.assign_add(1), tf.float32)
        for index, (variable, gradient) in enumerate(zip(self._variables, gradients, strict=True)):
            weight = variable.value
            if self.optimizer.weight_decay and self.optimizer._use_weight_decay(variable):
                weight.assign(weight * (1 - rate * self.optimizer.weight_decay), read_value=False)
            if isinstance(gradient, tf.IndexedSlices):
                change = gradient.values * (-rate * scale)
                tf.raw_ops.ResourceScatterAdd(
                    resource=weight.handle, indices=gradient.indices, updates=change
                )
            elif self._plain:
                tf.raw_ops.ResourceApplyGradientDescent(var=weight.handle, alpha=rate * scale, delta=gradient)
            elif self._follows_adam(variable):
                self._adam(index, weight, gradient * scale, rate, step)
            else:
                self.optimizer.update_step(gradient * scale, variable, rate)
            if variable.constraint is not None:
                weight.assign(variable.constraint(variable))
        return norm

    def _follows_adam(self, variable: Any) -> bool:
        if isinstance(self.optimizer, Muon):
            return self.optimizer.follows_adam(variable)
        return isinstance(self.optimizer, keras.optimizers.Adam)

    def _summed(self, gradient: Tensor) -> Tensor:
        """A sparse gradient may list a row many times, and its norm would then be wrong.

        Only plain SGD leaves the other rows alone, so only there can it stay sparse.
        """
        if not (self._sparse and isinstance(gradient, tf.IndexedSlices)):
            return tf.convert_to_tensor(gradient)
        rows, places = tf.unique(gradient.indices)
        return tf.IndexedSlices(tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows)), rows)

    def _adam(self, index: int, weight: Any, gradient: Tensor, rate: Tensor, step: Tensor) -> None:
        adam = self.optimizer
        tf.raw_ops.ResourceApplyAdam(
            var=weight.handle,
            m=adam._momentums[index].value.handle,
            v=adam._velocities[index].value.handle,
            beta1_power=adam.beta_1**step,
            beta2_power=adam.beta_2**step,
            lr=rate,
            beta1=adam.beta_1,
            beta2=adam.beta_2,
            epsilon=adam.epsilon,
            grad=gradient,
        )
