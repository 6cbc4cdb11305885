"""How likely a span is: the share of the CRF's total score that the paths with exactly that span have.

The forward pass sums the scores of all paths up to a token, and beside that those of the paths which have the
answered span so far. The backward pass sums the ways to go on (Culotta and McCallum 2004). A temperature
divides all scores first, and is fitted on validation data.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, islice
from typing import Any, NamedTuple

import numpy as np

from seqyard.data.batch import Array
from seqyard.kinds.tag.spans import Rules

_LOWEST = -100.0  # Of a score beside the best, so that no sum of paths is rounded to 0
_TEMPERATURES = (0.5, 12.0)
_TRIALS = 10


class Scores(NamedTuple):
    """A batch's likeliest tags, with the scores that they were chosen by. Every part has the batch's rows."""

    tags: Any  # [B, T], with -1 after a sentence's end
    emissions: Any  # [B, T, C]
    temperature: Any  # [B, 1]
    transitions: Any = None  # [B, 1, C + 1, C + 1], if the model has learnt any


def _scan(step: Callable[..., Any], inputs: Sequence[Array], start: Sequence[Array]) -> list[Array]:
    """As `tf.scan`, for tuples."""
    states = islice(accumulate(zip(*inputs, strict=True), step, initial=start), 1, None)
    return [np.stack(parts) for parts in zip(*states, strict=True)]


def span_probabilities(scores: Scores, rules: Rules, xp: Any = np, scan: Any = _scan) -> Any:
    """`[B, T]`. At the last token of each span that the tags mark, the probability of that span.

    A SavedModel gives TensorFlow's `xp` and `scan`. The ends of a sentence are one more tag, which
    every step after the last token has.
    """
    edge, temperature = len(rules.allowed) - 1, xp.asarray(scores.temperature, "float64")[0, 0]

    def factors(logs: Any) -> Any:
        return xp.exp(xp.maximum(logs / temperature, _LOWEST))

    learnt = np.zeros(rules.allowed.shape) if scores.transitions is None else scores.transitions[0, 0]
    links = factors(xp.asarray(learnt - xp.max(learnt), "float64")) * rules.allowed.astype(float)
    within = links * rules.continues.astype(float)
    apart = links - within

    tags = xp.pad(xp.transpose(scores.tags) + 1, [[1, 1], [0, 0]], "constant") - 1  # [T + 2, B]
    tags = xp.where(tags < 0, edge, tags)
    is_edge, only_edge = xp.equal(tags, edge)[1:, :, None], np.eye(edge + 1)[edge]
    logs = xp.asarray(xp.transpose(scores.emissions, [1, 0, 2]), "float64")
    emitted = xp.pad(
        factors(logs - xp.max(logs, axis=2, keepdims=True)), [[0, 1], [0, 0], [0, 1]], "constant"
    )
    emitted = xp.where(is_edge, only_edge, emitted)  # [T + 1, B, C + 1]
    goes_on = xp.take(rules.continues.ravel(), tags[:-1] * (edge + 1) + tags[1:], axis=0)[..., None]

    def forward(before: Any, step: Any) -> Any:
        (every, own), (emitted, goes_on, tag) = before, step
        beginning = every @ apart
        every = (beginning + every @ within) * emitted
        own = xp.where(goes_on, own @ within, beginning) * emitted
        total = xp.sum(every, axis=1, keepdims=True)
        return every / total, xp.where(xp.take(rules.same_type, tag, axis=0), own / total, 0.0)

    def backward(after: Any, step: Any) -> Any:
        rest = after[0] @ xp.transpose(links) * step[0]
        return (rest / xp.sum(rest, axis=1, keepdims=True),)

    ends = emitted[-1]
    every, own = scan(forward, (emitted[:-1], goes_on[:-1], tags[1:-1]), (ends, ends))
    rest = scan(backward, (emitted[:0:-1],), (ends,))[0][::-1]  # [T, B, C + 1], from the next token on
    ended, any_way = (xp.sum(paths @ to * rest, axis=2) for paths, to in ((own, apart), (every, links)))
    return xp.transpose(xp.minimum(ended / any_way, 1.0))


def fitted_temperature(probabilities: Callable[[float], Array], is_right: Array) -> float:
    """The one at which the answered spans' `probabilities` best tell which are right, by cross-entropy.

    As in Platt's method, each is doubted once in N + 2, or a few right spans would make all spans certain.
    """
    doubt = 1 / (len(is_right) + 2)
    wanted = np.where(is_right, 1 - doubt, doubt)

    def loss(log_temperature: float) -> float:
        found = np.clip(probabilities(math.exp(log_temperature)), 1e-12, 1 - 1e-12)
        return float(-np.mean(wanted * np.log(found) + (1 - wanted) * np.log1p(-found)))

    # A golden-section search, in which `best` is the nearer of the two inner points to `near`
    (near, far), share = map(math.log, _TEMPERATURES), (3 - math.sqrt(5)) / 2
    least = loss(best := near + share * (far - near))
    for _ in range(_TRIALS):
        if (found := loss(other := far + share * (near - far))) < least:
            near, best, least = best, other, found
        else:
            near, far = other, near
    return math.exp(best)
