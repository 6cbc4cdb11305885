"""Beam search for a batch, as one loop in the graph. A beam of 1 is greedy search."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from seqyard.backend import Tensor
from seqyard.objectives.cross_entropy import RULED_OUT

Step = Callable[[Tensor, Tensor, Any], tuple[Tensor, Any]]


class Hypotheses(NamedTuple):
    ids: Tensor  # [B, W, steps], -1 from the end token on
    log_probability: Tensor  # [B, W], the end token included
    score: Tensor  # [B, W], log_probability / (tokens + 1) ** length_penalty


def beam_search(
    step: Step,
    state: Any,
    limits: Tensor,
    steps: Tensor,
    *,
    width: int,
    end: int,
    length_penalty: float = 1.0,
    banned: Sequence[int] = (),
) -> Hypotheses:
    """The best W = `width` finished hypotheses of each row, best first. A missing one scores `RULED_OUT`.

    `step(t, previous, state)` gives the logits `[B*W, 1, C]` and the next state; `previous` `[B*W, 1]` is
    -1 at first. Every tensor in `state` has the first axis B*W, as `widened` makes it. A hypothesis with
    `limits` `[B]` tokens must end, and `steps` is more than any limit.

    A row is done once no open hypothesis, scored at its present length, beats the row's worst finished
    one. It then stays as it is, so its result does not depend on how long the other rows take.
    """
    batch = ops.shape(limits)[0]
    first_row = ops.arange(batch, dtype="int32")[:, None]

    def picked(values: Tensor, choice: Tensor) -> Tensor:
        """`values` `[B, N, ...]` at `choice` `[B, M]`."""
        shape = ops.shape(values)
        return ops.take(
            ops.reshape(values, (batch * shape[1], *shape[2:])), first_row * shape[1] + choice, axis=0
        )

    def body(
        t: Tensor, done: Tensor, previous: Tensor, state: Any, ids: Tensor, totals: Tensor, ended: Any
    ) -> Any:
        logits, state = step(t, ops.reshape(previous, (batch * width, 1)), state)
        classes = ops.shape(logits)[-1]
        token = ops.arange(classes, dtype="int32")
        allowed = ops.logical_or(token == end, (t < limits)[:, None])  # [B, C]
        for index in banned:
            allowed = ops.logical_and(allowed, token != index)
        logs = ops.reshape(ops.log_softmax(logits[:, 0]), (batch, width, classes))
        candidates = ops.where(allowed[:, None], totals[..., None] + logs, RULED_OUT)

        # At most W of the best 2W end here, which leaves W to go on.
        best, place = ops.top_k(ops.reshape(candidates, (batch, width * classes)), 2 * width)
        best, parent, chosen = ops.maximum(best, RULED_OUT), place // classes, place % classes
        divisor = ops.power(ops.cast(t + 1, "float32"), length_penalty)

        ends = ops.logical_and(chosen[:, :width] == end, best[:, :width] > RULED_OUT)
        scores = ops.where(
            ops.logical_and(ends, ops.logical_not(done)[:, None]), best[:, :width] / divisor, RULED_OUT
        )
        new = Hypotheses(picked(ids, parent[:, :width]), best[:, :width], scores)
        pool = Hypotheses(*(ops.concatenate(parts, axis=1) for parts in zip(ended, new, strict=True)))
        _, kept = ops.top_k(pool.score, width)
        ended = Hypotheses(*(picked(part, kept) for part in pool))

        totals, going = ops.top_k(ops.where(chosen == end, RULED_OUT, best), width)
        parent, chosen = picked(parent, going), picked(chosen, going)
        ids = ops.where(
            ops.equal(ops.arange(steps, dtype="int32"), t), chosen[..., None], picked(ids, parent)
        )
        if width > 1:
            rows = ops.reshape(first_row * width + parent, (-1,))
            state = keras.tree.map_structure(lambda part: ops.take(part, rows, axis=0), state)
        hopeless = ops.logical_or(totals[:, 0] / divisor <= ended.score[:, -1], totals[:, 0] <= RULED_OUT)
        return t + 1, ops.logical_or(done, hopeless), chosen, state, ids, totals, ended

    no_ids = ops.full((batch, width, steps), -1, "int32")
    nothing = ops.full((batch, width), RULED_OUT, "float32")
    totals = ops.where(ops.arange(width) == 0, 0.0, nothing)  # All W start alike, so only one counts.
    start = (
        ops.convert_to_tensor(0, "int32"),
        ops.zeros((batch,), "bool"),
        no_ids[..., 0],
        state,
        no_ids,
        totals,
        Hypotheses(no_ids, nothing, nothing),
    )
    last = ops.while_loop(
        lambda _, done, *__: ops.logical_not(ops.all(done)), body, start, maximum_iterations=steps
    )
    return Hypotheses(*last[-1])


def widened(tensors: Any, width: int) -> Any:
    """Each row of each tensor `width` times over."""
    return (
        keras.tree.map_structure(lambda part: ops.repeat(part, width, axis=0), tensors)
        if width > 1
        else tensors
    )
