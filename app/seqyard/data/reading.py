"""What the readers carry from one split to the next, and what they have to tell the user."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass
class ReadLog:
    """One log serves all the splits of a run, the training split first.

    Attributes:
        columns: the column, or list of columns, of each role in the first table that was read: a name, or
            a number from 1 where it has none. Keys that begin with `_` hold the rest that carries over.
        notes: lines for the user, each once.
        is_shown: whether anyone will print the notes.
    """

    columns: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_shown: bool = True


_MOST_NOTES = 40  # Each of a thousand shards may have one.
_LOG: ContextVar[ReadLog | None] = ContextVar("read_log", default=None)


@contextmanager
def reading(log: ReadLog) -> Iterator[ReadLog]:
    """Readers use `log` within this block. They are lazy, so consume them within it too."""
    token = _LOG.set(log)
    try:
        yield log
    finally:
        _LOG.reset(token)


def chosen_columns() -> dict[str, Any]:
    """The log's own `columns`. Without a log, a new mapping, so that the choice lasts for one call."""
    log = _LOG.get()
    return {} if log is None else log.columns


def note(text: str) -> None:
    log = _LOG.get()
    if log is None or text in log.notes or len(log.notes) > _MOST_NOTES:
        return
    log.notes.append(text if len(log.notes) < _MOST_NOTES else "There are more notes like these.")


def note_loss(text: str) -> None:
    """A note that data was left out. That must not go unsaid, so it is a warning where no note is shown."""
    if (log := _LOG.get()) is None or not log.is_shown:
        warn(text)
    note(text)


def warn(text: str) -> None:
    warnings.warn(text, stacklevel=1)


def listed(items: Iterable[object], most: int = 6) -> str:
    """The first few of `items`, and a count of the others."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
