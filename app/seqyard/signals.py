"""Holding back the signals that ask a process to stop, until it is safe to do so."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

from seqyard.errors import Interrupted

_HANG_UP = getattr(signal, "SIGHUP", None)  # Windows has none.


class HeldSignals:
    """A scope for Ctrl-C, SIGTERM and SIGHUP. A second Ctrl-C or SIGTERM has its usual effect.

    A closed terminal sends SIGHUP twice, and under `nohup` that signal stays ignored.

    Attributes:
        received: the number of the first signal, or 0.
    """

    def __init__(self) -> None:
        self.received = 0
        self._usual: dict[int, Any] = {}
        self._raises = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            hang_up = [_HANG_UP] if _HANG_UP and signal.getsignal(_HANG_UP) != signal.SIG_IGN else []
            self._usual = {n: signal.signal(n, self._hold) for n in (signal.SIGINT, signal.SIGTERM, *hang_up)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._usual.items():
            signal.signal(number, handler)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """For work that can be thrown away: a signal, also one that came before, raises `Interrupted`."""
        try:
            self._raises = True
            self._raise_if_due()
            yield
        finally:
            self._raises = False

    def _hold(self, number: int, _frame: Any) -> None:
        self.received = self.received or number
        for other in self._usual.keys() - {_HANG_UP}:
            signal.signal(other, self._usual[other])
        self._raise_if_due()

    def _raise_if_due(self) -> None:
        if self._raises and self.received:
            self._raises = False
            raise Interrupted("stopped", self.received)
