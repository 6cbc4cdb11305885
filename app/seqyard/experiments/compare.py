"""`seqyard.compare`."""

import json
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from seqyard.api.load import load
from seqyard.api.run import Run
from seqyard.config.layers import Overrides
from seqyard.errors import InputError
from seqyard.experiments.listing import listed_settings
from seqyard.kinds.protocols import HasUnits
from seqyard.plugin.discovery import Paths
from seqyard.runs.folder import RunFolder
from seqyard.runs.settings import Data
from seqyard.spelling import option
from seqyard.training.bootstrap import (
    FEWEST_SEEDS,
    FEWEST_UNITS,
    Breakdown,
    Difference,
    Interval,
    difference,
    difference_of_means,
)
from seqyard.training.scoring import Scoring

LEVEL = 0.05
_SHOWN = 5  # Disagreements

Given = Run | str | PathLike[str]


@dataclass
class Compared:
    """One run, or the seeds of one model. From `difference` on, each later one is held against the first."""

    run: str  # Of several seeds, the first
    settings: dict[str, Any]  # Those that differ among the runs
    metrics: dict[str, float]  # Those that compare, as means over the seeds
    seeds: dict[str, float]  # Each run, with its figure
    difference: float | None = None
    interval: Interval | None = None  # 95%
    p_value: float | None = None
    verdict: str | None = None  # better or worse; of single runs, higher or lower; or why it is neither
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
    runs: Iterable[Given | Sequence[Given]],
    split: str = "valid",
    *,
    metric: str | None = None,
    data: Data = (),
    overrides: Overrides = (),
    plugins: Paths = (),
) -> Comparison:
    """Scores runs on the same examples, and tests each model against the first.

    Runs that differ only in their seed count as one model, unless they are given in different lists or
    folders. A model is called better only from three seeds of each. Single runs are only higher or lower.
    `metric` is by default the first run's main one. `data` and `overrides` are as for `Run.evaluate`.

    Raises:
        InputError: the runs have other examples, or their figures mean different things.
    """
    given = [(place, run) for at, one in enumerate(_listed(runs)) for place, run in _runs_in(at, one)]
    if len(given) < 2:
        raise InputError("compare needs two runs or more.")
    loaded = (run if isinstance(run, Run) else load(run, plugins=plugins) for _, run in given)
    first, *others = scorings = [Scoring(run, split, data, overrides) for run in loaded]
    chosen = first.main if metric is None else first.metrics.score(metric, option("metric"))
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
            f"not every run has a value for {chosen.name} on this data. Choose another {option('metric')}."
        )
    groups = _models([place for place, _ in given], scorings)
    rows = [
        Compared(
            str(scorings[group[0]].run.path),
            settings,
            {one.name: statistics.fmean(scored[at][0][one.name] for at in group) for one in shared},
            {str(scorings[at].run.path): scored[at][0][chosen.name] for at in group},
        )
        for group, settings in zip(
            groups, _differing([[scorings[at] for at in g] for g in groups]), strict=True
        )
    ]
    base, *later = ([scored[at][1] for at in group] for group in groups)
    level, best = LEVEL / len(later), chosen.best or first.run.settings.training.best_is
    for row, seeds in zip(rows[1:], later, strict=True):
        row.difference = gain = row.metrics[chosen.name] - rows[0].metrics[chosen.name]
        if len(base) == len(seeds) == 1:
            found = difference(chosen, base[0].entries, seeds[0].entries)
            row.verdict = _verdict(gain, found, level, None)
            row.disagreements, row.examples = _disagreements(base[0], seeds[0])
        elif min(len(base), len(seeds)) < FEWEST_SEEDS:
            found, row.verdict = None, f"too few seeds to tell; it takes {FEWEST_SEEDS} of each"
        else:
            found = difference_of_means(chosen, *([one.entries for one in group] for group in (base, seeds)))
            row.verdict = _verdict(gain, found, level, best)
        row.interval, row.p_value = found or (None, None)
    (unit, size), *_ = first.metrics.among(scored[0][0], "size")
    return Comparison(
        chosen.name, split, f"{size:,} {unit.name}", level, rows, {m.name: m.style for m in shared}
    )


def _listed(runs: Any) -> list[Any]:
    return [runs] if isinstance(runs, str | PathLike | Run) else list(runs)


def _runs_in(at: int, given: Given | Sequence[Given]) -> list[tuple[int | None, Given]]:
    """Each with the number of the list or the folder that it came in, if it came in one."""
    if isinstance(given, Run):
        return [(None, given)]
    if not isinstance(given, str | PathLike):
        return [(at, run) for run in given]
    path = Path(given).expanduser()
    inside = [] if RunFolder(path).exists() else sorted(path.glob("*/run.json"))
    return [(at, manifest.parent) for manifest in inside] or [(None, given)]


def _models(places: Sequence[int | None], scorings: Sequence[Scoring]) -> list[list[int]]:
    """The numbers of the runs that are seeds of one model. If all are, each stands alone."""
    groups: dict[str, dict[int, int]] = {}
    for at, (place, scoring) in enumerate(zip(places, scorings, strict=True)):
        settings = listed_settings(scoring.run.settings)
        seed = settings.pop("training.seed")
        # Rows from Python are kept in each run's own folder.
        settings["data"] = scoring.run.manifest.own_data or settings["data"]
        key = json.dumps([place, settings], sort_keys=True)
        while seed in groups.get(key, ()):  # The same seed again is no new evidence.
            key += "+"
        groups.setdefault(key, {})[seed] = at
    if len(groups) == 1:
        return [[at] for at in range(len(scorings))]
    return [list(group.values()) for group in groups.values()]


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
            f"{other.fingerprint.size}). Give both the same with {option('data')}, or for a task that "
            f"makes its own, with {option('overrides')}."
        )


def _unlike(first: Scoring, other: Scoring, metric: str) -> str:
    ours, theirs = (s.data.basis(metric) if isinstance(s.data, HasUnits) else {} for s in (first, other))
    return " and ".join(name for name in ours if ours[name] != theirs.get(name))


def _differing(models: Sequence[Sequence[Scoring]]) -> list[dict[str, Any]]:
    each = [listed_settings(seeds[0].run.settings) for seeds in models]
    if any(len(seeds) > 1 for seeds in models):
        each = [{key: one[key] for key in one if key != "training.seed"} for one in each]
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
