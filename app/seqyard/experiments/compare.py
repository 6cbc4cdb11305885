"""`seqyard.compare`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

from seqyard.api.load import load
from seqyard.api.run import Run
from seqyard.config.layers import Overrides
from seqyard.errors import InputError
from seqyard.experiments.listing import listed_settings
from seqyard.kinds.protocols import HasUnits
from seqyard.plugin.discovery import Paths
from seqyard.runs.settings import Data
from seqyard.training.bootstrap import FEWEST_UNITS, Breakdown, Difference, Interval, difference
from seqyard.training.scoring import Scoring

LEVEL = 0.05
_SHOWN = 5  # Disagreements


@dataclass
class Compared:
    """One run of a comparison. From `difference` on, each later run is held against the first."""

    run: str
    settings: dict[str, Any]  # Those that differ among the runs
    metrics: dict[str, float]  # Those that compare
    difference: float | None = None
    interval: Interval | None = None  # 95%
    p_value: float | None = None
    verdict: str | None = None  # better, worse, no clear difference, or too few examples
    disagreements: int | None = None  # Examples that it answers otherwise
    examples: list[dict[str, str]] = field(default_factory=list)  # A few of them


@dataclass
class Comparison:
    metric: str
    split: str
    size: str  # Such as "1,000 examples"
    level: float  # What a p-value must be under for a verdict. It is shared among the later runs.
    runs: list[Compared]
    styles: dict[str, str] = field(default_factory=dict, repr=False)  # How each metric is printed


def compare(
    runs: Iterable[Run | str | PathLike[str]],
    split: str = "valid",
    *,
    metric: str | None = None,
    data: Data = (),
    overrides: Overrides = (),
    plugins: Paths = (),
) -> Comparison:
    """Scores runs on the same examples, and tests each against the first by a paired bootstrap.

    `metric` is by default the first run's main one. `data` and `overrides` are as for `Run.evaluate`.

    Raises:
        InputError: the runs have other examples, or their figures mean different things.
    """
    given = [runs] if isinstance(runs, str | PathLike | Run) else list(runs)
    if len(given) < 2:
        raise InputError("compare needs two runs or more.")
    loaded = (run if isinstance(run, Run) else load(run, plugins=plugins) for run in given)
    first, *others = scorings = [Scoring(run, split, data, overrides) for run in loaded]
    chosen = first.main if metric is None else first.metrics.score(metric, "--metric")
    for other in others:
        _require_comparable(first, other, chosen.name, split)
    scored = [scoring.scored(chosen) for scoring in scorings]
    shared = [
        one
        for one, _ in first.metrics.among(scored[0][0], "score")
        if all(one.name in values for values, _ in scored)
        and not any(_unlike(first, s, one.name) for s in others)
    ]
    if chosen not in shared:
        raise InputError(
            f"not every run has a value for {chosen.name} on this data. Choose another --metric."
        )
    rows = [
        Compared(str(scoring.run.path), settings, {one.name: values[one.name] for one in shared})
        for scoring, settings, (values, _) in zip(scorings, _differing(scorings), scored, strict=True)
    ]
    level, base = LEVEL / len(others), scored[0][1]
    for row, (_, breakdown) in zip(rows[1:], scored[1:], strict=True):
        row.difference = row.metrics[chosen.name] - rows[0].metrics[chosen.name]
        found = difference(chosen, base.entries, breakdown.entries)
        row.interval, row.p_value = found or (None, None)
        row.verdict = _verdict(
            row.difference, found, level, chosen.best or first.run.settings.training.best_is
        )
        row.disagreements, row.examples = _disagreements(base, breakdown)
    (unit, size), *_ = first.metrics.among(scored[0][0], "size")
    return Comparison(
        chosen.name, split, f"{size:,} {unit.name}", level, rows, {m.name: m.style for m in shared}
    )


def _require_comparable(first: Scoring, other: Scoring, metric: str, split: str) -> None:
    both, kinds = (
        f"{first.run.path} and {other.run.path}",
        (first.run.task.kind.name, other.run.task.kind.name),
    )
    if kinds[0] != kinds[1]:
        raise InputError(f"{both} do not compare: one is for {kinds[0]}, and the other for {kinds[1]}.")
    if unlike := _unlike(first, other, metric):
        raise InputError(f"the {metric} of {both} does not compare, as they have different {unlike}.")
    if first.fingerprint != other.fingerprint:
        raise InputError(
            f"{both} have different examples in the {split} split ({first.fingerprint.size} and "
            f"{other.fingerprint.size}). Give both the same with --data, or for a task that makes its "
            "own, with --set."
        )


def _unlike(first: Scoring, other: Scoring, metric: str) -> str:
    ours, theirs = (s.data.basis(metric) if isinstance(s.data, HasUnits) else {} for s in (first, other))
    return " and ".join(name for name in ours if ours[name] != theirs.get(name))


def _differing(scorings: Iterable[Scoring]) -> list[dict[str, Any]]:
    each = [listed_settings(s.run.settings) for s in scorings]
    keys = dict.fromkeys(key for settings in each for key in settings)
    keys = {key: None for key in keys if len({json.dumps(settings.get(key)) for settings in each}) > 1}
    return [{key: settings[key] for key in keys if key in settings} for settings in each]


def _verdict(gain: float, found: Difference | None, level: float, best: str | None) -> str:
    if found is None:
        return f"too few examples to tell; it takes {FEWEST_UNITS} independent ones"
    if found.p_value >= level:
        return "no clear difference"
    if best is None:
        return "higher" if gain > 0 else "lower"
    return "better" if (gain > 0) == (best == "highest") else "worse"


def _disagreements(first: Breakdown, other: Breakdown) -> tuple[int | None, list[dict[str, str]]]:
    """Their number, and a few. Those that one of the two has right are preferred."""
    theirs: Mapping[Any, Any] = other.outcomes
    pairs = [(one, theirs[key]) for key, one in first.outcomes.items() if key in theirs]
    differing = [(one, two) for one, two in pairs if one.answer.text != two.answer.text]
    decided = [(one, two) for one, two in differing if one.is_right != two.is_right] or differing
    shown = decided[:: max(1, len(decided) // _SHOWN)][:_SHOWN]
    return len(differing) if pairs else None, [
        {"input": one.line, "expected": one.expected, "first": one.answer.text, "answer": two.answer.text}
        for one, two in shown
    ]
