"""Beam search for a batch. A beam of 1 is greedy search.

`advance` is the whole of the search. `beam_search` repeats it as a loop in a graph, and `stepped_search` as a
loop in Python, for an ONNX export.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from seqyard.data.batch import Array
from seqyard.lazy import Tensor, backend, ops, tree
from seqyard.nests import mapped
from seqyard.objectives.base import RULED_OUT

Step = Callable[..., tuple[Tensor, Any]]


class Hypotheses(NamedTuple):
    ids: Tensor  # [B, W, steps], -1 from the end token on
    log_probability: Tensor  # [B, W], the end token included
    score: Tensor  # [B, W], log_probability / (tokens + 1) ** length_penalty


class Beams(NamedTuple):
    """Where the search of each of B rows stands."""

    limits: Tensor  # [B], the tokens at which a hypothesis must end
    done: Tensor  # [B]
    parents: Tensor  # [B, W], the row of the model's state that each open hypothesis continues
    last: Tensor  # [B, W], its last token
    ids: Tensor  # [B, W, steps]
    totals: Tensor  # [B, W], its log-probability
    ended: Hypotheses


def first_beams(limits: Tensor, steps: Tensor, width: Tensor) -> Beams:
    batch = ops.shape(limits)[0]
    no_ids = ops.full((batch, width, steps), -1, "int32")
    nothing = ops.full((batch, width), RULED_OUT, "float32")
    return Beams(
        limits,
        ops.zeros((batch,), "bool"),
        ops.reshape(ops.arange(batch * width, dtype="int32"), (batch, width)),
        no_ids[..., 0],
        no_ids,
        ops.where(ops.equal(ops.arange(width, dtype="int32"), 0), 0.0, nothing),  # All W start alike.
        Hypotheses(no_ids, nothing, nothing),
    )


def advance(
    step: Step,
    t: Tensor,
    state: Any,
    beams: Beams,
    *,
    end: int,
    length_penalty: Tensor,
    banned: Sequence[Tensor],
) -> tuple[Any, Beams]:
    """Makes each open hypothesis one token longer.

    A row is done once no open hypothesis, scored at its present length, beats the row's worst finished
    one. It then stays as it is, so its result does not depend on how long the other rows take.
    """
    batch, width, steps = ops.shape(beams.ids)
    first_row = ops.arange(batch, dtype="int32")[:, None]

    def picked(values: Tensor, choice: Tensor) -> Tensor:
        """`values` `[B, N, ...]` at `choice` `[B, M]`."""
        shape = ops.shape(values)
        return backend.gather(ops.reshape(values, (-1, *shape[2:])), first_row * shape[1] + choice)

    state = _rows(state, ops.reshape(beams.parents, (-1,)))
    logits, state = step(t, ops.reshape(beams.last, (-1, 1)), state)
    logits = ops.squeeze(logits, 1) if ops.ndim(logits) == 3 else logits  # [B*W, C]
    logs, tokens = _candidates(logits, (batch, width), t >= beams.limits, end, banned)
    each = ops.shape(logs)[2]

    # At most W of the best 2W end here, which leaves W to go on.
    best, place = ops.top_k(ops.reshape(beams.totals[..., None] + logs, (batch, -1)), 2 * width)
    best, parent = ops.maximum(best, RULED_OUT), place // each
    chosen = picked(ops.reshape(tokens, (batch, -1)), place)
    divisor = ops.power(ops.cast(t + 1, "float32"), length_penalty)

    ends = ops.equal(chosen[:, :width], end) & (best[:, :width] > RULED_OUT) & ~beams.done[:, None]
    scores = ops.where(ends, best[:, :width] / divisor, RULED_OUT)
    new = Hypotheses(picked(beams.ids, parent[:, :width]), best[:, :width], scores)
    pool = Hypotheses(*(ops.concatenate(parts, axis=1) for parts in zip(beams.ended, new, strict=True)))
    _, kept = ops.top_k(pool.score, width)
    ended = Hypotheses(*(picked(part, kept) for part in pool))

    totals, going = ops.top_k(ops.where(ops.equal(chosen, end), RULED_OUT, best), width)
    parent, chosen = picked(parent, going), picked(chosen, going)
    is_now = ops.equal(ops.arange(steps, dtype="int32"), t)
    ids = ops.where(is_now, chosen[..., None], picked(beams.ids, parent))
    done = beams.done | (totals[:, 0] / divisor <= ended.score[:, -1]) | (totals[:, 0] <= RULED_OUT)
    return state, Beams(beams.limits, done, first_row * width + parent, chosen, ids, totals, ended)


def _candidates(
    logits: Tensor, shape: tuple[Tensor, Tensor], must_end: Tensor, end: int, banned: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """From `[B*W, C]`, the few log-probabilities and tokens `[B, W, N]` that could stay in a beam."""
    logs, wanted, classes = ops.log_softmax(logits), shape[1] + 1 + len(banned), ops.shape(logits)[1]
    is_static = isinstance(wanted, int) and isinstance(classes, int)
    count = min(wanted, classes) if is_static else ops.minimum(wanted, classes)
    likeliest, tokens = (ops.reshape(part, (*shape, count)) for part in ops.top_k(logs, count))
    for token in banned:
        likeliest = ops.where(ops.equal(tokens, token), RULED_OUT, likeliest)
    is_first, must_end = ops.equal(ops.arange(count, dtype="int32"), 0), must_end[:, None, None]
    ending = ops.where(is_first, ops.reshape(logs[:, end], (*shape, 1)), RULED_OUT)
    return ops.where(must_end, ending, likeliest), ops.where(must_end, end, tokens)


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
    memory: tuple[Any, ...] = (),
    drops_rows: bool = False,
) -> Hypotheses:
    """The best W = `width` finished hypotheses of each row, best first. A missing one scores `RULED_OUT`.

    `step(*memory, t, previous, state)` gives the logits `[B*W, 1, C]` and the next state; `previous`
    `[B*W, 1]` is -1 at first. Every tensor in `state` has the first axis B*W, as `widened` makes it, and
    every one in `memory` B*W or B. A hypothesis with `limits` `[B]` tokens must end, and `steps` is more than
    any limit. With `drops_rows`, a row that is done leaves the batch, which takes a graph whose B is free.
    """
    rules: dict[str, Any] = {"end": end, "length_penalty": length_penalty, "banned": banned}

    def without_done(beams: Beams, live: Tensor, memory: Any) -> Any:
        batch, kept = ops.shape(live)[0], ops.nonzero(~beams.done)[0]

        def of_kept(part: Tensor) -> Tensor:
            each = ops.shape(part)[0] // batch
            return _rows(part, ops.reshape(kept[:, None] * each + ops.arange(each, dtype="int32"), (-1,)))

        return *_rows((beams, live), kept), tree.map_structure(of_kept, memory)

    def body(t: Tensor, state: Any, found: Hypotheses, beams: Beams, live: Tensor, memory: Any) -> Any:
        state, beams = advance(partial(step, *memory), t, state, beams, **rules)
        if not drops_rows:
            return t + 1, state, beams.ended, beams, live, memory
        found = tree.map_structure(
            lambda old, new: ops.scatter_update(old, live[:, None], new), found, beams.ended
        )
        rest = beams, live, memory
        return t + 1, state, found, *ops.cond(ops.any(beams.done), lambda: without_done(*rest), lambda: rest)

    beams, live = first_beams(limits, steps, width), ops.arange(ops.shape(limits)[0], dtype="int32")
    start = ops.convert_to_tensor(0, "int32"), state, beams.ended, beams, live, memory
    last = ops.while_loop(lambda *now: ~ops.all(now[3].done), body, start, maximum_iterations=steps)
    return Hypotheses(*last[2])


def stepped_search(turn: Callable[..., Any], memory: Any, state: Any, beams: Any) -> Hypotheses:
    """`beam_search` on arrays, where `turn(memory, t, state, beams)` is `advance`. It drops rows."""
    beams = Beams(*beams)
    found, live = Hypotheses(*map(np.copy, beams.ended)), np.arange(len(beams.done))

    def of_kept(part: Array) -> Array:
        return np.asarray(part[np.repeat(~beams.done, len(part) // len(live))])

    for t in range(beams.ids.shape[2]):
        state, beams = turn(memory, np.array(t, np.int32), state, beams)
        if (beams := Beams(*beams)).done.any():
            for all_rows, ended in zip(found, beams.ended, strict=True):
                all_rows[live] = ended
            if beams.done.all():
                break
            memory, beams, live = mapped(of_kept, (memory, beams, live))
    return found


def widened(tensors: Any, width: Tensor) -> Any:
    """Each row of each tensor `width` times over."""
    return tree.map_structure(
        lambda part: _rows(part, ops.arange(ops.shape(part)[0] * width, dtype="int32") // width), tensors
    )


def _rows(tensors: Any, rows: Tensor) -> Any:
    return tree.map_structure(lambda part: backend.gather(part, rows), tensors)
