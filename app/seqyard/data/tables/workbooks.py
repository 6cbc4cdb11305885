"""Reading Excel workbooks.

openpyxl gives a row at a time, so a far-away cell or a much repeated text can be counted before it is kept.
"""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

from seqyard.data.compression import require_within_limit
from seqyard.data.reading import listed, note_loss
from seqyard.data.tables.cells import Grid, Layout, Row, is_blank
from seqyard.errors import InputError, suggest

_ADVICE = "clear any cells far outside the table, or save the sheet as CSV"
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")  # How a workbook holds a control character


def read_workbook(path: Path, layout: Layout) -> Grid:
    import openpyxl

    rows: list[Row] = []

    def sizes(sheet: Any) -> Iterator[int]:
        for number, cells, size in _sheet_rows(sheet):
            yield size
            if cells:
                rows.append((number, cells))

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # Of styles and extensions that it drops
            require_within_limit(path, (part.file_size for part in zipfile.ZipFile(file).infolist()), _ADVICE)
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                require_within_limit(path, sizes(_chosen_sheet(path, book.worksheets, layout.sheet)), _ADVICE)
    except (InputError, Warning):
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part raises.
        raise InputError(
            f"cannot read {path} as a workbook ({error}). Save it again as .xlsx, without a password."
        ) from None
    return Grid(iter(rows), unit="row")


def _chosen_sheet(path: Path, sheets: list[Any], choice: int | str | None) -> Any:
    titles = [sheet.title for sheet in sheets]
    if choice is not None:
        found = [sheet for sheet in sheets if sheet.title.lower() == str(choice).lower()]
        found += [sheet for number, sheet in enumerate(sheets, 1) if number == choice]
        if not found:
            raise InputError(
                f"{path}: params.sheet is {choice!r}, and the sheets are {listed(map(repr, titles), 20)}."
                f"{suggest(str(choice), titles)}"
            )
        return found[0]

    # A sheet of notes has one column, so it gives way to a table.
    widths = {sheet: _width(sheet) for sheet in sheets if sheet.sheet_state == "visible"}
    filled = [sheet for sheet in widths if widths[sheet]]
    chosen, *rivals = [sheet for sheet in filled if widths[sheet] > 1] or filled or sheets[:1]
    if rivals:
        raise InputError(
            f"{path} has several sheets of data: {listed(repr(s.title) for s in [chosen, *rivals])}. "
            f"Choose one, as in --set params.sheet='{chosen.title}'."
        )
    if others := [repr(sheet.title) for sheet in sheets if sheet is not chosen and widths.get(sheet, 1)]:
        note_loss(f"{path}: read the sheet {chosen.title!r}, not {listed(others)}; params.sheet chooses")
    return chosen


def _width(sheet: Any) -> int:
    first_rows = islice(_sheet_rows(sheet), 100)
    return max((sum(not is_blank(cell) for cell in cells) for _, cells, _ in first_rows), default=0)


def _sheet_rows(sheet: Any) -> Iterator[tuple[int, list[Any], int]]:
    """Each row's number, its cells up to the last filled one, and about how many bytes they take."""
    sheet.reset_dimensions()  # Some writers state them wrongly.
    for number, row in enumerate(sheet.iter_rows(), 1):
        size = 64 + sum(8 + (len(cell.value) if isinstance(cell.value, str) else 0) for cell in row)
        cells = ["" if cell.value is None else _value(cell) for cell in row]
        while cells and isinstance(cells[-1], str) and not cells[-1].strip():
            cells.pop()
        yield number, cells, size


def _value(cell: Any) -> Any:
    value = cell.value
    if cell.data_type == "e":  # Such as #N/A
        return None
    if isinstance(value, str):
        return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), value) if "_x" in value else value
    if isinstance(value, float):
        value = float(f"{value:.15g}")  # Excel shows 15 digits, so 0.1 + 0.2 is 0.3.
        value = int(value) if value.is_integer() and abs(value) < 1e15 else value
    if type(value) is int and re.fullmatch("00+", cell.number_format):  # A code that is shown as 007
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, datetime.datetime) and value.time() == datetime.time.min:
        return value if "h" in cell.number_format.lower() else value.date()
    return value
