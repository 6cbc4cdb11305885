"""Precision, recall and F1 for each class, and the table of them."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence, Set
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from seqyard.kinds.metrics import Metric, Results, Tally

_MOST_ROWS = 20


class Hit(NamedTuple):
    """One label, tag or span that was answered, or expected, or both."""

    name: str
    answered: bool
    expected: bool


def hits(answered: Set[Any], expected: Set[Any], name: Callable[[Any], str] = str) -> Iterator[Hit]:
    items: Set[Hashable] = answered | expected
    return (Hit(name(item), item in answered, item in expected) for item in items)


def overall(score: str, found: Sequence[Hit]) -> float:
    """`precision`, `recall` or `f1`, over all classes together."""
    outcomes: Counter[tuple[bool, ...]] = Counter()
    for hit, count in Counter(found).items():
        outcomes[hit[1:]] += count
    return _scores(outcomes)[score]


def macro_f1(found: Sequence[Hit]) -> float:
    """The mean over the classes that were answered or expected."""
    return fmean(scores["f1"] for scores in by_class(found).values())


def tally_of(score: Callable[[Any], float], groups: Sequence[Iterable[Hit]]) -> Tally:
    """`score` is `overall` or `macro_f1`, which also take a `Counter` of hits."""
    counters = [Counter(group) for group in groups]
    kinds = sorted(set().union(*counters))
    counts = np.array([[counter[hit] for hit in kinds] for counter in counters])
    return Tally(counts, lambda sums: score(+Counter(dict(zip(kinds, sums.tolist(), strict=True)))))


def by_class(found: Iterable[Hit]) -> dict[str, dict[str, float]]:
    counts: dict[str, Counter[tuple[bool, ...]]] = {}
    for hit, count in sorted(Counter(found).items()):
        counts.setdefault(hit.name, Counter())[hit[1:]] = count
    return {name: _scores(outcomes) for name, outcomes in counts.items()}


def per_class(totals: Callable[[Results], Iterable[Hit]], applies: Any = None) -> Metric:
    short = partial(_table, most=_MOST_ROWS)
    return Metric("per_class", totals, by_class, role="detail", text=short, full_text=_table, applies=applies)


def _scores(outcomes: Mapping[Any, int]) -> dict[str, float]:
    right = outcomes[True, True]
    answered, expected = right + outcomes[True, False], right + outcomes[False, True]
    return {
        "precision": right / (answered or 1),
        "recall": right / (expected or 1),
        "f1": 2 * right / (answered + expected or 1),
        "support": expected,
    }


def _table(classes: Mapping[str, Mapping[str, float]], most: int | None = None) -> str:
    names, last = list(classes), []
    if most and len(names) > most:
        names = sorted(names, key=lambda name: (classes[name]["f1"], -classes[name]["support"]))[:most]
        last = [f"These are the {most} worst of {len(classes):,}. TensorBoard and --json have them all."]
    rows = [
        "{precision:9.1%}  {recall:6.1%}  {f1:6.1%}  {support:7,}  ".format(**classes[name]) + name
        for name in names
    ]
    return "\n".join(["", "precision  recall      f1  support", *rows, *last])
