"""Running a linear recurrence by chunks: side by side within each, with a short scan between them.

In shapes, N is the number of chunks, L a chunk's length, and H the number of heads.
"""

from collections.abc import Callable, Sequence
from typing import Any

from keras import ops

from seqyard.backend import Tensor

CHUNK = 32  # Steps. Longer chunks make fewer turns of the scan, but their work grows with the square.

Form = Callable[..., tuple[Tensor, Any]]  # From a state and inputs to outputs and the next state


def recur(
    step: Form, chunked: Form, state: Any, inputs: Sequence[Tensor], longest: int = CHUNK
) -> tuple[Tensor, Any]:
    """Runs a recurrence over `inputs`, each `[B, T, ..., D]`, by the form that suits T.

    `step` takes each as `[B, ..., 1, D]`, and `chunked` as `[N, B, ..., L, D]`. The chunks are as short as
    N of them can be, and the last is filled up with zeros, which must leave the state as it is.
    """
    if inputs[0].shape[1] == 1:
        outputs, state = step(state, *(ops.moveaxis(x, 1, -2) for x in inputs))
        return ops.moveaxis(outputs, -2, 1), state
    batch, steps = ops.shape(inputs[0])[:2]
    count = (steps + longest - 1) // longest
    length = (steps + count - 1) // count

    def split(x: Tensor) -> Tensor:
        rest = x.shape[2:]
        x = ops.pad(x, [(0, 0), (0, count * length - steps), *[(0, 0)] * len(rest)])
        return ops.moveaxis(ops.reshape(x, (batch, count, length, *rest)), (0, 2), (1, -2))

    outputs, state = chunked(state, *map(split, inputs))
    outputs = ops.moveaxis(outputs, (1, -2), (0, 2))
    return ops.reshape(outputs, (batch, count * length, *outputs.shape[3:]))[:, :steps], state


def decays(log_decay: Tensor) -> tuple[Tensor, Tensor]:
    """From each step's `log_decay` `[..., L, 1]`, how much is left after step i.

    That is of what step j wrote, `[..., L, L]` with 0 where j > i, and of the state before the chunk,
    `[..., L, 1]`. Each span is summed by itself: a difference of running sums would lose its digits after
    one strong decay.
    """
    place = ops.arange(ops.shape(log_decay)[-2], dtype="int32")
    up_to, before = (ops.cast(mask, "float32") for mask in (place <= place[:, None], place < place[:, None]))
    spans = (transposed(log_decay) * up_to) @ before
    return ops.exp(spans) * up_to, ops.exp(ops.cumsum(log_decay, axis=-2))


def transposed(x: Tensor) -> Tensor:
    return ops.swapaxes(x, -1, -2)
