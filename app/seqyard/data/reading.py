"""What the readers carry from one split to the next, and what they have to tell the user."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from seqyard.data.advice import advice_for_task
from seqyard.errors import InputError

# In `ReadLog.columns`: the version of the rules by which a run reads its files. It keeps that version for
# good, since other rules would give it other examples, and it could not be resumed.
RULES = "_rules"
_FIRST_RULES, _FASTTEXT_RULES, _PRESENT_RULES = 1, 3, 3
ROWS_PREFIX = "seqyard-rows-"  # Of a temporary folder that holds rows from Python


@dataclass
class ReadLog:
    """One log serves all the splits of a run, the training split first.

    Attributes:
        columns: the column, or list of columns, of each role in the first table that was read: a name, or
            a number from 1 where it has none. Keys that begin with `_` hold the rest that carries over.
        notes: lines for the user, each once.
        is_shown: whether anyone will print the notes.
        said: each call of `note`, `note_loss` and `warn`, for `say_again` when the files are not read again.
        params: the names of the task's parameters, which advice may name.
    """

    columns: dict[str, Any] = field(default_factory=lambda: {RULES: _PRESENT_RULES})
    notes: list[str] = field(default_factory=list)
    is_shown: bool = True
    said: dict[tuple[str, str], None] = field(default_factory=dict)
    params: list[str] | None = None


_MOST_NOTES = 40  # Each of a thousand shards may have one.
_LOG: ContextVar[ReadLog | None] = ContextVar("read_log", default=None)


@contextmanager
def reading(log: ReadLog) -> Iterator[ReadLog]:
    """Readers use `log` within this block. They are lazy, so consume them within it too."""
    token = _LOG.set(log)
    try:
        with advice_for_task(log.params):
            yield log
    finally:
        _LOG.reset(token)


def chosen_columns() -> dict[str, Any]:
    """The log's own `columns`. Without a log, a new mapping, so that the choice lasts for one call."""
    log = _LOG.get()
    return {} if log is None else log.columns


def stored_rules(columns: Mapping[str, Any]) -> dict[str, Any]:
    """Of a stored run's `columns`, only the version of its rules."""
    return {RULES: columns.get(RULES, _FIRST_RULES)}


def has_first_rules() -> bool:
    """Whether the files are being read for a run that version 0.1 stored."""
    return chosen_columns().get(RULES) == _FIRST_RULES


def knows_fasttext() -> bool:
    """An older run has read `__label__x`, before a tab, as a table's cell."""
    return bool(chosen_columns().get(RULES, _PRESENT_RULES) >= _FASTTEXT_RULES)


def refuse_to_guess(question: str) -> None:
    """Raises for a file that can be read in two ways. An old run was trained on the guess, and keeps it."""
    if not has_first_rules():
        raise InputError(question)
    warn(f"{question} This run keeps the reading that it was trained with.")


def note(text: str) -> None:
    _say("note", text)


def note_loss(text: str) -> None:
    """A note that data was left out. That must not go unsaid, so it is a warning where no note is shown."""
    _say("loss", text)


def warn(text: str) -> None:
    _say("warning", text)


def say_again(said: Iterable[tuple[str, str]]) -> None:
    """Whichever of `said` this log has not heard yet."""
    log = _LOG.get()
    for kind, text in said:
        if log is None or (kind, text) not in log.said:
            _say(kind, text)


def _say(kind: str, text: str) -> None:
    log, text = _LOG.get() or ReadLog(is_shown=False), without_temporary_paths(text)
    log.said[kind, text] = None
    if kind == "warning" or (kind == "loss" and not log.is_shown):
        warnings.warn(text, stacklevel=1)
    if kind != "warning" and text not in log.notes and len(log.notes) <= _MOST_NOTES:
        log.notes.append(text if len(log.notes) < _MOST_NOTES else "There are more notes like these.")


def without_temporary_paths(text: str) -> str:
    """A message with "the train data, row 2" in place of a line in a temporary file of rows."""
    file = re.escape(str(Path(gettempdir(), ROWS_PREFIX))) + r"\w+[/\\](\w+)\.\w+(, line\b)?"
    return re.sub(file, lambda found: f"the {found[1]} data{', row' if found[2] else ''}", text)


def listed(items: Iterable[object], most: int = 6) -> str:
    """The first few of `items`, and a count of the others."""
    texts = [str(item) for item in items]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
