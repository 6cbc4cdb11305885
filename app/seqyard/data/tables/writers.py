"""Writing a table in the format that its suffix names, so that no text becomes a spreadsheet's formula."""

import csv
import datetime
import decimal
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import Any

from seqyard.data.compression import open_to_write
from seqyard.data.names import JSON_SUFFIXES, PARQUET_SUFFIXES, compression_of, suffix_of
from seqyard.data.tables.cells import ABSENT, as_text, is_missing, is_number
from seqyard.data.tables.parquet import require_pyarrow
from seqyard.data.values.numbers import Numeral
from seqyard.errors import InputError

_TEXT_FORMATS = (".csv", ".tsv", *JSON_SUFFIXES)
_FORMULA = re.compile(r"\s*[=+\-@].", re.DOTALL)
# One that a sheet shows as it was written, unlike 007, 1.50 or a card's 16 digits
_EXACT_NUMBER = re.compile(r"(?=.{1,15}\Z)(?!-0\Z|-?0\.0000)-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?")
_SHEET_ROWS, _SHEET_COLUMNS, _CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_TIME_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[hh]:mm:ss",
}


@dataclass
class Sheet:
    names: list[str]
    rows: list[list[Any]]
    has_header: bool = True  # Formats that can do without names then have none.
    separator: str = ","  # For CSV
    untyped: int = 0  # How many of the first columns come from CSV, where a number is not told from text
    arrow: Any = None  # The first columns as a `pyarrow.Table`, whose types Parquet then keeps

    @classmethod
    def of(cls, records: Sequence[Mapping[str, Any]]) -> "Sheet":
        """A key that a row lacks is a missing value."""
        names = list(dict.fromkeys(chain.from_iterable(records)))
        return cls(names, [list(map(record.get, names)) for record in records])

    def with_header(self) -> list[list[Any]]:
        return [self.names, *self.rows] if self.has_header else self.rows

    def keys(self) -> list[str]:
        """The names, for formats in which each column needs one of its own."""
        keys: list[str] = []
        for number, name in enumerate(self.names, 1):
            keys.append(
                name if name and name not in keys else unused_name(name or str(number), self.names + keys)
            )
        return keys


def unused_name(name: str, taken: Iterable[str]) -> str:
    """`answer`, or else `answer_2`, and so on."""
    used = {other.lower() for other in taken}
    return next(new for new in chain([name], (f"{name}_{n}" for n in count(2))) if new.lower() not in used)


def require_writable(path: Path) -> None:
    suffix = suffix_of(path)
    if suffix not in _TEXT_FORMATS and (suffix not in (*PARQUET_SUFFIXES, ".xlsx") or compression_of(path)):
        raise InputError(
            f"cannot tell how to write {path}. End its name in .parquet or .xlsx; or in .csv, .tsv, .jsonl "
            "or .json, which .gz, .bz2, .xz or .zst may follow."
        )


def write_table(path: Path, sheet: Sheet) -> None:
    suffix = suffix_of(path)
    if suffix in PARQUET_SUFFIXES:
        return _write_parquet(path, sheet)
    if suffix == ".xlsx":
        return _write_workbook(path, sheet)
    if suffix in JSON_SUFFIXES:
        keys = sheet.keys()
        objects = (_json(dict(zip(keys, row, strict=True))) for row in sheet.rows)
        lines: Iterable[str] = ["[", ",\n".join(objects), "]"] if suffix == ".json" else objects
    else:
        lines = _delimited(sheet.with_header(), "\t" if suffix == ".tsv" else sheet.separator)
    with open_to_write(path) as file:
        for line in lines:
            file.write(f"{line}\n".encode(errors="backslashreplace"))


