"""Greedy search: take the likeliest class at each step and feed it back."""

from collections.abc import Callable
from typing import Any

from seqyard.lazy import Tensor, ops

Step = Callable[[Tensor, Tensor, Any], tuple[Tensor, Any]]


def greedy(step: Step, state: Any, asked: Tensor) -> Tensor:
    """The chosen ids `[B, T, K]`, with -1 wherever `asked` `[B, T, K]` is false.

    `step(t, previous, state)` gives the logits `[B, K, C]` of step t and the next state. `previous`
    `[B, K]` holds the choices of step t - 1, or -1 where there were none.
    """
    steps = ops.shape(asked)[1]
    nothing = ops.full_like(ops.cast(asked, "int32"), -1)

    def body(t: Tensor, previous: Tensor, state: Any, chosen: Tensor) -> tuple[Any, ...]:
        logits, state = step(t, previous, state)
        ids = ops.where(ops.take(asked, t, axis=1), ops.cast(ops.argmax(logits, axis=-1), "int32"), -1)
        now = ops.equal(ops.arange(steps), t)[None, :, None]
        return t + 1, ids, state, ops.where(now, ids[:, None], chosen)

    start = (ops.convert_to_tensor(0, "int32"), nothing[:, 0], state, nothing)
    return ops.while_loop(lambda t, *_: t < steps, body, start, maximum_iterations=steps)[3]
