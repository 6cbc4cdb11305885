"""Reading text a line at a time."""

import io
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from os import PathLike, fspath
from typing import TextIO

from seqyard.data.compression import open_bytes
from seqyard.errors import InputError
from seqyard.spelling import set_option

# In characters. A corpus for a language model may be one line, as text8's 100 million are.
LONGEST_FILE_LINE = 250_000_000
# Half of a character, such as a broken escape in JSON gives
NO_CHARACTER = re.compile("[\ud800-\udfff]")
Spelling = Callable[[str], str] | None  # From an encoding to how the user would choose it


def _encoding_setting(encoding: str) -> str:
    return set_option({"params.encoding": encoding})


def read_lines(
    path: str | PathLike[str],
    encoding: str = "utf-8",
    *,
    longest: int = LONGEST_FILE_LINE,
    setting: Spelling = _encoding_setting,
) -> Iterator[str]:
    """The lines of a file, which may be compressed, without their ends or a byte-order mark.

    Only a line feed ends a line, so U+2028 or a stray carriage return cannot shift later lines; but
    carriage returns do in a file whose lines end in them. A line of over `longest` characters is an error.
    `setting` tells the user how to choose another encoding.
    """
    return _lines(fspath(path), fspath(path), encoding, longest, setting)


def read_standard_input(
    encoding: str = "utf-8", *, longest: int = LONGEST_FILE_LINE, setting: Spelling = None
) -> Iterator[str]:
    """`read_lines` for standard input, whatever the locale."""
    return _lines(sys.stdin.fileno(), "standard input", encoding, longest, setting)


def lines_of(file: TextIO, name: str, longest: int) -> Iterator[str]:
    """`read_lines` for a file that is open."""
    most = longest + 3  # With a byte-order mark and a CRLF
    for number, read in enumerate(iter(partial(file.readline, most), ""), 1):
        line = (read.removeprefix("\ufeff") if number == 1 else read).rstrip("\r\n")
        if len(line) > longest or (len(read) >= most and not read.endswith("\n")):
            raise InputError(f"{name}, line {number}: it is too long; the limit is {longest:,} characters.")
        yield line


def _lines(source: str | int, name: str, encoding: str, longest: int, setting: Spelling) -> Iterator[str]:
    advice = f"Save it as {encoding}" + (
        f", or name its encoding, as in {setting('cp1252')}, or {setting('utf-16')} for Excel's Unicode Text."
        if setting
        else "."
    )
    number = 0
    try:
        with open_bytes(source) as raw:
            if not (start := raw.peek(1)):  # A terminal would wait for a second Ctrl-D.
                return
            with io.TextIOWrapper(raw, encoding, newline=_newline(start)) as file:
                for line in lines_of(file, name, longest):
                    number += 1
                    yield line
    except UnicodeDecodeError as error:  # It has the bytes that were decoded together, which are many lines.
        number += 1 + error.object.count(b"\n", 0, error.start)
        raise InputError(
            f"{name}, line {number}: the file is not {encoding} text "
            f"(found the byte 0x{error.object[error.start]:02x}). {advice}"
        ) from None
    except UnicodeError as error:
        raise InputError(f"{name} is not {encoding} text ({error}). {advice}") from None
    except LookupError:
        raise InputError(f"cannot read {name}: '{encoding}' is not a known text encoding.") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}.") from None


def _newline(start: bytes) -> str | None:
    """Python's `None` would also end a line at a stray carriage return, which puts pairs out of step."""
    return None if len(re.findall(rb"\r[^\r\n]", start)) > start.count(b"\n") else "\n"
