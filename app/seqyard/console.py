"""Printing text that may hold a user's labels, tokens or file names.

A terminal obeys control characters: they can clear the screen, hide a line or set the clipboard. So they are
printed as escapes, except in data that goes to a pipe or a file.
"""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# DEL, the C1 controls and those that reorder a line. JSON leaves them raw, and reads these escapes back.
_BEYOND_JSON = (*range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = {
    **{code: ascii(chr(code))[1:-1] for code in range(0x20) if chr(code) not in "\t\n"},
    **{code: f"\\u{code:04x}" for code in _BEYOND_JSON},
}


def escaped(text: str) -> str:
    """`text` with each control character spelt out, other than tabs and newlines."""
    return text.translate(_ESCAPES)


def print_report(text: str) -> None:
    """To standard output, for a report or JSON. It is escaped in a pipe too, which may end at a terminal."""
    print(escaped(text), flush=True)


def print_message(text: str) -> None:
    """To standard error, for progress, a warning or an error."""
    print(escaped(text), file=sys.stderr, flush=True)


def print_data(text: str) -> None:
    """To standard output, for answers. A pipe or a file gets them exactly."""
    print(escaped(text) if sys.stdout.isatty() else text, flush=True)


@contextmanager
def only_errors_from(library: str) -> Iterator[None]:
    """Keeps the warnings of a library's logger off the terminal."""
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
