"""A whole table of numeric sequences in memory, by column."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from seqyard.data.series.series import LONGEST_LINE
from seqyard.data.tables.cells import Layout, Row, as_text, is_number
from seqyard.data.tables.in_memory import InMemory
from seqyard.data.tables.records import values_of
from seqyard.data.tables.table import Expected, Table, folded, open_table, without_repeated_headers
from seqyard.data.values.numbers import is_missing_number, read_number

LABEL_NAMES = ("label", "labels", "class", "activity", "target", "category", "gesture", "class_label")
_SAMPLE = 50  # Cells of a column
_MOSTLY = 0.9  # Of a column's cells. The others are then mistyped.
_FEWEST_IN_A_CELL = 3
_BETWEEN_NUMBERS = re.compile(r"\s*[,;]\s*|\s+")
_STEP_BY_STEP = re.compile(r"[^\s,]++(,[^\s,]++)++(\s++[^\s,]++(,[^\s,]++)++)++")  # As in 1,5 2,6 3,7


@dataclass(frozen=True)
class Columns:
    """Attributes:
    cells: each column's texts or lists, under its name in lower case. Without a header, under its number.
    lines: the number of each row's line.
    """

    table: Table
    cells: dict[str, Sequence[Any]]
    lines: Sequence[int]

    @classmethod
    def of(cls, table: Table, rows: Sequence[Row], names: Sequence[str]) -> "Columns":
        """All the `rows` are as wide as `names`."""
        columns = zip(*(cells for _, cells in rows), strict=True)
        return cls(table, dict(zip(names, columns, strict=True)), [number for number, _ in rows])

    def where(self, row: int | None = None) -> str:
        return self.table.where(None if row is None else self.lines[row])

    def sample(self, name: str) -> list[Any]:
        """Some filled cells from all over a column."""
        cells = self.cells[name]
        return [cell for cell in cells[:: len(cells) // _SAMPLE + 1] if cell]

    def holds_numbers(self, name: str) -> bool:
        sample = self.sample(name)
        return sum(map(is_value, sample)) >= _MOSTLY * len(sample)

    def holds_sequences(self, name: str) -> bool:
        sample = self.sample(name)[:5]
        return bool(sample) and all(map(as_sequence, sample))

    def count(self, *names: str) -> int:
        """How many distinct rows these columns make."""
        return len(set(zip(*(map(str, self.cells[name]) for name in names), strict=True)))


def is_value(cell: Any) -> bool:
    """Whether it is a number, or stands for a missing one."""
    return isinstance(cell, str) and (is_number(cell) or (len(cell) < 5 and is_missing_number(cell)))


def as_sequence(cell: Any) -> list[Any] | None:
    """The numbers in a cell that holds several, as a list or as text. A list may hold lists."""
    if isinstance(cell, str) and cell.lstrip().startswith("[["):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell, parse_float=str, parse_int=str, parse_constant=str)
    elif isinstance(cell, str) and _STEP_BY_STEP.fullmatch(cell.strip()):
        cell = [step.split(",") for step in cell.split()]
    elif isinstance(cell, str) and read_number(cell) is None and read_number(cell, ",") is None:
        cell = split_numbers(cell.strip("[]() \n"))
        cell = cell if len(cell) >= _FEWEST_IN_A_CELL else None
    if not (isinstance(cell, list) and cell):
        return None
    first = cell[0] if isinstance(cell[0], list) else cell
    return cell if all(item is None or is_value(item) for item in first[:_SAMPLE]) else None


def split_numbers(text: str) -> list[str]:
    return _BETWEEN_NUMBERS.split(text.strip())


def open_numbers(source: Path | InMemory, layout: Layout) -> Table | None:
    layout = replace(layout, longest=LONGEST_LINE)
    table = open_table(source, layout, Expected(2, is_header=is_header))
    if table and table.width == 1 and table.grid.separator and not layout.separator:
        # The older UCR files have commas or runs of spaces, whatever their names.
        rows = ((number, split_numbers(cells[0])) for number, cells in table.rows)
        table = table.with_rows(rows)
        if table.head and not table.names and is_header(table.head[0][1], table.head[1:]):
            names = next(table.rows)[1]
            table = replace(table, names=names).with_rows(table.rows)
        table = replace(table, width=len(table.names or table.head[0][1]))
    return table if table and table.head else None


def is_header(cells: Sequence[Any], below: Sequence[Row]) -> bool:
    """A label's name, words over numbers, or the 0, 1, 2, ... that pandas gives to columns."""
    texts = [as_text(cell).strip() for cell in cells]
    numbers = [text for text in texts if is_number(text)]
    is_counting = len(numbers) > 3 and any(
        numbers == list(map(str, range(first, first + len(numbers)))) for first in (0, 1)
    )
    second = list(map(as_text, below[0][1])) if below else []
    over_numbers = sum(not is_value(a) and is_number(b) for a, b in zip(texts, second, strict=False))
    words = {at: folded(text) for at, text in enumerate(texts) if not is_value(text)}
    is_named = any(
        word in LABEL_NAMES and all(word not in map(folded, row[at : at + 1]) for _, row in below)
        for at, word in words.items()
    )
    return is_counting or is_named or over_numbers > 1 or len(words) == len(texts) > 2


def rows_of(table: Table, most: int | None = None) -> list[Row]:
    """With text for each cell. Without a header, rows may differ in width."""
    if table.grid.separator and not table.names:
        return list(islice(table.rows, most))
    table = without_repeated_headers(table)
    raw = list(islice(table.rows, most))
    width = len(table.names) or max(len(cells) for _, cells in raw)
    padded = iter([(number, cells + [None] * (width - len(cells))) for number, cells in raw])
    table = replace(table, rows=iter(raw) if table.grid.separator else padded, width=width)
    found = values_of(table, range(width), (), lists=True, sparse=True)
    return [
        (number, ["" if cell is None else cell for cell in cells[: width if table.names else len(own)]])
        for (number, cells), (_, own) in zip(found, raw, strict=True)
    ]


def column_names(header: Sequence[str]) -> list[str]:
    """Each in lower case and unlike the others. Namesakes are numbered, as a channel's steps are."""
    names = list(map(folded, header))
    counts, seen = Counter(names), Counter[str]()
    for at, name in enumerate(names):
        if counts[name] > 1 or not name:
            names[at] = f"{name}_{seen[name]}" if name else f"unnamed: {at}"
            seen[name] += 1
    return names
