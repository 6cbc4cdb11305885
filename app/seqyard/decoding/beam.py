"""Beam search for a batch. A beam of 1 is greedy search.

`advance` is the whole of the search. `beam_search` repeats it on tensors, as a loop in a graph, and
`stepped_search` on NumPy's arrays, for an ONNX export.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from seqyard.data.batch import Array
from seqyard.decoding.arrays import Arrays, Tensors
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


class Candidates(NamedTuple):
    """For each of the B*W open hypotheses, the N likeliest next tokens."""

    tokens: Tensor  # [B*W, N]
    logs: Tensor  # [B*W, N], their log-probabilities
    ending: Tensor  # [B*W, 1], that of the end token


def first_beams(on: Any, limits: Tensor, steps: Tensor, width: Tensor) -> Beams:
    """`on` is `Tensors` or `Arrays`."""
    batch = on.shape(limits)[0]
    no_ids = on.full((batch, width, steps), -1, "int32")
    nothing = on.full((batch, width), RULED_OUT, "float32")
    return Beams(
        limits,
        on.full((batch,), False, "bool"),
        on.reshape(on.up_to(batch * width), (batch, width)),
        no_ids[..., 0],
        no_ids,
        on.where(on.equal(on.up_to(width), 0), 0.0, nothing),  # All W start alike.
        Hypotheses(no_ids, nothing, nothing),
    )


def candidates(logits: Tensor, wanted: Tensor, end: int) -> Candidates:
    """From `[B*W, C]` or `[B*W, 1, C]`. A search wants one more than its width and its banned tokens."""
    logs = ops.log_softmax(ops.squeeze(logits, 1) if ops.ndim(logits) == 3 else logits)
    classes = ops.shape(logs)[1]
    is_static = isinstance(wanted, int) and isinstance(classes, int)
    likeliest, tokens = ops.top_k(logs, min(wanted, classes) if is_static else ops.minimum(wanted, classes))
    return Candidates(tokens, likeliest, logs[:, end : end + 1])


def advance(
    on: Any,
    t: Tensor,
    found: Candidates,
    beams: Beams,
    *,
    end: int,
    length_penalty: float,
    banned: Sequence[int],
) -> Beams:
    """Makes each open hypothesis one token longer.

    A row is done once no open hypothesis, scored at its present length, beats the row's worst finished
    one. It then stays as it is, so its result does not depend on how long the other rows take.
    """
    (batch, width, steps), each = on.shape(beams.ids), on.shape(found.tokens)[1]
    row = on.up_to(batch)[:, None]

    def picked(values: Tensor, choice: Tensor) -> Tensor:
        """`values` `[B, N, ...]` at `choice` `[B, M]`."""
        return on.picked(values, row, choice)

    tokens, logs = (on.reshape(part, (batch, width, each)) for part in found[:2])
    for token in banned:
        logs = on.where(on.equal(tokens, token), RULED_OUT, logs)
    must_end = (t >= beams.limits)[:, None, None]
    if on.may_hold(must_end):
        ending = on.where(on.equal(on.up_to(each), 0), on.reshape(found.ending, (batch, width, 1)), RULED_OUT)
        logs, tokens = on.where(must_end, ending, logs), on.where(must_end, end, tokens)

    # At most W of the best 2W end here, which leaves W to go on.
    best, place = on.top_k(on.reshape(beams.totals[..., None] + logs, (batch, -1)), 2 * width)
    best, parent = on.maximum(best, RULED_OUT), place // each
    chosen = picked(on.reshape(tokens, (batch, -1)), place)
    is_end, divisor = on.equal(chosen, end), on.cast(t + 1, "float32") ** length_penalty

    ended = Hypotheses(*beams.ended)
    if on.may_hold(is_end[:, :width]):
        ends = is_end[:, :width] & (best[:, :width] > RULED_OUT) & ~beams.done[:, None]
        scores = on.where(ends, best[:, :width] / divisor, RULED_OUT)
        new = Hypotheses(picked(beams.ids, parent[:, :width]), best[:, :width], scores)
        pool = Hypotheses(*(on.concatenate(parts, axis=1) for parts in zip(ended, new, strict=True)))
        _, kept = on.top_k(pool.score, width)
        ended = Hypotheses(*(picked(part, kept) for part in pool))

    totals, going = on.top_k(on.where(is_end, RULED_OUT, best), width)
    parent, chosen = picked(parent, going), picked(chosen, going)
    ids = on.where(on.equal(on.up_to(steps), t), chosen[..., None], picked(beams.ids, parent))
    done = beams.done | (totals[:, 0] / divisor <= ended.score[:, -1]) | (totals[:, 0] <= RULED_OUT)
    return Beams(beams.limits, done, row * width + parent, chosen, ids, totals, ended)


def continued(
    step: Step, t: Tensor, state: Any, parents: Tensor, last: Tensor, wanted: Tensor, end: int
) -> tuple[Candidates, Any]:
    """The model's step for the hypotheses that `Beams` describes by their `parents` and `last` tokens."""
    logits, state = step(t, ops.reshape(last, (-1, 1)), _rows(state, ops.reshape(parents, (-1,))))
    return candidates(logits, wanted, end), state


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
    wanted = width + 1 + len(banned)

    def without_done(beams: Beams, live: Tensor, memory: Any) -> Any:
        batch, kept = ops.shape(live)[0], ops.nonzero(~beams.done)[0]

        def of_kept(part: Tensor) -> Tensor:
            each = ops.shape(part)[0] // batch
            return _rows(part, ops.reshape(kept[:, None] * each + ops.arange(each, dtype="int32"), (-1,)))

        return *_rows((beams, live), kept), tree.map_structure(of_kept, memory)

    def body(t: Tensor, state: Any, found: Hypotheses, beams: Beams, live: Tensor, memory: Any) -> Any:
        options, state = continued(partial(step, *memory), t, state, beams.parents, beams.last, wanted, end)
        beams = advance(Tensors, t, options, beams, **rules)
        if not drops_rows:
            return t + 1, state, beams.ended, beams, live, memory
        found = tree.map_structure(
            lambda old, new: ops.scatter_update(old, live[:, None], new), found, beams.ended
        )
        rest = beams, live, memory
        return t + 1, state, found, *ops.cond(ops.any(beams.done), lambda: without_done(*rest), lambda: rest)

    beams, live = first_beams(Tensors, limits, steps, width), ops.arange(ops.shape(limits)[0], dtype="int32")
    start = ops.convert_to_tensor(0, "int32"), state, beams.ended, beams, live, memory
    last = ops.while_loop(lambda *now: ~ops.all(now[3].done), body, start, maximum_iterations=steps)
    return Hypotheses(*last[2])


