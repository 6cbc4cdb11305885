"""Tables to be answered that have no file: rows from Python, and the lines of a request or a pipe."""

import io
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

from seqyard.data.files import lines_of
from seqyard.data.rows import as_records
from seqyard.data.tables.cells import Grid, Layout
from seqyard.data.tables.delimited import delimited_grid
from seqyard.data.tables.json_rows import record_grid


class InMemory(ABC):
    @abstractmethod
    def grid(self, layout: Layout, fewest_columns: int, nested: bool) -> Grid: ...

    def __str__(self) -> str:
        return "the input"


class Rows(InMemory):
    """A frame, or a list of tuples or dicts."""

    def __init__(self, rows: Any) -> None:
        self._records = as_records(str(self), rows)

    def grid(self, layout: Layout, fewest_columns: int, nested: bool) -> Grid:
        return record_grid(str(self), "row", enumerate(self._records, 1), nested)


class CsvLines(InMemory):
    def __init__(self, lines: Iterable[str]) -> None:
        self._text = "".join(line.rstrip("\r\n") + "\n" for line in lines)

    def grid(self, layout: Layout, fewest_columns: int, nested: bool) -> Grid:
        lines = lines_of(io.StringIO(self._text, newline=None), str(self), layout.longest)
        return delimited_grid(str(self), lines, layout, fewest_columns, is_csv=True)
