"""One batch's gradient, summed from micro-batches: a share for each replica, and each share in turns."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

from seqyard.backend import Tensor, dense, seeds_of_layers
from seqyard.config.schema import TrainingSettings
from seqyard.data.batch import Batch
from seqyard.models.base import SequenceModel, State
from seqyard.models.compiling import to_compile
from seqyard.models.protocols import HasBatchSeeds
from seqyard.training.distributed.devices import Devices
from seqyard.training.gradients import Forward, Gradients, MicroBatch


class MicroBatches:
    """Attributes:
    sums: for each trained weight, the gradient of this replica's share.
    """

    def __init__(
        self,
        model: SequenceModel,
        gradients: Gradients,
        training: TrainingSettings,
        devices: Devices,
        any_length: bool,
    ) -> None:
        self._model = model
        self._devices = devices
        self._turns = training.accumulate
        self._gradients = gradients
        self._shared = model.batch_seeds() if isinstance(model, HasBatchSeeds) else []
        self._own = [seed for seed in seeds_of_layers(model) if all(seed is not s for s in self._shared)]
        with devices.scope():
            self.sums = [
                keras.Variable("zeros", tuple(weight.shape), trainable=False)
                for weight in model.trainable_variables
            ]
        self._add = devices.on_each(
            self._add_gradients,
            training.jit,
            any_length=any_length,
            autograph=model.is_user_model,
            variables=[*model.variables, *self.sums],
        )

    def __call__(self, batch: Batch, state: State | None, scale: float) -> Forward:
        """Fills `sums`, and returns what one device would have found. `state` is None at a fresh start."""
        turns = [self._add(arguments) for arguments in self._arguments(batch, state, scale)]
        in_order = [forward for replica in zip(*turns, strict=True) for forward in replica]
        own = _joined(np.atleast_1d, [keras.tree.flatten(forward) for forward in in_order])
        everyones = self._devices.cluster.gather_arrays({str(i): array for i, array in enumerate(own)})
        whole = _joined(np.asarray, [list(arrays.values()) for arrays in everyones])
        losses, checks, after, added = keras.tree.pack_sequence_as(in_order[0], whole)
        checks = {name: held.all() for name, held in checks.items()} | {"mask_sum": batch.mask.sum() > 0}
        after = keras.tree.map_structure(lambda rows: rows[: len(batch)], after)
        return Forward(batch.cut(losses), checks, after, {name: parts.sum() for name, parts in added.items()})

    def trace(self, batch: Batch) -> None:
        self._add.trace(self._arguments(batch, None, 1.0)[0])

    def _arguments(self, batch: Batch, state: State | None, scale: float) -> list[list[Any]]:
        """For each turn, each local replica's. Unscored rows are added to make the sizes equal."""
        batch, count = to_compile(self._model, batch), self._devices.replicas * self._turns
        size = math.ceil(len(batch) / count)
        filled = batch.filled(size * count)
        spans = [slice(at, at + size) for at in range(0, size * count, size)]

        def rows_of(span: slice) -> State:
            if state is None:
                return self._model.initial_state(size)
            rows = np.arange(span.start, span.stop) % len(batch)
            return tuple(keras.tree.map_structure(lambda whole: whole[rows], state))

        micro_batches = self._gradients.micro_batches(
            [filled.rows(span) for span in spans], list(map(rows_of, spans)), scale
        )
        return [
            [
                (micro_batches[number], batch.labels, np.int32(number), np.float32(1 / scale))
                for number in (replica * self._turns + turn for replica in self._devices.local)
            ]
            for turn in range(self._turns)
        ]

    def _add_gradients(
        self, micro_batch: MicroBatch, all_labels: Tensor, number: Tensor, unscale: Tensor
    ) -> Forward:
        """Each micro-batch has its own dropout, but all share what is drawn once for a batch."""
        turn = number % self._turns
        before = [seed + 0 for seed in self._shared]  # Copies
        self._move_seeds(number)
        gradients, forward = self._gradients(micro_batch, all_labels)
        self._move_seeds(-number)
        for seed, value in zip(self._shared, before, strict=True):
            seed.assign(ops.where(ops.equal(turn, self._turns - 1), seed + 0, value))
        finite = []
        for total, gradient in zip(self.sums, gradients, strict=True):
            gradient = dense(gradient)
            finite.append(ops.all(ops.isfinite(gradient)))
            total.assign(ops.where(turn > 0, ops.convert_to_tensor(total), 0.0) + gradient * unscale)
        return forward._replace(checks={**forward.checks, "gradient_finite": ops.all(ops.stack(finite))})

    def _move_seeds(self, by: Tensor) -> None:
        """A seed's state is a fixed number and a count of draws. Changing the first gives other draws."""
        for seed in self._own:
            seed.assign_add(ops.cast(ops.stack([by, 0 * by]), seed.dtype))


def _joined(as_rows: Callable[[Any], Any], results: list[list[Any]]) -> list[Any]:
    return [np.concatenate(list(map(as_rows, same))) for same in zip(*results, strict=True)]
