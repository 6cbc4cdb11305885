"""From a table's cells to rows on the clock. The training table settles how later ones are read."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict
from typing import Any, Literal

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.reading import listed, note, note_loss
from seqyard.data.values import Where
from seqyard.data.values.labels import label_key
from seqyard.data.values.numbers import Mark, certain_mark, decimal_mark, read_numbers, require_one_unit
from seqyard.data.values.times import TimeStyle, parse_times
from seqyard.errors import InputError, suggest
from seqyard.kinds.forecast.cells import Cells
from seqyard.kinds.forecast.clock import Clock
from seqyard.kinds.forecast.columns import ForecastParams, Roles
from seqyard.kinds.forecast.series import Rows
from seqyard.kinds.forecast.time_checks import require_no_stray, require_same_kind, require_same_step
from seqyard.kinds.forecast.time_columns import time_texts

BETWEEN_IDS = "\t"
Use = Literal["train", "score", "forecast"]
_FEW_CLOSED = 0.1  # Of a table's rows


class Reader:
    """Reads one table. The first one adds the `roles`, the `clock` and its `conventions` to `fitted`.

    Attributes:
        style: after `rows`, how the table wrote its times.
    """

    style: TimeStyle

    def __init__(self, cells: Cells, params: ForecastParams, fitted: dict[str, Any], use: Use) -> None:
        if "roles" not in fitted:
            fitted["roles"] = asdict(Roles.of(cells, params))
        self._cells, self._params, self._fitted, self._use = cells, params, fitted, use
        self._roles = Roles(**fitted["roles"])
        self._ids = np.array(cells.joined(self._roles.id, "id", BETWEEN_IDS), object)
        self._conventions = fitted.get("conventions", {})

    def rows(self, known_ids: Collection[str] = ()) -> Rows:
        """Rows at closed times are left out, of the cells too. `known_ids` are the trained series."""
        cells, fitted, roles = self._cells, self._fitted, self._roles
        usual = self._usual_style()
        texts = time_texts(cells, roles.time, usual is None or usual.are_dates)
        times = parse_times(texts, cells.where, self._params.day_first, usual)
        self._ids = one_spelling(self._ids, times.values, known_ids if self._conventions else ())
        for name in cells.names(roles.static, "static_covariates"):
            cells.columns[name] = _for_every_row(cells, name, self._ids)
        marks = self._decimal_marks()
        columns = {name: read_numbers(cells.numerals(name), cells.under(name), marks[name]) for name in marks}
        targets = np.column_stack([columns[name] for name in cells.names(roles.targets, "target")])
        known = [
            columns[name] if categories is None else one_hot(cells, name, categories)
            for name, categories in roles.covariates_in(cells).items()
        ]
        has_value, series = ~np.isnan(targets).all(axis=1), np.unique(self._ids, return_inverse=True)[1]

        def cell(rows: Array) -> Where:
            return lambda at: f"{cells.where(rows[at])}: {texts[rows[at]]!r}"

        every, filled = np.arange(len(cells)), np.flatnonzero(has_value)
        if is_first := "clock" not in fitted:
            sizes = {name: float(np.nan_to_num(np.abs(values)).mean()) for name, values in columns.items()}
            fitted["clock"] = Clock.of(times, series, has_value).to_json()
            fitted["conventions"] = {"times": asdict(times.style), "marks": marks, "sizes": sizes}
            fitted["day_first"] = times.style.day_first
            fitted["decimal"] = self._params.decimal or next(filter(None, marks.values()), None)
        clock, self.style = Clock(**fitted["clock"]), times.style
        if not is_first:
            require_same_kind(times, clock, usual if self._conventions else None, cell(every))
        if self._use != "train":
            steady = np.flatnonzero([one not in fitted.get("closed", ()) for one in self._ids])
            require_same_step(times.values[steady], series[steady], clock, cell(steady))
        positions, is_closed = clock.positions(times, cell(every))
        require_no_stray(positions[filled], clock, cell(filled), either_end=self._use == "train")
        if len(lost := np.flatnonzero(is_closed & has_value)):
            _note_closed(cell(lost)(0), len(lost), len(filled), is_first or self._use == "train")
        cells.keep(kept := np.flatnonzero(~is_closed))
        return Rows(self._ids[kept], positions[kept], np.column_stack([targets, *known])[kept])

    def _usual_style(self) -> TimeStyle | None:
        if "clock" not in self._fitted:
            return None
        are_dates = self._fitted["clock"]["unit"] != "number"
        stored = {"are_dates": are_dates, "day_first": self._fitted["day_first"]}
        return TimeStyle(**self._conventions.get("times", stored))

    def _decimal_marks(self) -> dict[str, Mark | None]:
        """For each column of numbers. One that does not tell its mark takes the other columns'."""
        cells, roles, asked = self._cells, self._roles, self._params.decimal
        names = cells.names(roles.targets, "target")
        names += [name for name, categories in roles.covariates_in(cells).items() if categories is None]
        columns = {name: cells.numerals(name) for name in names}
        for name, texts in columns.items():
            require_one_unit(texts, cells.under(name), self._ids.tolist())
        # What was set for the training table may not hold for a later one.
        if asked and (self._use == "train" or asked != self._fitted["decimal"]):
            return dict.fromkeys(names, asked)
        is_continental = cells.is_continental(cells.names(roles.time, "time")[0])

        def mark_of(name: str, usual: Mark | None) -> Mark | None:
            if self._use != "train":
                usual = usual or self._conventions.get("marks", {}).get(name) or self._fitted["decimal"]
            return decimal_mark(
                columns[name],
                cells.under(name),
                usual=usual,
                sizes=self._sizes(name),
                comma_likely=is_continental,
            )

        usual = next(filter(None, map(certain_mark, columns.values())), None)
        for name in names if not usual and len(names) > 1 else ():
            with suppress(InputError):
                usual = "," if usual == "," else mark_of(name, None) or usual
        return {name: mark_of(name, usual) for name in names}

    def _sizes(self, name: str) -> Array | None:
        """`[N]`, about how large a column's values were in training, if possible in each row's series."""
        if self._use == "train":
            return None
        size = self._conventions.get("sizes", {}).get(name, np.nan)
        targets, by_series = self._cells.names(self._roles.targets, "target"), {}
        if self._use == "forecast" and name in targets:
            for one, scales in self._fitted["scales"].items():
                center, spread, _ = np.array(scales, np.float64)[:, targets.index(name)]
                by_series[one] = abs(center) + spread
        return np.array([by_series.get(one, size) for one in self._ids])


