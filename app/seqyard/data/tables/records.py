"""Reading chosen columns from the tables of one split. Every task's tables come this way."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

from seqyard.data.files import NO_CHARACTER
from seqyard.data.names import files_under, is_about_data, join_shards
from seqyard.data.reading import chosen_columns, has_first_rules, note_loss
from seqyard.data.tables.cells import ABSENT, LONGEST_TABLE_LINE, Formula, Layout, Row, as_text, is_missing
from seqyard.data.tables.columns import Choice, Places, Request, find_columns, label_of
from seqyard.data.tables.in_memory import InMemory
from seqyard.data.tables.partitions import partition_keys, with_partitions
from seqyard.data.tables.table import Table, doubt_first_row, open_table, without_repeated_headers
from seqyard.data.values.numbers import Numeral
from seqyard.errors import InputError

Paths = Sequence[str | PathLike[str]] | str | PathLike[str]


class Record(dict[str, Any]):
    """One row's values by role, with the `file` and the `line` (or row) that it came from."""

    file: str
    line: int
    unit: str  # What `line` counts: "line" or "row"
    separator: str | None  # The file's, if it is CSV or TSV


class Placed(tuple[Any, ...]):
    """An example as a tuple, with the `file` and the `line` (or row) that it came from."""

    file: str
    line: int

    @classmethod
    def at(cls, file: str | Path, line: int, *values: Any) -> "Placed":
        placed = cls(values)
        placed.file, placed.line = str(file), line
        return placed


def read_table(
    paths: Paths | InMemory,
    columns: Mapping[str, Choice] | None = None,
    *,
    usual: Mapping[str, Sequence[str]] | None = None,
    keep_missing: bool = False,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    quoting: bool | None = None,
    sheet: int | str | None = None,
    longest: int = LONGEST_TABLE_LINE,
) -> Iterator[Record]:
    """The rows of CSV, TSV, JSON, JSON Lines, Parquet or .xlsx files, which may be compressed or shards.

    A value is a string as the file spells it, a list of strings where the cell holds a list, or None.

    Args:
        columns: for each role, a column's name, its number from 1, a list of those (which gives a list
            of values), or None to guess it. Messages call the role's setting `params.ROLE`. By default,
            every column under its own name, and the first row is then the header.
        usual: for each role, the names that tell its column.
        keep_missing: yield rows that have a missing value, rather than count them and leave them out.
    """
    layout = Layout(header, separator, encoding, quoting, sheet=sheet, longest=longest)
    if columns is None:
        layout = replace(layout, header=header is not False)
    several = {role for role, choice in (columns or {}).items() if isinstance(choice, list | tuple)}
    sources = paths if isinstance(paths, InMemory) else as_files(paths)
    for table, places in tables_of(sources, layout, Request(columns or {}, usual or {})):
        places = places or _every_column(table)
        flat = [at for ats in places.values() for at in ats]
        spans = spans_of(places)
        for number, values in values_of(table, flat, () if keep_missing else spans, lists=True, sparse=True):
            record = Record(
                (role, values[span] if role in several or span.stop - span.start > 1 else values[span.start])
                for role, span in zip(places, spans, strict=True)
            )
            record.file, record.line = table.path, number
            record.unit, record.separator = table.grid.unit, table.grid.separator
            yield record


def as_files(paths: Paths) -> list[Path]:
    """`paths`, with each folder replaced by the files under it."""
    given = [Path(paths)] if isinstance(paths, str | PathLike) else list(map(Path, paths))
    return [
        file
        for path in given
        for file in ([f for f in files_under(path) if not is_about_data(f)] if path.is_dir() else [path])
    ]


