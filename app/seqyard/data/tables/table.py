"""Opening a table of any format, and telling its titles and header from its rows."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from seqyard.data.names import JSON_SUFFIXES, PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, compression_of, suffix_of
from seqyard.data.reading import has_first_rules, listed, note_loss, refuse_to_guess
from seqyard.data.tables.cells import ABSENT, Grid, Layout, Row, as_text, is_blank, is_number
from seqyard.data.tables.delimited import read_delimited
from seqyard.data.tables.in_memory import InMemory
from seqyard.data.tables.json_rows import read_json
from seqyard.data.tables.parquet import read_parquet
from seqyard.data.tables.workbooks import read_workbook, with_merged_cells
from seqyard.errors import InputError

SOURCE_WORDS = ("source", "src", "input", "inputs", "question", "prompt")
TARGET_WORDS = ("target", "tgt", "trg", "output", "outputs", "targets", "answer", "completion")
_HEADINGS = {
    *SOURCE_WORDS,
    *TARGET_WORDS,
    *("id", "text", "word", "spelling", "graphemes", "phonemes", "pronunciation", "ipa"),
    *("sentence", "translation", "label", "summary", "instruction", "category", "intent", "tokens", "tags"),
}
_UNREAD_FORMATS = (".xls", ".xlsb", ".ods", ".numbers", ".zip", ".7z", ".tar", ".tgz", ".arrow", ".feather")
_ROWS_COMPARED = 2000
_MOST_TITLES = 20
_WIDEST_TITLE = 3  # Filled cells


@dataclass(frozen=True)
class Expected:
    """What the caller knows of a table, by which its header is recognised."""

    columns: int = 1  # The fewest that it can have
    asked: Sequence[str] = ()  # Names that the header must have
    likely: Sequence[str] = ()  # Names that it may have, such as the training file's
    continues: Sequence[str] | None = None  # The header of an earlier shard, which this one may not repeat
    is_header: Callable[[Sequence[Any], Sequence[Row]], bool] | None = None  # Another way to tell


@dataclass
class Table:
    path: str  # Or what messages call a table that has no file
    grid: Grid
    first: int  # The number of the header's row, or else of the first row
    width: int  # The cells in that row
    names: list[str]  # Empty without a header
    head: list[Row] = field(repr=False)  # The first of `rows`
    rows: Iterator[Row]
    header_guessed: bool = False
    partitions: int = 0  # How many of the last columns come from its folders' names

    def with_rows(self, rows: Iterator[Row]) -> "Table":
        head = list(islice(rows, _ROWS_COMPARED))
        return replace(self, head=head, rows=chain(head, rows))

    def where(self, number: int | None = None) -> str:
        return f"{self.path}, {self.grid.unit} {number or self.first}"

    def sample(self, place: int) -> list[Any]:
        """The filled cells among a column's first."""
        return [cells[place] for _, cells in self.head if place < len(cells) and not is_blank(cells[place])]

    def padded_row(self, number: int, cells: list[Any], needed: int) -> list[Any]:
        """A row of another width than the first, with at least `needed` cells.

        In a CSV file that may mean that its cells have shifted, unless only empty ones at the end differ.
        """
        if self.grid.names is not None:
            return cells + [ABSENT] * (needed - len(cells))
        if self.grid.is_sheet:
            return cells + [""] * (needed - len(cells))
        if len(cells) < needed or (self.grid.by_hand and not all(map(is_blank, cells[self.width :]))):
            raise self.width_error(number, cells)
        return cells

    def width_error(self, number: int, cells: list[Any]) -> InputError:
        found = f"{len(cells):,} column{'s' * (len(cells) != 1)}"
        return InputError(
            f"{self.where(number)}: found {found}, and {self.grid.unit} {self.first} has {self.width}. "
            f"Mend or remove the row, which begins {_shown(cells)}."
        )


