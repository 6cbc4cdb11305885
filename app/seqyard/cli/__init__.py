"""The `seqyard` command: arguments, messages and exit codes."""

import io
import sys
import warnings
from typing import Any

from seqyard.cli.commands import app
from seqyard.errors import OUT_OF_MEMORY, CheckFailed, InputError, WorkerLost


def main() -> None:
    warnings.showwarning = _show_warning
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="seqyard")
    except (InputError, CheckFailed, WorkerLost) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except MemoryError:
        print(f"error: {OUT_OF_MEMORY}", file=sys.stderr)
        sys.exit(InputError.exit_code)


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)
