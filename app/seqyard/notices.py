"""Caveats as values, which travel with the answer that they concern."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

_MOST_WARNINGS = 20


@dataclass(frozen=True)
class Notice:
    code: str  # For programs to test, such as "unknown_tokens"
    message: str  # A sentence for people


def as_cells(rows: Sequence[Mapping[str, Any]], keeps_notices: bool) -> list[dict[str, Any]]:
    """A forecast's rows for a table. Their first notices become warnings, and all may stay as text."""
    messages = [notice["message"] for row in rows for notice in row.get("notices", ())]
    for message in messages[:_MOST_WARNINGS]:
        warnings.warn(message, stacklevel=1)
    table = [{name: value for name, value in row.items() if name != "notices"} for row in rows]
    for cells, row in zip(table, rows, strict=True) if keeps_notices and messages else ():
        cells["notices"] = " ".join(notice["message"] for notice in row.get("notices", ()))
    return table
