"""What every format of table is read into: numbered rows of cells, with the settings that shape them."""

import datetime
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

LONGEST_TABLE_LINE = 500_000  # In characters

Row = tuple[int, list[Any]]  # With the number of its line or row, from 1
ABSENT: Any = object()  # The cell of a key that a JSON object does not have

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d+)*\.?|\.\d+)([eE][-+]?\d+)?%?")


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


@dataclass
class Grid:
    """A file's rows, less the blank ones, with each cell as the format holds it."""

    rows: Iterator[Row]
    names: list[str] | None = None  # Where the format itself names columns. JSON's grow as new keys appear.
    unit: str = "line"  # What the rows' numbers count
    separator: str | None = None
    by_hand: bool = True  # Whether people type such files, and so put titles and headers in them

    @property
    def is_sheet(self) -> bool:
        return self.by_hand and self.separator is None


class Numeral(str):
    """A JSON number as it was written, so that 1.50 keeps its zero."""


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text.strip()))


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
