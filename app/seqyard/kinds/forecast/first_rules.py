"""Reading the data of a run that version 0.1 stored as it was read then, so that it resumes unchanged."""

import copy
import re
from contextlib import suppress
from typing import Any

import numpy as np

from seqyard.data.reading import ReadLog, reading, warn
from seqyard.data.tables.table import folded
from seqyard.data.values.numbers import certain_mark, read_numbers
from seqyard.data.values.times import Times, TimeStyle, read_dates
from seqyard.errors import InputError
from seqyard.kinds.forecast.cells import Cells
from seqyard.kinds.forecast.clock import Clock
from seqyard.kinds.forecast.columns import ForecastParams, Roles
from seqyard.kinds.forecast.reader import BETWEEN_IDS, Reader
from seqyard.kinds.forecast.series import Rows


def has_first_rules(fitted: dict[str, Any]) -> bool:
    return "clock" in fitted and "conventions" not in fitted


def rows_by_first_rules(
    cells: Cells, params: ForecastParams, fitted: dict[str, Any]
) -> tuple[Rows, TimeStyle]:
    """Warns if today's rules read the table differently."""
    roles, clock = Roles(**fitted["roles"]), Clock(**fitted["clock"])
    texts = _time_texts(cells, roles.time)

    def cell(row: int) -> str:
        return f"{cells.where(row)}: {texts[row]!r}"

    if clock.unit == "number":
        numbers = read_numbers(texts, cells.where, ".")
        times = Times(numbers, numbers, TimeStyle(are_dates=False))
    else:
        times = read_dates(texts, cell, TimeStyle(day_first=params.day_first), fitted["day_first"])
    columns = dict.fromkeys(cells.names(roles.targets, "target")) | roles.covariates_in(cells)
    marks = (certain_mark(cells.numerals(name)) for name in columns if columns[name] is None)
    mark = params.decimal or next(filter(None, marks), fitted["decimal"])
    values = [
        read_numbers(cells.numerals(name), cells.under(name), mark)
        if categories is None
        else np.equal.outer(np.array(cells.columns[name], str), np.array(categories, str))
        for name, categories in columns.items()
    ]
    ids = np.array(cells.joined(roles.id, "id", BETWEEN_IDS), object)
    rows = Rows(ids, clock.positions(times, cell)[0], np.column_stack(values))
    if not _reads_the_same(rows, Reader(copy.copy(cells), params, fitted, "train")):
        warn(
            f"this run keeps the reading of {cells.where()} that it was trained with, in which some times, "
            "numbers or names were misread. Train a new run."
        )
    return rows, times.style


def _time_texts(cells: Cells, names: list[str]) -> list[str]:
    if list(map(folded, names[1:])) == ["quarter"]:
        return [text.replace("QQ", "Q") for text in cells.joined(names, "time", "Q")]
    first = cells.columns[cells.names(names, "time")[0]][0]
    return cells.joined(names, "time", "-" if re.fullmatch(r"\d{4}", first) else " ")


def _reads_the_same(rows: Rows, reader: Reader) -> bool:
    with suppress(InputError), reading(ReadLog()):
        today = reader.rows()
        is_placed = np.array_equal(today.ids, rows.ids) and np.array_equal(today.positions, rows.positions)
        return is_placed and np.array_equal(today.values, rows.values, equal_nan=True)
    return False