def tables_of(
    sources: Sequence[Path] | InMemory, layout: Layout, request: Request, example: str = "data"
) -> Iterator[tuple[Table, Places]]:
    """Each table that is not empty, with the places of the requested columns in it."""
    chosen = chosen_columns()
    expected = request.expected(chosen)
    series: Iterable[Sequence[Path | InMemory]]
    if isinstance(sources, InMemory):
        keys, series = [], [[sources]]
    else:
        keys = partition_keys(sources, [*expected.asked, *expected.likely, *chain(*request.usual.values())])
        series = join_shards(sources).values()
    for shards in series:
        header = None
        for path in shards:
            own = open_table(path, layout, replace(request.expected(chosen), continues=header))
            if own is None or (not own.head and not own.width):
                continue
            table = own if has_first_rules() else with_partitions(without_repeated_headers(own), keys)
            places = find_columns(table, request, chosen) if request.choices else {}
            if places and header is None:
                doubt_first_row(table, [at for ats in places.values() for at in ats], example)
            if header is None and own.names and own.grid.by_hand:
                header = own.names
            yield table, places


def values_of(
    table: Table,
    places: Sequence[int],
    required: Sequence[slice],
    *,
    lists: bool = False,
    sparse: bool = False,
) -> Iterator[Row]:
    """The cells at `places` as text, or None where they are missing.

    A row is counted and left out if, of any of the `required` runs of those cells, all are missing.
    `lists` allows a cell to hold a list, and `sparse` allows a JSON object to lack a key.
    """
    needed, width, typed = max(places, default=-1) + 1, table.width, table.grid.separator is None
    left_out, first = 0, 0
    for number, cells in table.rows:
        if len(cells) != width or width < needed:
            cells = table.padded_row(number, cells, needed)
        if not typed:
            yield number, [cells[at] for at in places]
            continue
        values = [
            None if sparse and cells[at] is ABSENT else _value(table, number, at, cells[at], lists)
            for at in places
        ]
        if None in values and any(all(value is None for value in values[run]) for run in required):
            left_out, first = left_out + 1, first or number
        else:
            yield number, values
    if left_out:
        note_loss(
            f"{table.path}: rows left out for a missing value (null, NaN or an error): {left_out:,}, "
            f"the first at {table.grid.unit} {first}"
        )


def _every_column(table: Table) -> Places:
    """Under its name, or else its number. An empty column without a name is none."""
    labels = {at: label_of(table.names, at) for at in range(max(table.width, len(table.names)))}
    return {str(label): [at] for at, label in labels.items() if isinstance(label, str) or table.sample(at)}


def spaced(value: Any) -> str | None:
    """A cell's text. A list's items get spaces between them."""
    return " ".join(filter(None, map(spaced, value))) if isinstance(value, list) else value


def spans_of(places: Places) -> list[slice]:
    """Where each role's cells stand among those of all the roles."""
    spans = [slice(0, 0)]
    for columns in places.values():
        spans.append(slice(spans[-1].stop, spans[-1].stop + len(columns)))
    return spans[1:]


def _value(table: Table, number: int, place: int, cell: Any, lists: bool) -> Any:
    if type(cell) is str and cell.isascii():
        return cell
    name = table.names[place] if place < len(table.names) else place + 1
    if isinstance(cell, list) and lists:
        return [_value(table, number, place, item, lists) for item in cell]
    if cell is ABSENT or isinstance(cell, list | dict | tuple):
        found = "no such key" if cell is ABSENT else "an object" if isinstance(cell, dict) else "a list"
        raise InputError(f"{table.where(number)}: wanted text under '{name}'; found {found}.")
    if isinstance(cell, Formula):
        raise InputError(
            f"{table.where(number)}: the formula {cell[:40]!r} under '{name}' was saved without its value. "
            "Open the workbook in a spreadsheet program, recalculate it and save it; or write the values."
        )
    if is_missing(cell):
        return None
    if half := NO_CHARACTER.search(text := as_text(cell)):
        raise InputError(f"{table.where(number)}: {half[0]!a} under '{name}' is half of a character.")
    return Numeral(text) if type(cell) in (Numeral, int, float, Decimal) else text
