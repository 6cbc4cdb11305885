"""What every format of table is read into: numbered rows of cells, with the settings that shape them."""

import ast
import datetime
import math
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

LONGEST_TABLE_LINE = 500_000  # In characters

Row = tuple[int, list[Any]]  # With the number of its line or row, from 1
ABSENT: Any = object()  # The cell of a key that a JSON object does not have

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d+)*\.?|\.\d+)([eE][-+]?\d+)?%?")
_ITEM = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++""")
_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})[,\s]*+)*+\]")


@dataclass(frozen=True)
class Layout:
    """The user's word on how a table is laid out. What is None is told from the file."""

    header: bool | None = None
    separator: str | None = None
    encoding: str = "utf-8"
    quoting: bool | None = None
    lexicon: bool = False
    sheet: int | str | None = None
    longest: int = LONGEST_TABLE_LINE


class Merged(NamedTuple):
    """A range of a sheet that shows one value."""

    rows: range  # From 1
    columns: range  # From 0
    value: Any


class Formula(str):
    """The text of a workbook's formula that was saved without its value."""


@dataclass
class Grid:
    """A file's rows, less the blank ones, with each cell as the format holds it."""

    rows: Iterator[Row]
    names: list[str] | None = None  # Where the format itself names columns. JSON's grow as new keys appear.
    unit: str = "line"  # What the rows' numbers count
    separator: str | None = None
    by_hand: bool = True  # Whether people type such files, and so put titles and headers in them
    merged: list[Merged] = field(default_factory=list)

    @property
    def is_sheet(self) -> bool:
        return self.by_hand and self.separator is None


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text.strip()))


def as_list(cell: Any) -> list[Any] | None:
    """The items of a cell that is a list, or that spells one as Python, NumPy or JSON would."""
    if isinstance(cell, str) and _LIST.fullmatch(cell.strip()):
        with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
            items = (str(ast.literal_eval(item)) for item in _ITEM.findall(cell))
            # JSON spells a character past U+FFFF as two halves.
            return [item.encode("utf-16", "surrogatepass").decode("utf-16") for item in items]
    return cell if isinstance(cell, list) else None


def is_blank(cell: Any) -> bool:
    return cell is None or cell is ABSENT or (isinstance(cell, str) and not cell.strip())


def is_missing(cell: Any) -> bool:
    return cell is None or cell is ABSENT or (isinstance(cell, float) and math.isnan(cell))


def as_text(cell: Any) -> str:
    """A single value as a CSV file would hold it."""
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, datetime.datetime):
        return cell.isoformat(" ")
    if isinstance(cell, bytes):
        return cell.decode(errors="surrogateescape")
    return "" if is_missing(cell) else str(cell)


def flattened(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested objects under dotted keys, as in `translation.de`."""
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update(flattened(value, f"{prefix}{key}."))
        else:
            flat[prefix + key] = value
    return flat
