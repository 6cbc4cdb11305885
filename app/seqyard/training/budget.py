"""Choosing how many steps fit into a time, by timing a few on a model that is then thrown away."""

import math
import time
from bisect import bisect_right
from collections.abc import Callable, Sequence

from seqyard.config.schema import Settings
from seqyard.data.batch import Batch
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.models.base import SequenceModel
from seqyard.spelling import option
from seqyard.training.distributed.devices import Devices
from seqyard.training.evaluation import Evaluator
from seqyard.training.step import TrainStep

_TIMED_SHARE, _TIMED_SECONDS = 0.02, (0.5, 20.0)
_WARM_STEPS, _TIMED_BATCHES = 3, 3
_MARGIN = 1.05  # For saving, logging and noise


def steps_that_fit(
    deadline: float,
    model: SequenceModel,
    data: Dataset,
    validation: Sequence[Batch],
    settings: Settings,
    devices: Devices,
    eval_every: Callable[[int], int],
) -> int:
    """`deadline` is by `time.monotonic`, and `eval_every` goes from a number of steps to that setting."""
    started, kind = time.monotonic(), data.task.kind
    train = TrainStep(model, kind.objective(data), settings, devices, kind.any_length)
    batches = data.training_batches(settings.training.seed)
    evaluate, sample = Evaluator(model, data, settings), _sample(validation)
    for _ in range(_WARM_STEPS):
        train(next(batches), settings.optimizer.learning_rate / 100)
    evaluate(sample, "valid")
    tracing = time.monotonic() - started  # The real run has to do this again.

    started = time.monotonic()
    evaluate(sample, "valid")
    per_evaluation = (time.monotonic() - started) * len(validation) / len(sample)

    started, taken = time.monotonic(), 0
    span = min(max(_TIMED_SHARE * (deadline - started), _TIMED_SECONDS[0]), _TIMED_SECONDS[1])
    while time.monotonic() < started + span:
        train(next(batches), settings.optimizer.learning_rate / 100)
        taken += 1
    per_step = (time.monotonic() - started) / taken

    def seconds(steps: int) -> float:
        return 2 * tracing + _MARGIN * (
            steps * per_step + math.ceil(steps / eval_every(steps)) * per_evaluation
        )

    left = deadline - time.monotonic()
    if not (steps := bisect_right(range(1, 2**31), left, key=seconds)):
        raise InputError(
            f"{option('minutes')} leaves no time to train: starting and validating take "
            f"{seconds(1) - left:.0f} seconds more."
        )
    return steps


def _sample(validation: Sequence[Batch]) -> list[Batch]:
    """Spread over the split, as it may be in order of length, unless its batches run on from each other."""
    count = min(_TIMED_BATCHES, len(validation))
    stride = 1 if validation[-1].continues else len(validation) // count
    return [validation[stride // 2 + at * stride] for at in range(count)]
