"""The metrics of tasks of batches. Which of them a task has depends on its target."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from seqyard.data.batch import Array
from seqyard.kinds.base import AnswerFormat
from seqyard.kinds.examples.labels import CALIBRATION_ERROR, DETAILS, MACRO_F1
from seqyard.kinds.examples.objectives import objective_for
from seqyard.kinds.examples.preprocessor import target_in
from seqyard.kinds.metrics import EXAMPLES, LOSS, TOKENS, Metric, Results, by_level, ratio


def _pairs(results: Results) -> Iterator[tuple[Array, Array]]:
    """Each scored example's answer and expected answer."""
    batch, chosen = results.batch, _chosen(results)
    for row in np.flatnonzero(batch.scored_rows()):
        yield batch.answer(chosen, row), batch.answer(batch.labels, row)


def _random_pairs(data: Any, batch: Any) -> Iterator[tuple[Array, Array]]:
    """A random answer to each scored example, and the expected answer."""
    labels, rng = batch.labels, np.random.default_rng(0)
    if _form(data) == "floats":
        guesses = labels + rng.normal(0, labels.std() or 1, labels.shape)
    else:
        guesses = rng.integers(0, max(2, labels.max() + 1), labels.shape)
    for row in np.flatnonzero(batch.scored_rows()):
        yield batch.answer(guesses, row), batch.answer(labels, row)


def _chosen(results: Results) -> Array:
    return np.asarray(results.predictor.data.chosen(results.predictions))


def _trivial(results: Results) -> Array:
    return np.asarray(results.predictor.data.fitted["trivial"])


def _form(data: Any) -> str:
    return target.form if (target := target_in(data.fitted)) else "classes"


def _has(*forms: str) -> Callable[[Any], bool]:
    return lambda data: _form(data) in forms


def _is_stepwise(data: Any) -> bool:
    target = target_in(data.fitted)
    return target is None or (target.form == "classes" and target.per_step)


def _is_labelled(data: Any) -> bool:
    return _form(data) == "classes" and not _is_stepwise(data)


def _has_quantiles(data: Any) -> bool:
    target = target_in(data.fitted)
    return _form(data) == "floats" and hasattr(objective_for(data.task.objective, target, 0), "quantiles")


def _has_trivial(data: Any) -> bool:
    return "trivial" in data.fitted


def _missed(results: Results) -> list[bool]:
    """For each scored example, whether any of its outputs is wrong."""
    batch = results.batch
    if results.predictor.data.form == "unaligned":
        return [not np.array_equal(*pair) for pair in _pairs(results)]
    wrong = (batch.mask > 0) & (_chosen(results) != batch.labels)
    return list(wrong.reshape(len(batch), -1).any(axis=1)[batch.scored_rows()])


def _missed_by_level(results: Results) -> Iterable[tuple[float, bool]]:
    levels = results.batch.difficulty
    return () if levels is None else zip(levels[results.batch.scored_rows()], _missed(results), strict=True)


def _right_by_level(results: Results) -> Iterable[tuple[float, float, int]]:
    """Each example's difficulty, its token accuracy, and its number of scored tokens."""
    if (batch := results.batch).difficulty is None:
        return ()
    scored = batch.mask.reshape(len(batch), -1) > 0
    right = scored & (_chosen(results) == batch.labels).reshape(len(batch), -1)
    rows = zip(batch.difficulty, right.sum(axis=1), scored.sum(axis=1), strict=True)
    return ((level, hits / count, count) for level, hits, count in rows if count)


def _mean_of(measure: Callable[[Array, Array], Array], answers: Callable[[Results], Array]) -> Any:
    """The totals of `measure(answers, labels)` over the scored places."""

    def totals(results: Results) -> list[tuple[float, int]]:
        scored = results.batch.mask > 0
        return [(measure(answers(results), results.batch.labels)[scored].sum(dtype=np.float64), scored.sum())]

    return totals


def _edits(results: Results) -> Iterator[tuple[int, int]]:
    from rapidfuzz.distance import Levenshtein

    return ((Levenshtein.distance(a.tolist(), b.tolist()), len(b)) for a, b in _pairs(results))


def _covered(results: Results) -> list[tuple[int, int]]:
    labels, scored = results.batch.labels, results.batch.mask > 0
    inside = (results.predictions[..., 0] <= labels) & (labels <= results.predictions[..., -1])
    return [(int(inside[scored].sum()), int(scored.sum()))]


def _squared(answers: Array, labels: Array) -> Array:
    return np.asarray(np.square(answers - labels.astype(np.float64)))


def _accuracy(name: str, applies: Callable[[Any], bool]) -> tuple[Metric, Metric]:
    wrong = _mean_of(np.not_equal, _chosen)
    metric = Metric(name, wrong, lambda totals: 1 - ratio(totals), "highest", ".2%", applies=applies)
    return metric, metric.trivially("the commonest class", _mean_of(np.not_equal, _trivial), _has_trivial)


_SYMBOL_ERROR = Metric("symbol_error", _edits, best="lowest", style=".2%", applies=_has("unaligned"))
_MSE = Metric("mse", _mean_of(_squared, _chosen), best="lowest", applies=_has("floats"))

ANSWERS = AnswerFormat(_pairs, _random_pairs)
METRICS = (
    *_accuracy("accuracy", _is_labelled),
    MACRO_F1,
    CALIBRATION_ERROR,
    _SYMBOL_ERROR,
    _SYMBOL_ERROR.trivially("an empty answer", lambda r: ((len(b), len(b)) for _, b in _pairs(r))),
    _MSE,
    _MSE.trivially("the training mean", _mean_of(_squared, _trivial), _has_trivial),
    Metric("mae", _mean_of(lambda a, b: np.abs(a - b), _chosen), best="lowest", applies=_has("floats")),
    Metric("coverage", _covered, style=".1%", applies=_has_quantiles),
    Metric(
        "sequence_error",
        lambda r: ((miss, 1) for miss in _missed(r)),
        best="lowest",
        style=".2%",
        applies=_has("classes", "unaligned"),
    ),
    *_accuracy("token_accuracy", _is_stepwise),
    LOSS,
    EXAMPLES,
    TOKENS,
    by_level(
        "by_difficulty",
        "error by difficulty",
        ".1%",
        totals=_missed_by_level,
        tag="error_by_difficulty",
        applies=_has("classes", "unaligned"),
    ),
    by_level(
        "token_accuracy_by_difficulty",
        "token accuracy by difficulty",
        ".1%",
        totals=_right_by_level,
        applies=_is_stepwise,
    ),
    *DETAILS,
)
