"""The lines that `predict` and `score` read, which may still be arriving."""

import os
import stat
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import Empty, Queue

from seqyard.console import print_message
from seqyard.data.files import read_lines, read_standard_input
from seqyard.errors import InputError

_PAUSE_SECONDS = 0.002  # A writer that is silent for this long gets its answers.
_READ_AHEAD = 256


class InputLines:
    """`--input`. Making one checks that it is there, and reads nothing.

    Attributes:
        is_file: whether all of it is there already, as it is not in a pipe or on a terminal.
        unanswered: the lines that have been given out, for the caller to take as it answers them.
    """

    def __init__(self, file: str, encoding: str) -> None:
        try:
            mode = os.stat(sys.stdin.fileno() if file == "-" else Path(file).expanduser()).st_mode  # noqa: PTH116
        except OSError as error:
            raise InputError(f"cannot read {file}: {error.strerror}.") from None
        self.is_file = stat.S_ISREG(mode)
        self.unanswered: deque[str] = deque()
        self._is_typed = file == "-" and sys.stdin.isatty()
        read = read_standard_input if file == "-" else partial(read_lines, file)
        self._read = partial(read, encoding, setting="--encoding={}".format)
        self._arrived: Queue[str | Exception | None] = Queue(_READ_AHEAD)
        self._next: list[str | Exception | None] = []

    def start(self, longest: int, as_inputs: Callable[[Iterator[str]], Iterator[str]] = iter) -> None:
        self._lines = as_inputs(self._read(longest=longest))
        if self._is_typed:
            print_message("Type a line and press Enter; Ctrl-D ends.")
        if not self.is_file:
            threading.Thread(target=self._receive, daemon=True).start()

    def __iter__(self) -> Iterator[str]:
        for line in self._lines if self.is_file else iter(self._taken, None):
            self.unanswered.append(line)
            yield line

    def is_waiting(self) -> bool:
        """Whether the next line has yet to arrive."""
        if not self.is_file and not self._next:
            with suppress(Empty):
                self._next.append(self._arrived.get(timeout=_PAUSE_SECONDS))
        return not self.is_file and not self._next

    def _receive(self) -> None:
        try:
            for line in self._lines:
                self._arrived.put(line)
            self._arrived.put(None)
        except Exception as error:
            self._arrived.put(error)

    def _taken(self) -> str | None:
        item = self._next.pop() if self._next else self._arrived.get()
        if isinstance(item, Exception):
            raise item
        return item
