"""A table's cells as text, by column, with the place that each row came from."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from seqyard.data.reading import listed
from seqyard.data.tables.cells import as_text
from seqyard.data.tables.columns import Choice, parts
from seqyard.data.tables.table import folded
from seqyard.data.values import Where
from seqyard.data.values.numbers import Numeral, is_missing_number, is_number
from seqyard.errors import InputError, suggest

_TRUTH = {"true": "1", "false": "0"}
_DOTTED_DATE = re.compile(r"\d\d?\. ?\d\d?\. ?\d\d")
_ROWS_COMPARED = 1000


class Cells:
    def __init__(self, rows: Iterable[Any], wanted: str = "") -> None:
        """`wanted` begins the message for a row that is no mapping."""
        self.columns: dict[str, list[str]] = {}
        self._places: list[tuple[str | None, int]] = []
        self._has_semicolons, self._unit = False, "row"
        for row in rows:
            if not isinstance(row, Mapping):
                raise InputError(f"{wanted}; it yielded {repr(row)[:80]}.")
            for name, value in row.items():
                column = self.columns.setdefault(str(name), [])
                column += [""] * (len(self) - len(column)) + [_text(value)]
            self._places.append((getattr(row, "file", None), getattr(row, "line", len(self) + 1)))
            self._has_semicolons |= getattr(row, "separator", None) == ";"
            self._unit = getattr(row, "unit", "row")
        for column in self.columns.values():
            column += [""] * (len(self) - len(column))

    def where(self, row: int | None = None) -> str:
        file, line = self._places[row or 0]
        return (file or "the task's table") + ("" if row is None else f", {self._unit} {line}")

    def names(self, choice: Choice, role: str) -> list[str]:
        """The columns that `params.ROLE` chooses, by name or by number from 1."""
        known, found = list(self.columns), []
        for column in parts(choice):
            matches = [name for name in known if name == column] or [
                n for n in known if folded(n) == folded(column)
            ]
            if not matches and not (isinstance(column, int) and 1 <= column <= len(known)):
                raise InputError(
                    f"{self.where()}: there is no column {column!r} for params.{role}, only "
                    f"{listed(map(repr, known), 20)}.{suggest(str(column), known)}"
                )
            found.append(matches[0] if matches else known[int(column) - 1])
        return found

    def joined(self, names: Sequence[str], role: str, joiner: str = " ") -> list[str]:
        columns = [self.columns[name] for name in self.names(names, role)]
        return list(map(joiner.join, zip(*columns, strict=True))) if columns else [""] * len(self)

    def under(self, name: str) -> Where:
        return lambda row: f"{self.where(row)}, under '{name}'"

    def first(self, name: str) -> str:
        return next(filter(None, self.columns[name]), "")

    def numerals(self, name: str) -> list[str]:
        """A column's cells, with 1 and 0 for true and false."""
        return [_TRUTH.get(text.lower(), text) for text in self.columns[name]]

    def holds_numbers(self, name: str) -> bool:
        texts = list(filter(None, self.numerals(name)))[:: max(1, len(self) // _ROWS_COMPARED)]
        return 2 * sum(map(is_number, texts)) > len(texts) - sum(map(is_missing_number, texts))

    def is_continental(self, time: str) -> bool:
        """Whether it has semicolons, or dates such as 31.01.2024, which go with a decimal comma."""
        return self._has_semicolons or bool(_DOTTED_DATE.match(self.first(time)))

    def keep(self, rows: Iterable[int]) -> None:
        if (rows := list(rows)) != list(range(len(self))):
            self.columns = {name: [column[row] for row in rows] for name, column in self.columns.items()}
            self._places = [self._places[row] for row in rows]

    def __len__(self) -> int:
        return len(self._places)


def _text(value: Any) -> str:
    text = as_text(value).strip()
    return Numeral(text) if isinstance(value, Numeral | Real) else text
