"""One training step."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from seqyard.backend import Compiled, Tensor, Update, seeds_of_layers
from seqyard.config.schema import Settings
from seqyard.data.batch import Array, Batch
from seqyard.models.base import SequenceModel, State
from seqyard.models.compiling import to_compile
from seqyard.objectives.base import Objective
from seqyard.objectives.checks import Checks, first_failed
from seqyard.plugin.optimizers import build_optimizer
from seqyard.plugin.registry import Source
from seqyard.training.distributed.devices import Devices
from seqyard.training.gradients import Forward, Gradients, MicroBatch
from seqyard.training.inspection import GradientSample
from seqyard.training.micro_batches import MicroBatches
from seqyard.training.optimizers import Average, LossScale


class StepResult(NamedTuple):
    losses: Array  # Weighted, and shaped as the mask
    gradient_norm: float  # before clipping
    checks: Checks
    added: Mapping[str, Array]  # The model's own losses


class TrainStep:
    """Updates the model from a batch. The checks come back as values, since XLA would drop assert ops.

    Usually that is one compiled call. With several devices, accumulation or loss scaling, the gradient is
    first summed from micro-batches, and applied only once their checks have held.

    Attributes:
        gradients: some values of each weight's gradient, if the last step was `sampled`.
    """

    def __init__(
        self,
        model: SequenceModel,
        objective: Objective,
        settings: Settings,
        devices: Devices | None = None,
        any_length: bool = False,
        optimizer_source: Source | None = None,
    ) -> None:
        training, weights = settings.training, model.trainable_variables
        self._model = model
        self._devices = devices = devices or Devices()
        self._gradients = Gradients(model, objective, training)
        self._scale = LossScale() if training.precision == "mixed_float16" else None
        is_split = devices.replicas * training.accumulate > 1 or self._scale
        self._micro_batches = (
            MicroBatches(model, self._gradients, training, devices, any_length) if is_split else None
        )
        with devices.scope():
            self.optimizer = build_optimizer(settings.optimizer, optimizer_source)
            # XLA cannot size a tensor by the number of distinct rows, which a sparse update needs.
            self._update = Update(
                self.optimizer, weights, settings.optimizer.clip_norm, sparse=not training.jit
            )
            self.average = Average(weights, settings.optimizer.average_decay)
        self._sample = GradientSample(weights) if settings.board.show == "all" else None
        self.gradients: list[Array] = []
        variables = [*model.variables, *self.optimizer.variables, *self.average.means]
        if self._micro_batches:
            variables += self._micro_batches.sums
            self._step = devices.on_each(self._apply_sums, False, autograph=False, variables=variables)
        else:
            self._step = Compiled(self._whole_step, training.jit, any_length, model.is_user_model, variables)
        self._carried: State = ()
        self._traced: set[tuple[Any, ...]] = set()

    def __call__(self, batch: Batch, learning_rate: float, sampled: bool = False) -> StepResult:
        controls = np.float32(learning_rate), np.bool_(sampled)
        carried = self._carried if batch.continues else None
        if self._micro_batches:
            forward = self._summed(self._micro_batches, batch, carried)
            if first_failed(forward.checks):
                return StepResult(forward.losses, np.nan, forward.checks, forward.added)
            norm, sample = self._step([controls] * len(self._devices.local))[0]
        else:
            forward, (norm, sample) = self._step(self._whole(batch, carried), *controls)
        self.gradients = self._sample.by_weight(sample) if sampled and self._sample else []
        self._carried = forward.state
        checks = {**forward.checks, "gradient_finite": np.isfinite(norm)}
        return StepResult(batch.cut(forward.losses), norm, checks, forward.added)

    def trace(self, batch: Batch) -> None:
        """On resuming, traces the graph that an earlier `batch` had.

        Which graph serves a shape depends on the shapes before it, and two graphs may round differently.
        """
        if (sizes := tuple(values.shape for values in batch.arrays().values())) not in self._traced:
            self._traced.add(sizes)
            if self._micro_batches:
                self._micro_batches.trace(batch)
            else:
                self._step.trace(self._whole(batch, None), np.float32(0), np.bool_(False))

    def state(self) -> dict[str, Any]:
        """All that the next step depends on, beside the weights and the batch."""
        groups = {**self._variables(), "carried": keras.tree.flatten(self._carried)}
        arrays = {
            f"{name}_{i}": np.array(value) for name, group in groups.items() for i, value in enumerate(group)
        }
        return arrays | ({"loss_scale": np.array(astuple(self._scale))} if self._scale else {})

    def restore(self, state: Mapping[str, Array]) -> None:
        """The model holds the weights that were saved with `state`, which are the averaged ones."""
        for mean, weight in zip(self.average.means, self.average.weights, strict=True):
            mean.assign(weight)
        for name, group in self._variables().items():
            for i, variable in enumerate(group):  # Each backend has its own type of integer.
                variable.assign(state[f"{name}_{i}"].astype(variable.dtype))
        if self._model.shapes.carries_state and "carried_0" in state:
            like = self._model.initial_state(1)
            parts = [state[f"carried_{i}"] for i in range(len(keras.tree.flatten(like)))]
            self._carried = keras.tree.pack_sequence_as(like, parts)
        if self._scale and "loss_scale" in state:
            self._scale = LossScale(*state["loss_scale"].tolist())

    def _variables(self) -> dict[str, list[Any]]:
        return {
            "optimizer": self.optimizer.variables,
            "seed": seeds_of_layers(self._model),
            "unaveraged": self.average.weights,
        }

    def _whole(self, batch: Batch, carried: State | None) -> MicroBatch:
        batch = to_compile(self._model, batch)
        state = self._model.initial_state(len(batch)) if carried is None else carried
        return self._gradients.micro_batches([batch], [state])[0]

    def _summed(self, micro_batches: MicroBatches, batch: Batch, carried: State | None) -> Forward:
        if not self._scale:
            return micro_batches(batch, carried, 1.0)
        while True:
            forward = micro_batches(batch, carried, self._scale.value)
            if first_failed(forward.checks) != "gradient_finite" or not self._scale.lower():
                self._scale.held()
                return forward

    def _whole_step(self, batch: MicroBatch, rate: Tensor, sampled: Tensor) -> tuple[Forward, Any]:
        gradients, forward = self._gradients(batch)
        return forward, self._apply(gradients, rate, sampled)

    def _apply_sums(self, rate: Tensor, sampled: Tensor) -> Any:
        assert self._micro_batches
        sums = self._devices.summed(list(map(ops.convert_to_tensor, self._micro_batches.sums)))
        return self._apply(sums, rate, sampled)

    def _apply(self, gradients: Sequence[Tensor], rate: Tensor, sampled: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the gradient's norm and its sample."""
        sample = self._sample.take(gradients, sampled) if self._sample else ()
        norm = self._update(gradients, rate)
        self.average.update(self.optimizer.iterations)
        return norm, sample
