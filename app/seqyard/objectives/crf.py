"""A linear-chain conditional random field (Lafferty et al. 2001).

    P(y | x) is proportional to exp(sum of emissions[t, y[t]] + transitions[y[t-1], y[t]])

Read from the end, P(y | x) is the product of P(y[t] | y[t+1], x), and each of those is a softmax over
alpha[t] + transitions[:, y[t+1]], with alpha from the forward algorithm. So the loss is a cross-entropy at
each step. It has the usual masking and assertions, and loses no digits however long a sentence is.
"""

from typing import Any

from keras import ops

from seqyard.backend import Tensor, reversed_rows, scan
from seqyard.data.batch import Array
from seqyard.objectives.base import Loss, Tensors, scored_only
from seqyard.objectives.cross_entropy import CrossEntropy

_FORBIDDEN = -1e7
_FLOOR = 1e-20  # Under a logarithm


class CRF(CrossEntropy):
    """The outputs are the emissions `[B, T, C]`, alone or in a pair with the transitions `[C + 1, C + 1]`.

    The last row of those is from the start of a sentence, and the last column to its end. The targets are
    `labels` `[B, T]` and `steps` `[B]`.

    Args:
        allowed: the transitions that may occur, if not all may. No answer has another.
    """

    averaging = "plain"  # A path then has the geometric mean of its probabilities.

    def __init__(self, allowed: Array | None = None) -> None:
        super().__init__()
        self._allowed = allowed

    def __call__(self, outputs: Tensor, targets: Tensors, weights: Tensors, training: bool = False) -> Loss:
        emissions, transitions = self._scores(outputs)
        if transitions is None:
            return super().__call__(emissions, targets, weights)
        mask, labels, classes = weights["labels"], targets["labels"], emissions.shape[-1]
        step, last = ops.arange(ops.shape(labels)[1], dtype="int32"), targets["steps"][:, None] - 1
        counts = (step <= last) & ops.any(mask > 0, axis=1, keepdims=True)
        alpha = _forward(scored_only(emissions, ops.cast(counts, "float32")), transitions)
        following = ops.pad(ops.where(mask > 0, labels, -1)[:, 1:], [[0, 0], [0, 1]], constant_values=-1)
        following = ops.one_hot(ops.where(ops.equal(step, last), classes, following), classes + 1)
        return super().__call__(
            alpha + ops.matmul(following, ops.transpose(transitions[:-1])), targets, weights
        )

    def best_path(self, outputs: Tensor, steps: Tensor) -> Tensor:
        """Viterbi's search: the likeliest tags `[B, T]`, and -1 after each row's `steps`."""
        emissions, transitions = self._scores(outputs)
        real = ops.arange(ops.shape(emissions)[1], dtype="int32") < steps[:, None]
        if transitions is None:
            return ops.where(real, ops.cast(ops.argmax(emissions, axis=-1), "int32"), -1)

        def extend(before: Any, emitted: Tensor) -> Any:
            best = before[1] + emitted
            best = ops.maximum(best - ops.max(best, axis=1, keepdims=True), _FORBIDDEN)
            return best, ops.max(best[:, :, None] + transitions[:-1, :-1], axis=1)

        def choose(following: Tensor, best: Tensor) -> Tensor:
            into = ops.take(ops.transpose(transitions[:-1]), following, axis=0)
            return ops.cast(ops.argmax(best + into, axis=1), "int32")

        best = _sweep(extend, emissions, transitions)
        ends = ops.full_like(steps, emissions.shape[-1])
        backwards = scan(choose, ends, ops.swapaxes(reversed_rows(best, steps), 0, 1))
        return ops.where(real, reversed_rows(ops.transpose(backwards), steps), -1)

    def _scores(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        emissions, transitions = outputs if isinstance(outputs, tuple | list) else (outputs, None)
        if self._allowed is not None:
            transitions = ops.where(self._allowed, 0.0 if transitions is None else transitions, _FORBIDDEN)
        return ops.cast(emissions, "float32"), transitions


def _forward(emissions: Tensor, transitions: Tensor) -> Tensor:
    """`[B, T, C]`: up to a constant a step, the log of the total score of the paths that end in each tag."""
    factors = ops.exp(transitions[:-1, :-1])

    def extend(before: Any, emitted: Tensor) -> Any:
        alpha = before[1] + emitted
        return alpha, ops.log(ops.matmul(ops.softmax(alpha), factors) + _FLOOR)

    return _sweep(extend, emissions, transitions)


def _sweep(extend: Any, emissions: Tensor, transitions: Tensor) -> Tensor:
    """`extend` gives a step's scores, which are stacked, and what they pass on to each tag of the next."""
    start = ops.zeros_like(emissions[:, 0]) + transitions[-1, :-1]
    return ops.swapaxes(scan(extend, (start, start), ops.swapaxes(emissions, 0, 1))[0], 0, 1)
