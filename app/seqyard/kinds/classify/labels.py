"""The three things that a text can be given: one label, several, or a number.

Each turns a plugin's targets into arrays, and a model's outputs into answers.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from seqyard.data.batch import Array
from seqyard.data.labelled_files import SEMICOLONS
from seqyard.data.reading import chosen_columns, has_first_rules, listed, note
from seqyard.data.values import Where
from seqyard.data.values.labels import (
    Given,
    as_flags,
    as_label,
    bracketed_items,
    commonest_spellings,
    ends_labels,
    label_key,
    missing_labels,
    multi_hot_length,
    separator_in,
    split_labels,
)
from seqyard.data.values.numbers import (
    Mark,
    certain_mark,
    decimal_mark,
    is_number,
    read_number,
    read_numbers,
    require_one_unit,
)
from seqyard.errors import InputError
from seqyard.kinds.abstaining import one_label
from seqyard.kinds.predictor import Answer
from seqyard.plugin.params import Params

LabelType = Literal["one", "several", "number"]

_WHOLE = re.compile(r"-?\d+(\.0)?")
_FEW_CLASSES = 20
_FEWEST_SHOWN = 5  # Of the probabilities of several labels
_JOINERS = (",", "|", ";")


class LabelParams(Params):
    """How the targets are read, where that cannot be told from them."""

    label_type: Literal["auto", LabelType] = "auto"
    label_separator: Annotated[str, Field(min_length=1)] | None = None
    case_sensitive_labels: bool = False
    decimal: Mark | None = None


@dataclass
class OneLabel:
    """A run that was stored without one of these fields reads as that field's default does."""

    names: list[str] = field(default_factory=list)
    ignores_case: bool = False
    missing: list[str] = field(default_factory=list)  # Cells that hold no label, such as #N/A
    is_multi_hot: bool = False  # Whether a cell has a 0 or a 1 for each of the names
    in_brackets: bool = False  # Whether a cell is a list, such as {a, b}

    def fit(self, targets: Sequence[Given]) -> None:
        if self.is_multi_hot:
            self.names = list(map(str, range(multi_hot_length(targets) or 0)))
            return
        self.missing = missing_labels({name for target in targets for name in self._parts(target)})
        found = [name for target in targets for name in self._parts(target)]
        spellings = commonest_spellings(found) if self.ignores_case else {name: name for name in found}
        if merged := [f"{other!r} as {name!r}" for other, name in spellings.items() if other != name]:
            note(f"Spellings of one label are read alike: {listed(merged, 4)}")
        names = set(map(str, spellings.values()))
        are_whole = all(map(_WHOLE.fullmatch, names))  # pandas writes 1.0 in a column that has a gap.
        self.names = (
            sorted({n.removesuffix(".0") for n in names}, key=lambda n: (int(n), n))
            if are_whole
            else sorted(names)
        )

    def read(self, targets: Sequence[Given], where: Where, decimal: Mark | None, training: bool) -> list[Any]:
        """A split's targets in their final form, with None where there is none."""
        found = []
        for row, given in enumerate(targets):
            try:
                found.append(self._target([self._known(part) for part in self._parts(given)], given))
            except ValueError as error:
                raise InputError(f"{where(row)}: {error}") from None
        return found

    def with_those_of(self, targets: Sequence[Given], where: Where) -> Self:
        """A copy that also has the labels of `targets`, after its own."""
        if self.is_multi_hot:
            return replace(
                self, names=list(map(str, range(max(len(self.names), multi_hot_length(targets) or 0))))
            )
        unknown = [tuple(p for p in self._parts(t) if self._known(p) not in self.ids) for t in targets]
        found = OneLabel(ignores_case=self.ignores_case)
        found.fit(unknown)
        grown = replace(self, names=[*self.names, *found.names], missing=[*self.missing, *found.missing])
        for row, name in ((row, name) for row, names in enumerate(unknown) for name in names):
            parts = re.split(r"\s*[,|;]\s*", name)
            if parts[1:] and all(grown._known(part) in grown.ids for part in parts):
                raise InputError(
                    f"{where(row)}: {name!r} looks like several labels, but the run to start from would read "
                    "it as one. Write the labels as that run's data does, or train a new run."
                )
        return grown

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

    def at_least(self, answers: list[Answer], min_probability: float) -> list[Answer]:
        return one_label(answers, min_probability)

    def log_odds(self, name: str, logits: Array) -> Array:
        """`[B]`, of one label. Unlike its probability, they still move when the model is sure."""
        at = self.ids[name]
        return np.asarray(logits[:, at] - np.logaddexp.reduce(np.delete(logits, at, axis=1), axis=1))

    @cached_property
    def ids(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    @cached_property
    def _by_key(self) -> dict[str, str]:
        return {label_key(name): name for name in self.names} if self.ignores_case else {}

    def _target(self, names: Sequence[str], given: Given) -> Any:
        if len(names) > 1:
            raise ValueError(
                f"found the labels {list(names)}, and this run gives a text one. "
                "For several, train with params.label_type=several."
            )
        return names[0] if names else None

    def _parts(self, given: Given) -> Sequence[str]:
        if self.is_multi_hot and given:
            if len(flags := as_flags(given) or ()) != len(self.names):
                raise ValueError(
                    f"wanted a 0 or a 1 for each of {len(self.names):,} labels; found {str(given)[:60]}."
                )
            return [name for name, flag in zip(self.names, flags, strict=True) if flag]
        parts = self._split(given) if isinstance(given, str) else given
        return [part for part in parts if part and part not in self.missing]

    def _split(self, cell: str) -> Sequence[str]:
        items = bracketed_items(cell) if self.in_brackets else None
        return [cell] if items is None else items

    def _known(self, name: str) -> str:
        """As `names` spells it, if it is among them."""
        for spelling in (name, name.removesuffix(".0")):
            if spelling in self.ids:
                return str(spelling)
        return self._by_key.get(label_key(name), str(name))


@dataclass
class SeveralLabels(OneLabel):
    """Each label is a yes or a no of its own."""

    separator: str | None = None  # Within a cell
    may_be_empty: bool = True
    separator_ends_labels: bool = False  # As # does in C#

    def fit(self, targets: Sequence[Given]) -> None:
        cells = {target for target in targets if isinstance(target, str)}
        self.separator_ends_labels = ends_labels(self.separator or "", cells)
        super().fit(targets)
        # `read` names the row of a list that has another length.
        labels = (any(as_flags(t) or ()) if self.is_multi_hot else self._parts(t) for t in targets)
        self.may_be_empty = not all(labels)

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

    def at_least(self, answers: list[Answer], min_probability: float) -> list[Answer]:
        """The best set without its unlikely labels, and then the other sets that have none."""
        best, *others = answers
        details = best.details or {}
        names, each = details["labels"], details["probabilities"]
        likely = {name for name, probability in each.items() if probability >= min_probability}
        kept = [name for name in names if name in likely]
        if names and not kept:
            blank = {**details, "labels": [], "abstained": True, "best_guess": best.text}
            return [replace(best, text="", details=blank)]
        log = best.log_probability or 0
        log += sum(math.log(1 / each[name] - 1) for name in names if name not in likely)
        details = {**details, "probability": math.exp(log), "labels": kept, "abstained": False}
        if "explanation" in details:
            details["explanation"] = [entry for entry in details["explanation"] if entry["label"] in likely]
        best = replace(
            best, text=self.written(kept), score=math.exp(log), log_probability=log, details=details
        )
        others = [one for one in others if likely.issuperset((one.details or {})["labels"])]
        return [best, *(one for one in others if one.text != best.text)]

    def log_odds(self, name: str, logits: Array) -> Array:
        return logits[:, self.ids[name]]

    @cached_property
    def joiner(self) -> str:
        return self.separator or next((mark for mark in _JOINERS if mark not in "".join(self.names)), "\t")

    def _target(self, names: Sequence[str], given: Given) -> tuple[str, ...] | None:
        if (self.is_multi_hot and not given) or given in self.missing:
            return None
        return tuple(sorted(set(names), key=lambda name: (self.ids.get(name, len(self.ids)), name)))

    def _split(self, cell: str) -> Sequence[str]:
        if self.separator:
            return split_labels(cell, self.separator, self.separator_ends_labels)
        return super()._split(cell)


@dataclass
class Number:
    """The model works in z-scores, and answers in the targets' own units."""

    center: float | None = None  # The scale waits until some examples have been held out.
    spread: float = 1.0
    decimal: Mark | None = None  # The training data's, if it shows one

    def read(self, targets: Sequence[Given], where: Where, decimal: Mark | None, training: bool) -> list[Any]:
        """A split's targets in their final form, with None where there is none."""
        texts = list(map(_text, targets))
        for row, text in enumerate(texts):
            if read_number(text, ".") is None and read_number(text, ",") is None:
                raise InputError(
                    f"{where(row)}: wanted a number; found {text!r}. For labels, set params.label_type=one."
                )
        if has_first_rules():  # A run of the first release chooses the mark for each cell by itself.
            values = np.array([read_number(text, "." if "." in text else ",") for text in texts], np.float64)
        else:
            require_one_unit(texts, where)
            values = read_numbers(texts, where, decimal or self._mark(texts, where, training))
        return [None if math.isnan(value) else value for value in values.tolist()]

    def _mark(self, texts: Sequence[str], where: Where, training: bool) -> Mark | None:
        if training and self.decimal:
            return certain_mark(texts) or self.decimal
        size = None if self.center is None else abs(self.center) + self.spread
        return decimal_mark(texts, where, usual=self.decimal, sizes=size)

    def listed(self, target: float) -> Sequence[str]:
        return ()

    def written(self, target: float) -> str:
        """To a thousandth of the targets' spread."""
        return f"{target:.{max(0, 3 - math.floor(math.log10(self.spread)))}f}"

    def encode(self, targets: Sequence[float]) -> tuple[Array, Array]:
        scores = (np.array(targets) - (self.center or 0)) / self.spread
        return scores.astype(np.float32), np.ones(len(targets))

    def answers(self, output: Array, count: int) -> list[Answer]:
        value = float(output) * self.spread + (self.center or 0)
        return [Answer(self.written(value), details={"value": value})]


Labels = OneLabel | Number
LABELS: dict[str, type[Labels]] = {"one": OneLabel, "several": SeveralLabels, "number": Number}


def as_given(label: Any) -> Given:
    """What a plugin has yielded for a target. Raises TypeError."""
    if isinstance(label, str | Real | np.bool_ | None):
        return as_label(label)
    if not isinstance(label, list | tuple | set | frozenset | np.ndarray):
        raise TypeError
    items = [item for item in map(as_given, label) if isinstance(item, str)]
    if len(items) < len(label):
        raise TypeError
    return tuple(sorted(items) if isinstance(label, set | frozenset) else items)


def fit_labels(targets: Sequence[Given], where: Where, params: LabelParams) -> tuple[LabelType, Labels]:
    """The type of the training data's targets, and how to read them."""
    asked, texts = params.label_type, [target for target in targets if isinstance(target, str)]
    is_multi_hot = multi_hot_length(targets) is not None
    lists = [bracketed_items(text) for text in set(texts) if text]
    in_brackets = None not in lists and any(len(items or ()) > 1 for items in lists)
    separator = None
    if asked in ("auto", "several") and not (is_multi_hot or in_brackets):
        separator = params.label_separator or separator_in(texts)
    _refuse_shares(targets, where)

    if asked != "auto":
        chosen: LabelType = asked
    elif is_multi_hot:
        chosen = "one" if all(sum(as_flags(target) or ()) == 1 for target in targets if target) else "several"
    elif separator or in_brackets or any(not isinstance(t, str) and len(t) != 1 for t in targets):
        chosen = "several"
    else:
        chosen = "number" if len(texts) == len(targets) and _are_quantities(texts, where, params) else "one"

    if chosen == "number":
        return chosen, Number(decimal=_decimal(list(map(_text, targets)), where, params))
    labels = SeveralLabels(separator=separator) if chosen == "several" else OneLabel()
    labels.ignores_case, labels.is_multi_hot = not params.case_sensitive_labels, is_multi_hot
    labels.in_brackets = in_brackets and chosen == "several"
    labels.fit(targets)
    if separator and not params.label_separator and (other := separator_in(labels.names, weak=False)):
        raise InputError(
            f"both {separator!r} and {other!r} stand between labels, as in "
            f"{next(name for name in labels.names if other in name)!r}. Use one mark throughout, or name the "
            "right one in params.label_separator."
        )
    return chosen, labels


def _text(target: Given) -> str:
    if isinstance(target, str):
        return target
    return target[0] if len(target) == 1 else str(list(target))


def _decimal(texts: Sequence[str], where: Where, params: LabelParams) -> Mark | None:
    return params.decimal or decimal_mark(texts, where, comma_likely=SEMICOLONS in chosen_columns())


def _are_quantities(texts: Sequence[str], where: Where, params: LabelParams) -> bool:
    """Whole numbers are classes, since that is how many data sets name theirs, unless they seldom repeat."""
    distinct = set(texts)
    numbers = set(filter(is_number, distinct))
    words = [text for text in distinct - numbers if read_number(text) is None]
    if len(numbers) > max(_FEW_CLASSES, len(texts) / 3):
        return len(words) < len(numbers) / 10  # A stray word is then a mistake, which `read` will name.
    if words:
        return False
    mark = _decimal(texts, where, params) or "."
    return any((read_number(text, mark) or 0) % 1 > 0 for text in numbers)


def _refuse_shares(targets: Sequence[Given], where: Where) -> None:
    """Each number of `[0.1, 0.9]` would otherwise be a label."""
    lists = [bracketed_items(target) if isinstance(target, str) else target for target in targets if target]
    if not all(items and len(items) == len(lists[0] or ()) > 1 for items in lists):
        return
    values = [read_number(item) for items in lists for item in items or ()]
    if None not in values and any((value or 0) % 1 > 0 for value in values):
        row = next(row for row, target in enumerate(targets) if target)
        raise InputError(
            f"{where(row)}: the target is a list of fractions, {_text(targets[row])[:60]}. A text takes one "
            "number, or a 0 or a 1 for each label. Round them, or keep only the likeliest label."
        )


def _answer(text: str, log_probability: float, **details: Any) -> Answer:
    probability = math.exp(log_probability)
    return Answer(text, probability, float(log_probability), details={"probability": probability, **details})
