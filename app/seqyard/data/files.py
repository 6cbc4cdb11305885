"""Reading text a line at a time."""

import io
import re
import sys
from collections.abc import Iterator
from functools import partial
from itertools import chain
from os import PathLike, fspath
from typing import TextIO

from seqyard.data.compression import open_bytes
from seqyard.errors import InputError

# In characters. A corpus for a language model may be one line, as text8's 100 million are.
LONGEST_FILE_LINE = 250_000_000
# What Python reads an undecodable byte as, and JSON a broken escape.
NO_CHARACTER = re.compile("[\ud800-\udfff]")


def read_lines(
    path: str | PathLike[str],
    encoding: str = "utf-8",
    *,
    longest: int = LONGEST_FILE_LINE,
    setting: str | None = "--set params.encoding",
) -> Iterator[str]:
    """The lines of a file, which may be compressed, without their ends or a byte-order mark.

    Only a line feed ends a line, so U+2028 or a stray carriage return cannot shift later lines; but in
    a file with no line feed, a carriage return does. A line of over `longest` characters is an error.
    `setting` tells the user how to choose another encoding.
    """
    return _lines(fspath(path), fspath(path), encoding, longest, setting)


def read_standard_input(
    encoding: str = "utf-8", *, longest: int = LONGEST_FILE_LINE, setting: str | None = None
) -> Iterator[str]:
    """`read_lines` for standard input, whatever the locale."""
    return _lines(sys.stdin.fileno(), "standard input", encoding, longest, setting)


def _lines(source: str | int, name: str, encoding: str, longest: int, setting: str | None) -> Iterator[str]:
    advice = f"Save it as {encoding}" + (
        f", or name its encoding, as in {setting}=cp1252, or {setting}=utf-16 for Excel's Unicode Text."
        if setting
        else "."
    )
    most = longest + 3  # With a byte-order mark and a CRLF
    number = 0
    try:
        with (
            open_bytes(source) if isinstance(source, str) else open(source, "rb", closefd=False) as raw,
            io.TextIOWrapper(raw, encoding, errors="surrogateescape", newline="\n") as file,
        ):
            for number, read in enumerate(_with_ends(file, most), 1):
                line = (read.removeprefix("\ufeff") if number == 1 else read).rstrip("\r\n")
                if not line.isascii() and (found := NO_CHARACTER.search(line)):
                    raise InputError(
                        f"{name}, line {number}: the file is not {encoding} text "
                        f"(found the byte 0x{ord(found[0]) & 0xFF:02x}). {advice}"
                    )
                if len(line) > longest or (len(read) >= most and not read.endswith("\n")):
                    raise InputError(
                        f"{name}, line {number}: it is too long; the limit is {longest:,} characters."
                    )
                yield line
    except UnicodeError as error:
        raise InputError(
            f"{name}, from line {number + 1}: the file is not {encoding} text ({error}). {advice}"
        ) from None
    except LookupError:
        raise InputError(f"cannot read {name}: '{encoding}' is not a known text encoding.") from None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}.") from None


def _with_ends(file: TextIO, most: int) -> Iterator[str]:
    """Lines with their ends. One that is cut short after about `most` characters has none."""
    reads = iter(partial(file.readline, most), "")
    first = next(reads, "")
    if first.endswith("\n") or "\r" not in first.rstrip("\r"):
        return chain([first] if first else [], reads)
    return _ended_by_returns(chain([first], reads), most)


def _ended_by_returns(reads: Iterator[str], most: int) -> Iterator[str]:
    rest = ""
    for read in reads:
        *lines, rest = re.split(r"\r\n|\r(?!\Z)|\n", rest + read)  # A last CR may be half of a CRLF.
        yield from (f"{line}\n" for line in lines)
        if len(rest) >= most:
            break
    if rest:
        yield rest