def csv_lines(records: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(_delimited(Sheet.of(records).with_header(), ","))


def _delimited(rows: Iterable[list[Any]], separator: str) -> Iterator[str]:
    for row in rows:
        line = io.StringIO()
        # The writer quotes a cell for holding a character of its line end, so that has both for now.
        csv.writer(line, delimiter=separator, lineterminator="\r\n").writerow(
            map(_formula_escaped, map(_text, row))
        )
        yield line.getvalue().removesuffix("\r\n")


def _formula_escaped(text: str) -> str:
    """A spreadsheet takes what follows an apostrophe for text. CSV has no other way to say so."""
    return f"'{text}" if _FORMULA.match(text) and not is_number(text) else text


def _text(value: Any) -> str:
    return _json(value) if isinstance(value, list | tuple | dict) else as_text(value)


def _json(value: Any) -> str:
    """`json.dumps`, but that numbers stay as they were written."""
    if isinstance(value, dict):
        items = (f"{_json(str(key))}: {_json(item)}" for key, item in value.items() if item is not ABSENT)
        return f"{{{', '.join(items)}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_json, value))}]"
    if is_missing(value) or (isinstance(value, float) and math.isinf(value)):
        return "null"
    if isinstance(value, Numeral | decimal.Decimal):
        return str(value)
    return json.dumps(value, ensure_ascii=False, default=as_text)


def _native(value: Any) -> Any:
    """`value` with JSON's numbers as Python's."""
    if isinstance(value, dict):
        return {key: _native(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_native, value))
    return json.loads(value) if isinstance(value, Numeral) else None if value is ABSENT else value


def _write_parquet(path: Path, sheet: Sheet) -> None:
    require_pyarrow()
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = list(sheet.arrow.columns) if sheet.arrow is not None else []
    for at in range(len(columns), len(sheet.names)):
        cells = [row[at] for row in sheet.rows]
        values = list(map(_native, cells))
        if any(not isinstance(value, str | None) for value in values):  # A sheet's empty cell among numbers
            values = [None if value == "" else value for value in values]
        try:
            columns.append(pa.array(values))
        except (pa.ArrowException, OverflowError):  # A column has one type, so a mixed one is text.
            columns.append(pa.array([None if is_missing(cell) else _text(cell) for cell in cells]))
    kept = (sheet.arrow.schema.metadata if sheet.arrow is not None else None) or {}
    metadata = {key: kept[key] for key in kept if key == b"huggingface"}  # It has the names of classes.
    with path.open("wb") as file:
        pq.write_table(pa.table(columns, names=sheet.keys(), metadata=metadata or None), file)


def _write_workbook(path: Path, sheet: Sheet) -> None:
    from xlsxwriter import Workbook

    rows = [list(map(_sheet_value, row)) for row in sheet.with_header()]
    body = rows[sheet.has_header :]
    for at in range(sheet.untyped):
        if all(row[at] is None or _EXACT_NUMBER.fullmatch(row[at]) for row in body):
            for row in body:
                row[at] = row[at] and json.loads(row[at])
    longest = max((len(value) for row in rows for value in row if isinstance(value, str)), default=0)
    if len(rows) > _SHEET_ROWS or len(sheet.names) > _SHEET_COLUMNS or longest > _CELL_CHARACTERS:
        raise InputError(
            f"a workbook holds {_SHEET_ROWS:,} rows of {_SHEET_COLUMNS:,} cells of {_CELL_CHARACTERS:,} "
            f"characters, and this table has {len(rows):,} of {len(sheet.names):,} of up to {longest:,}. "
            "Write it as CSV or Parquet."
        )
    # It is made in memory, so that only the last line can meet a full disk.
    with Workbook(content := io.BytesIO(), {"in_memory": True}) as book:
        page = book.add_worksheet()
        formats = {kind: book.add_format({"num_format": shown}) for kind, shown in _TIME_FORMATS.items()}
        for number, row in enumerate(rows):
            for at, value in enumerate(row):
                if isinstance(value, str):
                    page.write_string(number, at, value)  # `write` would make a formula of =A1.
                else:
                    shown = next((formats[kind] for kind in formats if isinstance(value, kind)), None)
                    page.write(number, at, value, shown)
    path.write_bytes(content.getvalue())


def _sheet_value(cell: Any) -> Any:
    value = _native(cell) if isinstance(cell, Numeral) else cell
    if is_missing(value) or value == "":
        return None
    if isinstance(value, int | float | decimal.Decimal) and -(10**15) < value < 10**15:  # It keeps 15 digits.
        return value
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        fits = not getattr(value, "tzinfo", None) and getattr(value, "year", 1901) > 1900
        return value if fits else as_text(value)  # A sheet has no time zones, and its days begin in 1900.
    return _text(cell)
