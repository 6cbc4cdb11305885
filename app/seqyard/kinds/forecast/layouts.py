"""Tables in other layouts than one header and a row for each time."""

import re
from collections.abc import Sequence
from itertools import pairwise, takewhile

from seqyard.data.reading import listed, note, note_loss
from seqyard.data.tables.columns import names_an_id, parts
from seqyard.data.values.numbers import is_missing_number, is_number
from seqyard.data.values.times import is_date
from seqyard.errors import InputError
from seqyard.kinds.forecast.cells import Cells
from seqyard.kinds.forecast.columns import ForecastParams
from seqyard.kinds.forecast.time_columns import time_columns

_MOST_HEADERS = 4
_FEWEST_TIMES = 6
_COUNTED = re.compile(r"(?P<word>\D*)(?P<number>\d+)(?: \[YR\d+\])?")


def to_long_layout(cells: Cells, params: ForecastParams) -> None:
    """Rearranges the cells, if need be, into a row for each series and time."""
    _join_headers(cells)
    if params.time is not None and all(isinstance(c, int) or c in cells.columns for c in parts(params.time)):
        return
    name, times = _times_in_header(cells)
    labels = [column for column in cells.columns if column not in times]
    if not times or (name != "date" and _has_time_column(cells, labels)):
        return
    named = [*cells.names(params.id, "id"), *cells.names(params.static_covariates, "static_covariates")]
    labels = [one for one in labels if one in named or names_an_id(one) or not cells.holds_numbers(one)]
    if len(set(cells.joined(labels, "id", "\t"))) < len(cells):
        raise InputError(
            f"{cells.where()}: it seems to have a series in each row, from {listed(map(repr, times), 3)}, "
            "but no column of names tells the rows apart. Name one in params.id, or add a time column."
        )
    note(f"{cells.where()}: each row is a series, with its times in the header")
    places = []
    for row in range(len(cells)):  # The series may begin and end at different times.
        filled = [at for at, column in enumerate(times) if cells.columns[column][row]]
        places += [(row, column) for column in list(times)[filled[0] : filled[-1] + 1]] if filled else []
    values = {
        name: [times[column] for _, column in places],
        "value": [cells.columns[column][row] for row, column in places],
    }
    cells.columns = {label: cells.columns[label] for label in labels}
    cells.keep(row for row, _ in places)
    cells.columns |= values


def _times_in_header(cells: Cells) -> tuple[str, dict[str, str]]:
    """What the times are called, and each column's time, if the names are dates or count up, as V1, V2."""
    names = list(cells.columns)
    dated = [name for name in names if not (is_number(name) and len(name) < 6) and is_date(name)]
    if len(dated) >= _FEWEST_TIMES:
        return "date", dict(zip(dated, dated, strict=True))
    found = [match for name in names if (match := _COUNTED.fullmatch(name))]
    run = [match for match in found if match["word"] == found[-1]["word"]]
    run = [match for match in run if match is not run[0] or cells.holds_numbers(match.string)]
    steps = {int(after["number"]) - int(before["number"]) for before, after in pairwise(run)}
    if len(run) < _FEWEST_TIMES or len(steps) > 1:
        return "", {}
    are_years = all(1500 < int(match["number"]) < 2200 for match in run)
    return "year" if are_years else "step", {match.string: match["number"] for match in run}


def _has_time_column(cells: Cells, names: Sequence[str]) -> bool:
    try:
        return bool(time_columns(cells, names))
    except InputError:
        return False


def _join_headers(cells: Cells) -> None:
    """Takes out further rows of names above the first date, such as pandas writes for grouped columns."""
    (first, times), *others = cells.columns.items()

    def is_header(row: int) -> bool:
        return not is_date(times[row]) and not any(is_number(column[row]) for _, column in others)

    rows = list(takewhile(is_header, range(min(_MOST_HEADERS, len(cells) - 1))))
    has_names = any(not is_missing_number(column[row]) for row in rows for _, column in others)
    if not (has_names and is_date(times[len(rows)])):
        return
    note_loss(f"{cells.where()}: rows taken as further headers: {listed(repr(times[row]) for row in rows)}")
    names = {name: name for name in cells.columns}
    for row in rows:
        if len(texts := {column[row] for _, column in others}) > 1:
            names |= {name: f"{names[name]} {column[row]}".strip() for name, column in others}
        elif texts == {""}:
            names[first] = times[row] or first
    cells.columns = {names[name]: column for name, column in cells.columns.items()}
    cells.keep(range(len(rows), len(cells)))