def open_table(
    source: Path | InMemory, layout: Layout, expected: Expected, *, nested: bool = False
) -> Table | None:
    """None if it is empty. Unless `nested`, the keys within an object are columns, under dotted names."""
    path, grid = str(source), _grid(source, layout, expected, nested)
    head = list(islice(grid.rows, 1))
    if grid.names is not None:
        width = len(grid.names)  # Before later objects add keys
        head += islice(grid.rows, _ROWS_COMPARED)
        return Table(path, grid, head[0][0] if head else 1, width, grid.names, head, chain(head, grid.rows))
    head += islice(grid.rows, _ROWS_COMPARED)
    if not head:
        return None

    if titles := _count_titles(path, grid, head, layout.header, expected):
        note_loss(
            f"{path}: passed over the rows above the table, which begins at {grid.unit} {head[titles][0]}: "
            f"{listed((_shown(cells) for _, cells in head[:titles]), 3)}"
        )
    (first, cells), *below = head = head[titles:]
    heading = _as_names(cells)  # If it is a header, it may be repeated below.
    others = [row for row in below if has_first_rules() or _as_names(row[1]) != heading]
    has_header = _has_header(grid, cells, others, layout.header, expected)
    names = [as_text(cell).strip() for cell in cells] if has_header else list(expected.continues or ())
    head = below if has_header else head
    width = len(names or cells)
    if grid.is_sheet:  # Its rows stop at their last filled cell, which may be a stray one far away.
        width = max([width, *(len(cells) for _, cells in head if len(cells) <= width + 100)])
        names += [""] * (width - len(names)) if names else []
    guessed = layout.header is None and not names and not layout.lexicon
    table = Table(path, grid, first, width, names, head, chain(head, grid.rows), guessed)
    # Only now, or a title across the columns would look like a full row.
    merged = [area for area in grid.merged if area.rows.start >= first + has_header]
    return table.with_rows(with_merged_cells(table.rows, merged)) if merged else table


def without_repeated_headers(table: Table) -> Table:
    """Files that were joined end to end have a header where each began."""
    names = [folded(name) for name in table.names[: table.width]]
    words = set(names) - {""}
    if len(words) < 2:
        return table
    last = max(at for at, name in enumerate(names) if name)

    def rows() -> Iterator[Row]:
        repeats = []
        for number, cells in table.rows:
            cell = cells[last] if last < len(cells) else None
            if isinstance(cell, str) and len(cell) < 200 and folded(cell) in words:
                found = _as_names(cells)
                if found[: last + 1] == names[: last + 1]:
                    repeats.append(number)
                    continue
                if set(found) - {""} == words:
                    raise InputError(
                        f"{table.where(number)}: the header is repeated in another order, {_shown(cells)}. "
                        "Save the rows from there on as a file of their own, or remove the row if it is data."
                    )
            yield number, cells
        if repeats:
            note_loss(
                f"{table.path}: rows left out for repeating the header: {len(repeats):,}, "
                f"the first at {table.grid.unit} {repeats[0]}"
            )

    return table.with_rows(rows())


def folded(name: Any) -> str:
    """A column's name as it is compared."""
    return unicodedata.normalize("NFKC", as_text(name)).strip().lower()


def doubt_first_row(table: Table, places: Sequence[int], example: str) -> None:
    """Stops if a table that was taken to have no header may have one after all."""
    if not table.header_guessed:
        return
    for number, cells in table.head[:10]:
        if _hits(cells, _HEADINGS) >= 2:
            refuse_to_guess(
                f"{table.where(number)}: {_shown(cells)} could be {example}, but looks like a header. "
                "If it is one, remove any rows above it and set params.header to true; otherwise to false."
            )
            return
    first, *below = ([as_text(cell) for cell in cells] for _, cells in table.head)
    if len(below) < 20 or max(places) >= len(first) or not table.grid.by_hand:
        return
    names = {at: first[at].strip() for at in places}
    columns = {at: [row[at].strip() for row in below if at < len(row)] for at in places}
    are_names = all(
        re.fullmatch(r"[^\W\d][\w ()-]{0,30}", names[at]) and names[at] not in columns[at] for at in places
    )
    has_new_letter = any(set(names[at]) - set().union(*columns[at]) for at in places)
    if are_names and has_new_letter:
        refuse_to_guess(
            f"{table.where()}: {', '.join(map(repr, names.values()))} could be {example}, but is "
            "unlike the rows below. Set params.header to true if it is a header, and otherwise to false."
        )


def _grid(path: Path | InMemory, layout: Layout, expected: Expected, nested: bool) -> Grid:
    if isinstance(path, InMemory):
        return path.grid(layout, expected.columns, nested)
    suffix = suffix_of(path)
    if suffix in _UNREAD_FORMATS:
        raise InputError(f"cannot read {path}: unpack it, or save it as CSV, JSON Lines, Parquet or .xlsx.")
    if suffix in (*PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES) and compression_of(path):
        raise InputError(f"cannot read {path}: a {suffix} file has its own compression. Unpack it first.")
    if suffix in PARQUET_SUFFIXES:
        return read_parquet(path, nested)
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(path, layout)
    if suffix in JSON_SUFFIXES:
        return read_json(path, layout, nested)
    return read_delimited(path, layout, expected.columns)


