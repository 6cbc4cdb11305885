"""The three things that a text can be given: one label, several, or a number.

Each turns a plugin's targets into arrays, and a model's outputs into answers.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.tables.cells import as_number
from seqyard.kinds.predictor import Answer

LabelType = Literal["one", "several", "number"]
Given = str | tuple[str, ...]  # A target as it was read

_SEPARATORS = (",", "|", ";")
_WHOLE = re.compile(r"-?\d+(\.0)?")
_FEW_CLASSES = 20
_FEWEST_SHOWN = 5  # Of the probabilities of several labels


@dataclass
class OneLabel:
    names: list[str] = field(default_factory=list)

    def fit(self, targets: Sequence[Given]) -> None:
        names = {name for target in targets for name in self._parts(target)}
        are_whole = all(map(_WHOLE.fullmatch, names))  # pandas writes 1.0 in a column that has a gap.
        self.names = (
            sorted({n.removesuffix(".0") for n in names}, key=lambda n: (int(n), n))
            if are_whole
            else sorted(names)
        )

    def read(self, given: Given) -> Any:
        """The target in its final form, or None if there is none. Raises ValueError."""
        parts = self._parts(given)
        if len(parts) > 1:
            raise ValueError(f"found the labels {list(parts)}, and params.label_type is 'one'.")
        return self._known(parts[0]) if parts else None

    def listed(self, target: Any) -> Sequence[str]:
        return (target,)

    def written(self, target: Any) -> str:
        return str(target)

    def encode(self, targets: Sequence[Any]) -> tuple[Array, Array]:
        """The labels and the mask. The loss cannot score a label that the model has no output for."""
        ids = np.array([self.ids.get(target, -1) for target in targets], np.int32)
        return ids, ids >= 0

    def answers(self, logits: Array, count: int) -> list[Answer]:
        logs = logits.astype(np.float64) - np.logaddexp.reduce(logits.astype(np.float64))
        return [_answer(self.names[at], logs[at]) for at in np.argsort(-logs, kind="stable")[:count]]

    @cached_property
    def ids(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    def _parts(self, given: Given) -> Sequence[str]:
        return [part for part in ([given] if isinstance(given, str) else given) if part]

    def _known(self, name: str) -> str:
        return (
            name.removesuffix(".0") if name not in self.ids and name.removesuffix(".0") in self.ids else name
        )


@dataclass
class SeveralLabels(OneLabel):
    """Each label is a yes or a no of its own."""

    separator: str | None = None  # Within a cell
    may_be_empty: bool = True

    def fit(self, targets: Sequence[Given]) -> None:
        super().fit(targets)
        self.may_be_empty = not all(map(self._parts, targets))

    def read(self, given: Given) -> tuple[str, ...]:
        names = set(map(self._known, self._parts(given)))
        return tuple(sorted(names, key=lambda name: (self.ids.get(name, len(self.ids)), name)))

    def listed(self, target: tuple[str, ...]) -> Sequence[str]:
        return target

    def written(self, target: Sequence[str]) -> str:
        return self.joiner.join(target)

    def encode(self, targets: Sequence[Any]) -> tuple[Array, Array]:
        labels = np.zeros((len(targets), len(self.names)), np.int32)
        for row, target in enumerate(targets):
            labels[row, [self.ids[name] for name in target if name in self.ids]] = 1
        return labels, np.ones(labels.shape)

    def answers(self, logits: Array, count: int) -> list[Answer]:
        """The likeliest sets. They differ from the first only in the decisions that are least sure."""
        logits = logits.astype(np.float64)
        sets = [(-np.logaddexp(0, -np.abs(logits)).sum(), frozenset(np.flatnonzero(logits > 0).tolist()))]
        for at in np.argsort(np.abs(logits), kind="stable")[:count].tolist():
            sets += [(log - abs(logits[at]), ids ^ {at}) for log, ids in sets]
            sets = sorted(sets, key=lambda found: -found[0])[: count + 1]
        shown = np.argsort(-logits, kind="stable")[: max(_FEWEST_SHOWN, len(sets[0][1]))]
        each = {self.names[at]: math.exp(-np.logaddexp(0, -logits[at])) for at in shown}
        named = [
            (log, [self.names[at] for at in sorted(ids)]) for log, ids in sets if ids or self.may_be_empty
        ]
        return [
            _answer(self.written(names), log, labels=names, probabilities=each)
            for log, names in named[:count]
        ]

    @cached_property
    def joiner(self) -> str:
        return self.separator or next((mark for mark in _SEPARATORS if mark not in "".join(self.names)), "\t")

    def _parts(self, given: Given) -> Sequence[str]:
        parts = (
            given.split(self.separator)
            if self.separator and isinstance(given, str)
            else super()._parts(given)
        )
        return [part.strip() for part in parts if part.strip()]


@dataclass
class Number:
    """The model works in z-scores, and answers in the targets' own units."""

    center: float | None = None
    spread: float = 1.0

    def fit(self, targets: Sequence[Given]) -> None:
        """Its scale waits until some examples have been held out."""

    def read(self, given: Given) -> float | None:
        value = as_number(given, "," if "." not in given else ".") if isinstance(given, str) else None
        if value is None:
            raise ValueError(f"wanted a number; found {given!r}. For labels, set params.label_type=one.")
        return None if math.isnan(value) else value

    def listed(self, target: float) -> Sequence[str]:
        return ()

    def written(self, target: float) -> str:
        """To a thousandth of the targets' spread."""
        return f"{target:.{max(0, 3 - math.floor(math.log10(self.spread)))}f}"

    def encode(self, targets: Sequence[float]) -> tuple[Array, Array]:
        return ((np.array(targets) - (self.center or 0)) / self.spread).astype(np.float32), np.ones(
            len(targets)
        )

    def answers(self, output: Array, count: int) -> list[Answer]:
        value = float(output) * self.spread + (self.center or 0)
        return [Answer(self.written(value)).told(value=value)]


Labels = OneLabel | Number
LABELS: dict[str, type[Labels]] = {"one": OneLabel, "several": SeveralLabels, "number": Number}


def type_of(targets: Sequence[Given], separator: str | None) -> LabelType:
    """Whole numbers are classes, since that is how many data sets name theirs, unless they seldom repeat."""
    if separator or any(not isinstance(target, str) and len(target) != 1 for target in targets):
        return "several"
    distinct = {target if isinstance(target, str) else target[0] for target in targets}
    values = [as_number(text, "," if "." not in text else ".") for text in distinct]
    if None in values:
        return "one"
    is_varied = len(values) > max(_FEW_CLASSES, len(targets) / 3)
    return "number" if is_varied or any(value and value % 1 > 0 for value in values) else "one"


def separator_in(targets: Sequence[Given]) -> str | None:
    """The mark that parts several labels in a cell, if most of what it parts also occurs alone."""
    cells = Counter(target for target in targets if isinstance(target, str))
    for mark in _SEPARATORS:
        parts = {part.strip() for cell in cells if mark in cell for part in cell.split(mark)}
        # Among numbers, a comma may as well be a decimal point.
        is_decimal = mark == "," and all(re.fullmatch(r"-?\d*(,\d+)?", cell) for cell in cells)
        if 2 * len(parts & cells.keys()) > len(parts) and not is_decimal:
            return mark
    return None


def _answer(text: str, log_probability: float, **details: Any) -> Answer:
    probability = math.exp(log_probability)
    return Answer(text, probability, float(log_probability)).told(probability=probability, **details)
