"""Reading text a line at a time."""

import sys
from collections.abc import Iterator
from os import PathLike, fspath

from seqyard.errors import InputError


def read_lines(path: str | PathLike[str], encoding: str = "utf-8") -> Iterator[str]:
    """The lines of a file, without their ends or a byte-order mark.

    Only a line feed ends a line, so U+2028 or a stray carriage return cannot shift later lines.
    """
    return _lines(fspath(path), fspath(path), encoding)


def read_standard_input() -> Iterator[str]:
    """`read_lines` for standard input, which is UTF-8 whatever the locale."""
    return _lines(sys.stdin.fileno(), "standard input", "utf-8")


def _lines(source: str | int, name: str, encoding: str) -> Iterator[str]:
    try:
        with open(source, encoding=encoding, newline="\n", closefd=isinstance(source, str)) as file:
            for number, line in enumerate(file):
                if not number and not line.endswith("\n") and "\r" in line.rstrip("\r"):
                    raise InputError(
                        f"{name} ends its lines with a bare carriage return. Save it with LF or CRLF."
                    )
                yield (line if number else line.removeprefix("\ufeff")).rstrip("\r\n")
    except UnicodeError as error:
        raise InputError(
            f"{name} is not {encoding} text ({error}). Save it as {encoding} or, for a task's data, "
            "name its encoding, as in --set params.encoding=cp1252."
        ) from None
    except LookupError:
        raise InputError(f"cannot read {name}: '{encoding}' is not a known text encoding.") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}.") from None
