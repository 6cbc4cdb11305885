"""The `seqyard` command: arguments, messages and exit codes."""

import atexit
import errno
import gc
import io
import os
import signal
import sys
import traceback
import warnings
from contextlib import suppress
from typing import Any, NoReturn

from seqyard.console import print_message
from seqyard.errors import NO_ROOM, OUT_OF_MEMORY, CheckFailed, InputError, WorkerLost, memory_errors
from seqyard.startup import OWNS_PROCESS

_NOT_BUGS = (*NO_ROOM, errno.ENAMETOOLONG, errno.EIO)


def main() -> None:
    OWNS_PROCESS.set(True)
    # Graphs are many objects and little garbage, and searching them takes seconds: often, and at the end.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    warnings.showwarning = _show_warning
    sys.excepthook = _show_traceback
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        _run()
    except (InputError, CheckFailed, WorkerLost) as error:
        _fail("\n".join([str(error), *getattr(error, "__notes__", [])]), error.exit_code)
    except MemoryError:
        _fail(OUT_OF_MEMORY)
    except BrokenPipeError:
        sys.exit(1)
    except OSError as error:
        if error.errno not in _NOT_BUGS:
            raise
        _fail(f"{error.filename or 'cannot write the output'}: {error.strerror}.")
    finally:
        _drop_what_cannot_be_written()


def _run() -> None:
    """A library that is being imported may turn Ctrl-C into an error of its own."""
    presses = []

    def interrupt(number: int, _frame: Any) -> None:
        presses.append(number)
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        from seqyard.cli.commands import app

        with memory_errors():
            app(prog_name="seqyard")
    except SystemExit as end:
        if not end.code:
            sys.stdout.flush()
        raise
    except BaseException:
        if presses:
            sys.exit(128 + signal.SIGINT)
        raise


def _fail(message: str, status: int = InputError.exit_code) -> NoReturn:
    with suppress(OSError):
        print_message(f"error: {message}")
    sys.exit(status)


def _drop_what_cannot_be_written() -> None:
    """Otherwise Python would try again as it exits, complain, and change the status to 120."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print_message(f"warning: {message}")


def _show_traceback(_kind: object, error: BaseException, _frames: object) -> None:
    print_message("".join(traceback.format_exception(error)).rstrip("\n"))
