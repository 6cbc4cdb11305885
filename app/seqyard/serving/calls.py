"""Calling a model from several threads at once.

Only its graphs run side by side. The Python round them may be a plugin's, so one thread runs it at a time.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class Abandoned(BaseException):
    """Nobody waits for the answer any more. It is no `Exception`, so that no plugin catches it."""


class _Call(NamedTuple):
    is_abandoned: Callable[[], bool]
    warnings: list[str]


_IN_PYTHON = threading.Lock()
_CALL: ContextVar[_Call] = ContextVar("call")


@contextmanager
def calling(is_abandoned: Callable[[], bool] = bool) -> Iterator[list[str]]:
    """Wraps each use of a shared model, and gives the list that gets its warnings.

    Raises:
        Abandoned: at the start or before the next graph runs, once `is_abandoned()`.
    """
    if is_abandoned():
        raise Abandoned
    token = _CALL.set(call := _Call(is_abandoned, []))
    try:
        with _IN_PYTHON:
            yield call.warnings
    finally:
        _CALL.reset(token)


def run_graph(graph: Callable[..., Any], *arguments: Any) -> Any:
    """Within `calling`, runs one of the model's graphs while other threads go on."""
    if _CALL.get().is_abandoned():
        raise Abandoned
    _IN_PYTHON.release()
    try:
        return graph(*arguments)
    finally:
        _IN_PYTHON.acquire()


@contextmanager
def warnings_to_calls() -> Iterator[None]:
    """Gives each `UserWarning` to the call that raised it. Any other warning is shown as usual."""
    show = warnings.showwarning

    def route(message: Warning | str, category: type[Warning], *place: Any, **options: Any) -> None:
        if issubclass(category, UserWarning) and (call := _CALL.get(None)):
            call.warnings.append(str(message))
        else:
            show(message, category, *place, **options)

    with warnings.catch_warnings(action="always", category=UserWarning):
        warnings.showwarning = route
        yield
