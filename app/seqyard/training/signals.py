"""Holding Ctrl-C and SIGTERM until the step in hand is done."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def held_signals() -> Iterator[list[int]]:
    """Yields a list that the first signal is added to. A second signal has its usual effect."""
    received: list[int] = []
    on_main_thread = threading.current_thread() is threading.main_thread()
    usual = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if on_main_thread}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def hold(number: int, _frame: Any) -> None:
        received.append(number)
        restore()

    for number in usual:
        signal.signal(number, hold)
    try:
        yield received
    finally:
        restore()