def one_spelling(ids: Array, times: Array, known: Collection[str]) -> Array:
    """`ids`, with NORTH and `north.` as north: the `known` spelling, or else the commonest.

    Spellings that have rows for the same time are different series.
    """
    counts, groups = Counter(ids), defaultdict(list)
    for one in sorted({*counts, *known}, key=lambda one: (one not in known, -counts[one], one)):
        groups[label_key(unicodedata.normalize("NFKC", one)).rstrip(".")].append(one)
    ids = ids.copy()
    for best, *others in groups.values():
        for other in (one for one in others if one not in known):
            if not np.isin(times[rows := ids == other], times[ids == best]).any():
                ids[rows] = best
                note(f"The series {other!r} is taken as {best!r}")
    return ids


def _for_every_row(cells: Cells, name: str, ids: Array) -> list[str]:
    """A static covariate's column. Its value need stand in only one row of each series."""
    column, firsts = cells.columns[name], dict[str, int]()
    for row, (one, text) in enumerate(zip(ids, column, strict=True)):
        if (
            text
            and text != (first := column[firsts.setdefault(one, row)])
            and label_key(text) != label_key(first)
        ):
            raise InputError(
                f"{cells.under(name)(row)}: found {text!r}, and the same series has {first!r} at "
                f"{cells.where(firsts[one])}. A column that changes belongs in params.covariates or "
                "params.past_covariates."
            )
    return [column[firsts[one]] if one in firsts else "" for one in ids]


def one_hot(cells: Cells, name: str, categories: list[str]) -> Array:
    """`[N, len(categories)]`. An empty cell is in none of them."""
    places = {label_key(one): at for at, one in enumerate(categories)} | {"": -1}
    exact = {one: at for at, one in enumerate(categories)}
    column = cells.columns[name]
    found = {text: exact.get(text, places.get(label_key(text))) for text in dict.fromkeys(column)}
    if unseen := [text for text, place in found.items() if place is None]:
        raise InputError(
            f"{cells.under(name)(column.index(unseen[0]))}: the training data had no {unseen[0]!r}, only "
            f"{listed(map(repr, categories))}.{suggest(unseen[0], categories)} Use one of those, or train on "
            "rows that have it."
        )
    return np.asarray(np.array([found[text] for text in column])[:, None] == np.arange(len(categories)))


def _note_closed(first: str, count: int, rows: int, is_training: bool) -> None:
    if count > _FEW_CLOSED * rows and not is_training:
        raise InputError(
            f"{first} is at a time of the week or year that the training data did not have. Rows like it: "
            f"{count:,}. Remove them, or train a model on rows that have those times."
        )
    note_loss(f"Rows left out for being at a time that is usually closed: {count:,}, the first at {first}")
