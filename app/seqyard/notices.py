"""Caveats as values, which travel with the answer that they concern."""

import warnings
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

_MOST_WARNINGS = 20  # Of notices with one code


@dataclass(frozen=True)
class Notice:
    code: str  # For programs to test, such as "unknown_tokens"
    message: str  # A sentence for people


class NoticeWarnings:
    """Gives the notices of one call as Python warnings too, up to 20 of a code."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def give(self, notices: Iterable[Notice], prefix: str = "") -> None:
        for notice in notices:
            self._counts[notice.code] += 1
            if (count := self._counts[notice.code]) <= _MOST_WARNINGS:
                last = " Later ones like it get no warning." * (count == _MOST_WARNINGS)
                warnings.warn(f"{prefix}{notice.message}{last}", stacklevel=1)


def notices_cell(notices: Iterable[Notice]) -> dict[str, str]:
    """What a table's row gains for its notices, if it has any."""
    text = " ".join(notice.message for notice in notices)
    return {"notices": text} if text else {}
