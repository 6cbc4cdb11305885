"""Refusing a model that cannot fit in memory, before the system has to kill the process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from seqyard.backend import before_each_variable, has_gpu
from seqyard.config.schema import OptimizerSettings
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.resources import spare_memory

MOST_TOKENS = 5_000_000
_FEWER = "a text's vocabulary is cut by params.vocab_size"


def require_room(shapes: Shapes, validation: Sequence[Batch]) -> None:
    if (count := max(shapes.tokens or 0, shapes.classes)) > MOST_TOKENS:
        raise InputError(
            f"the task has {count:,} tokens or classes, and the limit is {MOST_TOKENS:,}. "
            f"Number them from 0 without gaps; {_FEWER}."
        )
    places = max(batch.mask.size for batch in validation)
    needed, spare = 2 * 4 * places * shapes.classes, spare_memory()  # The logits and their softmax
    if needed > spare and not has_gpu():
        raise InputError(
            f"scoring {shapes.classes:,} classes at {places:,} places of one batch needs "
            f"{needed / 1e9:.1f} GB, and there are {spare / 1e9:.1f} GB. "
            f"Use shorter sequences or fewer classes; {_FEWER}."
        )


@contextmanager
def weights_that_fit(optimizer: OptimizerSettings) -> Iterator[None]:
    """Stops a model's construction before the first weight that leaves no room to train."""
    moments = {"sgd": 0, "rmsprop": 1}.get(optimizer.name, 2) + bool(optimizer.momentum)
    # A weight, its gradient, its moments and its average, and a copy of all but the gradient while saving.
    # With a GPU the host holds only what is being saved.
    copies = 1 if has_gpu() else 3 + 2 * (moments + bool(optimizer.average_decay))
    spare, total = spare_memory(), 0

    def count(size: int) -> None:
        nonlocal total
        total += size
        if 4 * copies * total > spare:
            raise MemoryError

    try:
        with before_each_variable(count):
            yield
    except MemoryError:
        raise InputError(
            f"the model is too large for memory: it has {total:,} weights or more, training those needs "
            f"{4 * copies * total / 1e9:,.1f} GB, and there are {spare / 1e9:.1f} GB. "
            f"Lower model.units or the other sizes; {_FEWER}."
        ) from None
