"""Opening files that may be compressed, and refusing those that expand too far."""

import io
import os
from collections.abc import Iterable
from functools import lru_cache, partial
from pathlib import Path
from typing import BinaryIO

from seqyard.data.names import compression_of
from seqyard.errors import InputError

# Text compresses about 4 to 1, and repetitive tables perhaps 30 to 1.
LARGEST_RATIO = 100
ALWAYS_ALLOWED = 100_000_000  # In bytes
NEVER_ALLOWED = 2_000_000_000
_BUFFER = 1 << 18  # As much as `peek` can show


class ExpandsTooFar(InputError):
    """A file would take more memory than its size gives reason to expect."""


def expansion_limit(path: Path) -> int:
    return min(NEVER_ALLOWED, max(ALWAYS_ALLOWED, LARGEST_RATIO * path.stat().st_size))


def require_within_limit(path: Path, sizes: Iterable[int], advice: str) -> None:
    """Adds up `sizes`, and takes no more of them once they are past the limit."""
    limit, total = expansion_limit(path), 0
    for size in sizes:
        total += size
        if total > limit:
            raise ExpandsTooFar(
                f"{path} expands to over {limit / 1e6:,.0f} MB, which is the limit for a file of its size. "
                f"If it is what you meant, {advice}."
            )


def open_bytes(source: str | int) -> io.BufferedReader:
    """The bytes of a file, unpacked if its suffix names a compression, or of a descriptor that stays open."""
    if isinstance(source, int) or not compression_of(path := Path(source)):
        return io.BufferedReader(io.FileIO(source, closefd=isinstance(source, str)), _BUFFER)
    status = path.stat()
    _measure(path, (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns))
    return io.BufferedReader(_unpacking(path), _BUFFER)  # type: ignore[arg-type]


def open_to_write(path: Path) -> BinaryIO:
    if not (compression := compression_of(path)):
        return path.open("wb")
    from xopen import xopen

    return xopen(os.fspath(path), "wb", threads=0, format=compression)


def _unpacking(path: Path) -> BinaryIO:
    from xopen import xopen

    return xopen(os.fspath(path), "rb", threads=0, format=compression_of(path))  # 0: no subprocess


@lru_cache(maxsize=4096)
def _measure(path: Path, version: tuple[int, ...]) -> None:
    """Unpacks it once and keeps nothing, since the caller will keep every line that it is given."""
    try:
        with _unpacking(path) as file:
            require_within_limit(path, map(len, iter(partial(file.read, 1 << 20), b"")), "unpack it first")
    except (InputError, PermissionError):
        raise
    except Exception as error:  # Each codec has its own class of error, with no other base in common.
        raise InputError(
            f"{path} is damaged, cut short or not a {path.suffix} file ({error}). "
            "Fetch it again, or correct its suffix."
        ) from None
