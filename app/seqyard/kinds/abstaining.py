"""Giving no answer where the model is unsure, and choosing the probability under which to do so."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from seqyard.data.batch import Array
from seqyard.kinds.metrics import Metric, Results
from seqyard.kinds.predictor import Answer

ABSTAINING = "abstaining"
_SHARES = (1.0, 0.95, 0.9, 0.8, 0.7, 0.5)
_PRECISIONS = (0.9, 0.95, 0.99)
_Z = 1.645  # For 95% confidence, on one side
_STEPS = 10_000  # Thresholds have four decimals, so the one that is printed is the one that was tried.
_HEADINGS = {
    "answered": "answered",
    "precision": "precision",
    "known_right": "known right",
    "unknown_rejected": "unknown rejected",
}


class Claim(NamedTuple):
    """One label or span that the model has answered."""

    probability: float
    is_right: bool
    is_known: bool = True  # Whether the model has the label that was expected


def one_label(answers: list[Answer], min_probability: float) -> list[Answer]:
    """Those that are likely enough, or else a blank answer that tells the best guess."""
    kept = [one for one in answers if (one.score or 0) >= min_probability]
    if kept:
        return [replace(one, details={**(one.details or {}), "abstained": False}) for one in kept]
    best = answers[0]
    return [
        replace(best, text="", details={**(best.details or {}), "abstained": True, "best_guess": best.text})
    ]


def _answers(results: Results) -> Iterable[Claim]:
    return (Claim(outcome.answer.score or 0, outcome.is_right) for outcome in results.outcomes)


def metric(applies: Callable[[Any], Any], claims: Callable[[Results], Iterable[Claim]] = _answers) -> Metric:
    """Training reports nothing of it. `evaluate` gives it its value, which is `thresholds`."""
    return Metric(ABSTAINING, claims, lambda _: None, role="detail", text=_table, applies=applies)


def thresholds(
    claims: Sequence[Claim], precision: float | None = None, min_probability: float | None = None
) -> list[dict[str, Any]]:
    """For each of several goals, the `min_probability` that meets it, and what that gives on these claims.

    A goal that cannot be met has None.
    """
    probabilities, is_right, is_known = map(np.array, zip(*sorted(claims), strict=True))
    tried = np.unique(np.floor(probabilities * _STEPS)) / _STEPS
    tried[0] = 0

    def counted(which: Array, at: Any) -> Any:
        """How many of `which` are answered at a threshold, or at each of many."""
        return np.append(np.cumsum(which[::-1])[::-1], 0)[np.searchsorted(probabilities, at)]

    def row(goal: str, at: Any) -> dict[str, Any]:
        if at is None:
            return {"goal": goal, "min_probability": None}
        given, right = counted(every, at), counted(is_right, at)
        figures = {"min_probability": at, "answered": given / len(claims)}
        figures |= {"precision": right / given} if given else {}
        if unknown := np.sum(~is_known):
            figures["known_right"] = right / max(1, np.sum(is_known))
            figures["unknown_rejected"] = 1 - counted(~is_known, at) / unknown
        return {"goal": goal, **{name: float(value) for name, value in figures.items()}}

    every = np.ones(len(claims), bool)
    given, right = counted(every, tried), counted(is_right, tried)
    rows = [row(f"answer {share:.0%}", tried[given >= share * len(claims)][-1]) for share in _SHARES]
    for wanted in _PRECISIONS if precision is None else [precision]:
        reached = tried[_lower_bound(right, given) >= wanted]
        rows.append(row(f"precision {100 * wanted:g}%", min(reached, default=None)))
    if not is_known.all():
        rows.append(row("reject unknown", tried[np.argmax(right - counted(~is_known, tried))]))
    return rows if min_probability is None else [*rows, row("as given", min_probability)]


def _lower_bound(right: Array, given: Array) -> Array:
    """Of the precision on new data (Wilson 1927). The precision that was seen is too high half the time."""
    spread = _Z * np.sqrt(right * (given - right) / given + _Z**2 / 4)
    return np.asarray((right + _Z**2 / 2 - spread) / (given + _Z**2))


def _table(rows: Sequence[Mapping[str, Any]]) -> str:
    headings = {name: heading for name, heading in _HEADINGS.items() if name in rows[0]}
    lines = ["", "  ".join([f"{'goal':<16}", "min probability", *headings.values()])]
    for row in rows:
        if row["min_probability"] is None:
            cells = ["none: too few examples, or too many mistakes, to be sure of it"]
        else:
            shares = (
                f"{row[name]:{len(text)}.1%}" if name in row else " " * len(text)
                for name, text in headings.items()
            )
            cells = [f"{row['min_probability']:15.4f}", *shares]
        lines.append("  ".join([f"{row['goal']:<16}", *cells]))
    return "\n".join(lines)
