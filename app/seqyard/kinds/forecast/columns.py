"""Telling what each column of a table of times is for, and reading its cells."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, field_validator

from seqyard.data.batch import Array
from seqyard.data.reading import listed
from seqyard.data.tables.cells import as_number, as_text
from seqyard.data.tables.columns import Choice, names_an_id, parts
from seqyard.data.tables.table import folded
from seqyard.data.times import parse_time
from seqyard.errors import InputError, suggest
from seqyard.plugin.params import Params

Columns = int | str | list[int | str] | None
Steps = Annotated[int, Field(gt=0, le=10_000)]
Days = Annotated[str, Field(pattern=r"^\d+d$")]

_TIME_WORDS = (
    "timestamp",
    "datetime",
    "date",
    "ds",
    "time",
    "period",
    "month",
    "week",
    "day",
    "year",
    "step",
    "t",
)
_UNITS = re.compile(r"[$€£¥%]")
_TRUTH = {"true": "1", "false": "0"}
_ROWS_COMPARED = 1000
_MOST_CATEGORIES = 100


class ForecastParams(Params):
    """What every forecast has. What is None is chosen from the training rows."""

    time: Columns = None  # Several are joined, as a date and a time of day are.
    target: Columns = None
    id: Columns = None
    covariates: Columns = None
    horizon: Steps | None = None
    context: Steps | None = None
    season: Steps | None = None
    split: tuple[NonNegativeFloat, NonNegativeFloat, NonNegativeFloat] | tuple[Days, Days, Days] = (
        0.7,
        0.15,
        0.15,
    )
    day_first: bool | None = None
    decimal: Literal[".", ","] | None = None

    @field_validator("split")
    @classmethod
    def _shares_or_counts(cls, sizes: Any) -> Any:
        numbers = [float(str(size).removesuffix("d")) for size in sizes]
        if not all(numbers[:2]) or not (sum(numbers) <= 1 + 1e-9 or all(n.is_integer() for n in numbers)):
            raise ValueError(
                "should be three shares that add up to 1, or three counts; only the last may be 0"
            )
        return sizes


class Cells:
    """A table's cells as text, by column."""

    def __init__(self, rows: Iterable[Any], wanted: str = "") -> None:
        """`wanted` begins the message for a row that is no mapping."""
        self.columns: dict[str, list[str]] = {}
        self._places: list[tuple[str | None, int]] = []
        for row in rows:
            if not isinstance(row, Mapping):
                raise InputError(f"{wanted}; it yielded {repr(row)[:80]}.")
            for name, value in row.items():
                column = self.columns.setdefault(str(name), [])
                column += [""] * (len(self) - len(column)) + [as_text(value).strip()]
            self._places.append((getattr(row, "file", None), getattr(row, "line", len(self) + 1)))
        for column in self.columns.values():
            column += [""] * (len(self) - len(column))

    def where(self, row: int | None = None) -> str:
        file, line = self._places[row or 0]
        return (file or "the task's table") + ("" if row is None else f", {'line' if file else 'row'} {line}")

    def names(self, choice: Choice, role: str) -> list[str]:
        """The columns that `params.ROLE` chooses, by name or by number from 1."""
        known, found = list(self.columns), []
        for column in parts(choice):
            matches = [name for name in known if name == column] or [
                n for n in known if folded(n) == folded(column)
            ]
            if not matches and not (isinstance(column, int) and 1 <= column <= len(known)):
                raise InputError(
                    f"{self.where()}: there is no column {column!r} for params.{role}, only "
                    f"{listed(map(repr, known), 20)}.{suggest(str(column), known)}"
                )
            found.append(matches[0] if matches else known[int(column) - 1])
        return found

    def joined(self, names: Sequence[str], role: str, joiner: str = " ") -> list[str]:
        columns = [self.columns[name] for name in self.names(names, role)]
        return list(map(joiner.join, zip(*columns, strict=True))) if columns else [""] * len(self)

    def holds_numbers(self, name: str) -> bool:
        column = self.columns[name]
        texts = list(filter(None, column))[:: max(1, len(column) // _ROWS_COMPARED)]
        values = [_number(text, ".") if _number(text, ",") is None else _number(text, ",") for text in texts]
        return sum(value is not None and not math.isnan(value) for value in values) > values.count(None)

    def decimal_mark(self, names: Sequence[str], usual: str | None) -> str | None:
        """The mark that some cell of these columns can only be read with, or else the `usual` one."""
        unclear = None
        for name in names:
            for row, text in enumerate(self.columns[name]):
                if "," in text or "." in text:
                    marks = [mark for mark in ".," if _number(text, mark) is not None]
                    if len(marks) == 1:
                        return marks[0]
                    unclear = unclear or (
                        marks and "," in text and f"{self.where(row)}: {text!r} under '{name}'"
                    )
        if unclear and not usual:
            raise InputError(
                f"{unclear} could have a decimal comma or thousands. Set params.decimal to , or ."
            )
        return usual

    def numbers(self, name: str, decimal: str | None) -> Array:
        """NaN where a value is missing."""
        column = self.columns[name]
        with suppress(ValueError):
            values = np.array([text or "nan" for text in column], np.float64)
            if decimal != "," and not np.isinf(values).any():
                return values
        found = {text: _number(text, decimal or ".") for text in dict.fromkeys(column)}
        if (text := next((text for text in found if found[text] is None), None)) is not None:
            raise InputError(
                f"{self.where(column.index(text))}: wanted a number under '{name}', with "
                f"{decimal or '.'!r} as "
                f"its decimal mark; found {text!r}. Leave a cell empty where there is no value."
            )
        return np.array([found[text] for text in column])

    def __len__(self) -> int:
        return len(self._places)


@dataclass
class Roles:
    """The columns of each role. A covariate has its categories, or None if it is a number."""

    time: list[str]
    id: list[str]
    targets: list[str]
    covariates: dict[str, list[str] | None]

    @classmethod
    def of(cls, cells: Cells, params: ForecastParams) -> "Roles":
        time, ids, targets, known = (
            cells.names(getattr(params, role), role) for role in ("time", "id", "target", "covariates")
        )
        if twice := [name for name, count in Counter([*time, *ids, *targets, *known]).items() if count > 1]:
            raise InputError(
                f"the column '{twice[0]}' is named twice in params.time, id, target and covariates."
            )
        time = time or _time_columns(
            cells, [name for name in cells.columns if name not in ids + targets + known]
        )
        free = [name for name in cells.columns if name not in time + ids + targets + known]
        numbers = [name for name in free if cells.holds_numbers(name) and not _counts_rows(cells, name)]
        if params.id is None:
            ids = _id_columns(cells, time, [name for name in free if name not in numbers])
        if not (targets := targets or [name for name in numbers if name not in ids]):
            raise InputError(
                f"{cells.where()}: there is no column of numbers to forecast among "
                f"{listed(map(repr, cells.columns), 20)}. Name it in params.target."
            )
        return cls(time, ids, targets, {name: _categories(cells, name) for name in known})

    def times(self, cells: Cells) -> list[str]:
        """A year, a month and a day in columns of their own are joined as in 2024-1-31."""
        first = cells.columns[cells.names(self.time, "time")[0]][0]
        if list(map(folded, self.time[1:])) == ["quarter"]:
            return [text.replace("QQ", "Q") for text in cells.joined(self.time, "time", "Q")]
        return cells.joined(self.time, "time", "-" if first.isdecimal() and len(first) == 4 else " ")

    def known(self) -> list[str]:
        """The covariates as a model reads them, with one for each category."""
        return [
            label
            for name, categories in self.covariates.items()
            for label in ([name] if categories is None else [f"{name}={one}" for one in categories])
        ]


def _number(text: str, decimal: str) -> float | None:
    return as_number(_UNITS.sub("", _TRUTH.get(text.lower(), text)), decimal)


def _counts_rows(cells: Cells, name: str) -> bool:
    """Whether it is an id, or the index that pandas writes without a name."""
    first = cells.columns[name][:_ROWS_COMPARED]
    return names_an_id(name) or (
        name == "1" and len(set(first)) == len(first) and all(map(str.isdecimal, first))
    )


def _time_columns(cells: Cells, free: Sequence[str]) -> list[str]:
    dated = [name for name in free if not cells.holds_numbers(name) and parse_time(cells.columns[name][0])]
    if dated and parse_time(dated[0]):
        raise InputError(f"{cells.where()}: its first row is no header. Add one, or set params.header=false.")
    named = {folded(name): name for name in free}
    if dated:
        first = min(dated, key=lambda name: (*_TIME_WORDS, folded(name)).index(folded(name)))
        hours = [
            name
            for name in free
            if re.fullmatch(r"\d\d?:\d\d(:\d\d)?( ?[AaPp][Mm])?", cells.columns[name][0])
        ]
        return [first, *(hours[:1] if ":" not in cells.columns[first][0] else [])]
    if {"year", "quarter"} <= named.keys() and "month" not in named:
        return [named["year"], named["quarter"]]
    if {"year", "month"} <= named.keys():
        return [named[word] for word in ("year", "month", "day") if word in named]
    if found := [named[word] for word in _TIME_WORDS if word in named]:
        return found[:1]
    raise InputError(
        f"{cells.where()}: no column holds dates among {listed(map(repr, free), 20)}. Name the one "
        "that holds "
        "the time, or counts the steps, in params.time."
    )


def _id_columns(cells: Cells, time: Sequence[str], free: Sequence[str]) -> list[str]:
    """Where most times repeat, the columns of names that tell those rows apart."""
    ids: list[str] = []

    def distinct(names: Sequence[str]) -> int:
        return len(set(cells.joined([*time, *names], "id", "\t")))

    if distinct([]) < 0.75 * len(cells):
        for name in free:
            if len(set(cells.columns[name])) <= len(cells) / 3 and distinct([*ids, name]) > 1.2 * distinct(
                ids
            ):
                ids.append(name)
    return ids


def _categories(cells: Cells, name: str) -> list[str] | None:
    if cells.holds_numbers(name):
        return None
    if len(found := sorted(set(cells.columns[name]) - {""})) > _MOST_CATEGORIES:
        raise InputError(
            f"the covariate '{name}' has {len(found):,} categories, and the limit is {_MOST_CATEGORIES}."
        )
    return found
