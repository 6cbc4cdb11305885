"""Reading Excel workbooks.

openpyxl gives a row at a time, so a far-away cell or a much repeated text can be counted before it is kept.
"""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from seqyard.data.compression import require_within_limit
from seqyard.data.reading import has_first_rules, listed, note_loss
from seqyard.data.tables.cells import Formula, Grid, Layout, Merged, Row, is_blank
from seqyard.errors import InputError, suggest
from seqyard.spelling import set_option

_ADVICE = "clear any cells far outside the table, or save the sheet as CSV"
# How a workbook holds a control character or an underscore. The likes of _x1024_ are text.
_ESCAPE = re.compile("_x(00[01][0-9A-F]|005F|FFF[EF])_", re.IGNORECASE)
_XML = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_RECALCULATE = re.compile(rb'fullCalcOnLoad="(1|true)"')

_Formulas = dict[int, dict[int, Formula]]  # By row from 1, and by column from 0


def read_workbook(path: Path, layout: Layout) -> Grid:
    import openpyxl

    rows: list[Row] = []

    def sizes(sheet: Any, formulas: _Formulas) -> Iterator[int]:
        for number, cells, size in _sheet_rows(sheet, formulas):
            yield size
            if cells:
                rows.append((number, cells))

    try:
        with path.open("rb") as file, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # Of styles and extensions that it drops
            archive = zipfile.ZipFile(file)
            require_within_limit(path, (part.file_size for part in archive.infolist()), _ADVICE)
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
                sheet = _chosen_sheet(path, book.worksheets, layout.sheet)
                areas, formulas = ([], {}) if has_first_rules() else _ranges_and_formulas(archive, sheet)
                require_within_limit(path, sizes(sheet, formulas), _ADVICE)
                merged = _merged(rows, areas)
                filled = (_size([one.value]) * len(one.rows) * len(one.columns) for one in merged)
                require_within_limit(path, filled, _ADVICE)
    except (InputError, Warning):
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged part raises.
        raise InputError(
            f"cannot read {path} as a workbook ({error}). Save it again as .xlsx, without a password."
        ) from None
    return Grid(iter(rows), unit="row", merged=merged)


def with_merged_cells(rows: Iterable[Row], merged: Iterable[Merged]) -> Iterator[Row]:
    """Each value in every cell of its range. A heading that has its row to itself stays one cell."""
    waiting = sorted(merged, key=lambda area: -area.rows.start)
    begun: list[Merged] = []
    for number, cells in rows:
        while waiting and waiting[-1].rows.start <= number:
            begun.append(waiting.pop())
        begun = [area for area in begun if number in area.rows]
        is_alone = len(begun) == 1 and sum(not is_blank(cell) for cell in cells) == 1
        if not (is_alone and begun[0].rows.start == number):
            for _, columns, value in begun:
                cells = cells + [""] * (columns.stop - len(cells))
                cells[columns.start : columns.stop] = [value] * len(columns)
        yield number, cells


def _merged(rows: Sequence[Row], areas: Iterable[str]) -> list[Merged]:
    """The ranges that hold a value, cut to the filled part of the sheet."""
    from openpyxl.utils import range_boundaries

    by_number, width = dict(rows), max((len(cells) for _, cells in rows), default=0)
    return [
        Merged(range(top, min(bottom, rows[-1][0]) + 1), range(left - 1, min(right, width)), cells[left - 1])
        for left, top, right, bottom in map(range_boundaries, areas)
        if left <= len(cells := by_number.get(top, [])) and cells[left - 1] != ""
    ]


def _ranges_and_formulas(archive: zipfile.ZipFile, sheet: Any) -> tuple[list[str], _Formulas]:
    """The merged ranges, and the formulas that have no value. openpyxl gives neither a row at a time."""
    from openpyxl.utils import coordinate_to_tuple

    areas: list[str] = []
    empty: _Formulas = {}
    zeros: _Formulas = {}
    is_calculated = False
    with archive.open(sheet._worksheet_path) as source:
        for _, element in ElementTree.iterparse(source):
            if element.tag == f"{_XML}mergeCell":
                areas.append(element.attrib["ref"])
            elif element.tag == f"{_XML}row":
                for cell in element.iterfind(f"{_XML}c[@r][{_XML}f]"):
                    row, column = coordinate_to_tuple(cell.attrib["r"])
                    value, formula = cell.findtext(f"{_XML}v"), Formula(f"={cell.findtext(f'{_XML}f')}")
                    if value == "0":
                        zeros.setdefault(row, {})[column - 1] = formula
                    elif value or (value == "" and cell.get("t") == "str"):
                        is_calculated = True
                    else:
                        empty.setdefault(row, {})[column - 1] = formula
                element.clear()
    # XlsxWriter saves 0 for every formula, and asks the program that opens the file to calculate them.
    if zeros and not is_calculated and _RECALCULATE.search(archive.read("xl/workbook.xml")):
        empty = {row: zeros.get(row, {}) | empty.get(row, {}) for row in zeros | empty}
    return areas, empty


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
            f"Choose one, as in {set_option({'params.sheet': chosen.title})}."
        )
    if others := [repr(sheet.title) for sheet in sheets if sheet is not chosen and widths.get(sheet, 1)]:
        note_loss(f"{path}: read the sheet {chosen.title!r}, not {listed(others)}; params.sheet chooses")
    return chosen


def _width(sheet: Any) -> int:
    first_rows = islice(_sheet_rows(sheet, {}), 100)
    return max((sum(not is_blank(cell) for cell in cells) for _, cells, _ in first_rows), default=0)


def _sheet_rows(sheet: Any, formulas: _Formulas) -> Iterator[tuple[int, list[Any], int]]:
    """Each row's number, its cells up to the last filled one, and about how many bytes they take."""
    sheet.reset_dimensions()  # Some writers state them wrongly.
    for number, row in enumerate(sheet.iter_rows(), 1):
        size = 64 + _size(cell.value for cell in row)
        cells = ["" if cell.value is None else _value(cell) for cell in row]
        for at, formula in formulas.get(number, {}).items():
            cells[at] = formula
        while cells and isinstance(cells[-1], str) and not cells[-1].strip():
            cells.pop()
        yield number, cells, size


def _size(values: Iterable[Any]) -> int:
    return sum(8 + (len(value) if isinstance(value, str) else 0) for value in values)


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
