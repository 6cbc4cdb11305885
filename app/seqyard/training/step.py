"""One training step on TensorFlow."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from seqyard.config.schema import Settings
from seqyard.models.base import Features, SequenceModel, State
from seqyard.ops.backend import Tensor, compiled
from seqyard.ops.checks import Checks
from seqyard.ops.entropy_tf import sparse_cross_entropy
from seqyard.ops.loss import checked_loss
from seqyard.tasks.batch import Array, Batch
from seqyard.training.averaging import Average
from seqyard.training.update_tf import Update


class StepResult(NamedTuple):
    losses: Array  # [B, T, K] mask * cross-entropy
    gradient_norm: float  # before clipping
    checks: Checks


class TrainStep:
    """Updates the model from a batch. The checks come back as values, since XLA would drop assert ops."""

    def __init__(self, model: SequenceModel, settings: Settings) -> None:
        self._model = model
        # XLA cannot size a tensor by the number of distinct rows, which a sparse update needs.
        self._apply = Update(settings.optimizer, model.trainable_variables, sparse=not settings.training.jit)
        self._optimizer = self._apply.optimizer
        self._per_sequence = settings.training.loss_per == "sequence"
        self._smoothing = settings.training.label_smoothing
        self.average = Average(model.trainable_variables, settings.optimizer.average_decay)
        self._step = compiled(
            self._update, settings.training.jit, model.shapes.kind == "pairs", model.autograph
        )
        self._carried: State = ()

    def __call__(self, batch: Batch, learning_rate: float) -> StepResult:
        state = self._carried if batch.continues else self._model.initial_state(len(batch))
        result, state = self._step(*_arguments(batch, state, learning_rate))
        self._carried = state if self._model.shapes.kind == "stream" else ()
        return StepResult(*result)

    def rehearse(self, batches: Iterable[Batch]) -> None:
        """Traces the graphs that training on `batches` would have.

        Which graph serves a shape depends on the shapes before it, and two graphs may round differently.
        """
        seen = set()
        for batch in batches:
            if self._model.shapes.kind == "examples" and (shape := batch.mask.shape) not in seen:
                seen.add(shape)
                self._step.trace(*_arguments(batch, self._model.initial_state(len(batch)), 0.0))

    def state(self) -> dict[str, Any]:
        """All that the next step depends on, beside the weights and the batch."""
        groups = {**self._variables(), "carried": tf.nest.flatten(self._carried)}
        return {
            f"{name}_{i}": np.array(value) for name, group in groups.items() for i, value in enumerate(group)
        }

    def restore(self, state: Mapping[str, Array]) -> None:
        """The model holds the weights that were saved with `state`, which are the averaged ones."""
        for mean, weight in zip(self.average.means, self.average.weights, strict=True):
            mean.assign(weight)
        for name, group in self._variables().items():
            for i, variable in enumerate(group):
                variable.assign(state[f"{name}_{i}"])
        if self._model.shapes.kind == "stream":
            like = self._model.initial_state(1)
            parts = [state[f"carried_{i}"] for i in range(len(tf.nest.flatten(like)))]
            self._carried = tf.nest.pack_sequence_as(like, parts)

    def _variables(self) -> dict[str, list[Any]]:
        weights = {id(weight) for weight in self._model.weights}
        return {
            "optimizer": self._optimizer.variables,
            "seed": [variable for variable in self._model.variables if id(variable) not in weights],
            "unaveraged": self.average.weights,
        }

    def _update(
        self, features: Features, labels: Tensor, mask: Tensor, state: State, learning_rate: Tensor
    ) -> tuple[StepResult, State]:
        variables = self._model.trainable_variables
        with tf.GradientTape() as tape:
            logits, labels, state = self._model.for_loss(features, labels, state, training=True)
            losses, checks = checked_loss(sparse_cross_entropy, logits, labels, mask, self._smoothing)
            weight = tf.reduce_sum(mask)
            loss = tf.reduce_sum(losses) / weight + sum(self._model.losses)  # With the layers' regularizers
            if self._per_sequence:
                loss *= weight / tf.math.count_nonzero(tf.reduce_sum(mask, axis=[1, 2]), dtype=tf.float32)
        norm = self._apply(tape.gradient(loss, variables, unconnected_gradients="zero"), learning_rate)
        self.average.update(self._optimizer.iterations)
        return StepResult(losses, norm, {**checks, "gradient_finite": tf.math.is_finite(norm)}), state


def _arguments(batch: Batch, state: State, learning_rate: float) -> tuple[Any, ...]:
    return batch.features(), batch.labels, batch.mask, state, np.float32(learning_rate)