def stepped_search(turn: Callable[..., Any], memory: Any, state: Any, beams: Any) -> Hypotheses:
    """`beam_search` on arrays, where `turn(memory, t, state, beams)` gives the next state and beams."""
    beams = Beams(*beams)
    found, live = Hypotheses(*map(np.copy, beams.ended)), np.arange(len(beams.done))

    def of_kept(part: Array) -> Array:
        return np.asarray(part[np.repeat(~beams.done, len(part) // len(live))])

    for t in range(beams.ids.shape[2]):
        state, beams = turn(memory, t, state, beams)
        if (beams := Beams(*beams)).done.any():
            for all_rows, ended in zip(found, beams.ended, strict=True):
                all_rows[live] = ended
            if beams.done.all():
                break
            memory, beams, live = mapped(of_kept, (memory, beams, live))
    return found


def array_turn(
    step: Callable[..., Any], *, end: int, length_penalty: float, banned: Sequence[int]
) -> Callable[..., tuple[Any, Beams]]:
    """For `stepped_search`, where `step(memory, t, state, parents, last, wanted)` is `continued`."""

    def turn(memory: Any, t: int, state: Any, beams: Any) -> tuple[Any, Beams]:
        beams = Beams(*beams)
        wanted = beams.last.shape[1] + 1 + len(banned)
        found, state = step(memory, t, state, beams.parents, beams.last, wanted)
        return state, advance(
            Arrays, t, Candidates(*found), beams, end=end, length_penalty=length_penalty, banned=banned
        )

    return turn


def widened(tensors: Any, width: Tensor) -> Any:
    """Each row of each tensor `width` times over."""
    return tree.map_structure(
        lambda part: _rows(part, ops.arange(ops.shape(part)[0] * width, dtype="int32") // width), tensors
    )


def _rows(tensors: Any, rows: Tensor) -> Any:
    return tree.map_structure(lambda part: backend.gather(part, rows), tensors)