def _has_header(
    grid: Grid, cells: list[Any], below: list[Row], header: bool | None, expected: Expected
) -> bool:
    if expected.continues is not None:
        names = set(map(folded, expected.continues)) - {""}
        return bool(names) and (_hits(cells, names) >= min(2, len(names)) or _hits(cells, _HEADINGS) >= 2)
    if header is not None:
        return header
    if not grid.by_hand:
        return any(not name.isdigit() for name in expected.asked)
    if expected.asked or _names_columns(cells, expected):
        return True
    if expected.is_header and expected.is_header(cells, below):
        return True
    # A word over a column of numbers. In a table of only pairs, that may as well be a pair.
    words = all(not is_number(as_text(cell)) for cell in cells) and _filled(cells) >= len(cells) - 1
    columns = zip(*(row for _, row in below if len(row) == len(cells)), strict=True)
    return (
        words
        and (expected.columns == 1 or len(cells) > 2)
        and any(len(column) > 1 and all(is_number(as_text(c)) for c in column) for column in columns)
    )


def _names_columns(cells: list[Any], expected: Expected) -> bool:
    if expected.asked:
        return _hits(cells, set(map(folded, expected.asked))) == len(set(map(folded, expected.asked)))
    likely = set(map(folded, [*expected.likely, *(expected.continues or ())])) - {""}
    return _hits(cells, _HEADINGS | likely) >= 2 or (expected.columns == 1 and _hits(cells, likely) > 0)


def _count_titles(path: str, grid: Grid, head: list[Row], header: bool | None, expected: Expected) -> int:
    """How many rows stand above the table: a title, an export's details, or the names of column groups."""
    if not grid.by_hand:
        return 0
    top = head[: _MOST_TITLES + 1]
    for at, (number, cells) in enumerate(top if header is not False else ()):
        if _names_columns(cells, expected):
            # A pair such as (question, answer) may come anywhere, so the rows above must look different.
            unlike = all(_filled(row) < _filled(cells) or _is_remark(row) for _, row in top[:at])
            if unlike or expected.asked or number > top[at - 1][0] + 1:
                return at

    wide = next((at for at, (_, cells) in enumerate(top) if _filled(cells) > _WIDEST_TITLE), 0)
    is_set_apart = header and wide and top[wide][0] > top[wide - 1][0] + 1
    if is_set_apart and all(2 * len(cells) < len(top[wide][1]) for _, cells in top[:wide]):
        return wide  # Rows such as `Updated, 2021-03-04`

    full = next((at for at, (_, cells) in enumerate(top) if _filled(cells) > 1), 0)
    one_column = expected.columns == 1 and 2 * sum(_filled(row) > 1 for _, row in head) <= len(head)
    if not full or one_column or expected.continues:
        return 0
    set_apart = top[full][0] > top[full - 1][0] + 1
    if all(_is_remark(row) or (len(row) == 1 and not grid.is_sheet) for _, row in top[:full]):
        return full
    if header is False:
        return 0
    if header:  # `,text` is the header of a table with an index.
        return 0 if full == 1 and not set_apart and _is_lone_heading(top[0][1]) else full
    if set_apart:
        return full
    raise InputError(
        f"{path}, {grid.unit} {top[0][0]}: only one cell is filled ({_shown(top[0][1])}). Remove the row if "
        "it is a title. Otherwise set params.header: to true if a header follows, or to false if it is data."
    )


def _as_names(cells: list[Any]) -> list[str]:
    """A byte-order mark within a file keeps the CSV reader from seeing the quote mark after it."""
    return [folded(as_text(cell)[:200].removeprefix("\ufeff").strip('"')) for cell in cells]


def _is_lone_heading(cells: list[Any]) -> bool:
    return is_blank(cells[0]) or folded(cells[0]) in _HEADINGS


def _is_remark(cells: list[Any]) -> bool:
    return as_text(cells[0]).startswith("# ")


def _filled(cells: list[Any]) -> int:
    return sum(not is_blank(cell) for cell in cells)


def _hits(cells: list[Any], names: set[str]) -> int:
    return len(set(map(folded, cells)) & names)


def _shown(cells: list[Any]) -> str:
    return repr(", ".join(islice((as_text(cell) for cell in cells if not is_blank(cell)), 4))[:40])
