"""Reading `(source, target)` pairs from one table or from two parallel files."""

import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from os import PathLike
from pathlib import Path

from seqyard.data.tables import SOURCE_WORDS, TABLE_SUFFIXES, TARGET_WORDS, Column, pair_lines, read_table
from seqyard.errors import InputError


def read_pairs(
    paths: Sequence[str | PathLike[str]],
    source: Column = None,
    target: Column = None,
    *,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
) -> Iterator[tuple[str, str]]:
    """The pairs in one TSV, CSV or JSON Lines file, or in files whose lines are parallel.

    `source` and `target` choose a table's columns, by name or by number from 1, or parallel files,
    by a word in their names such as `de`.
    """
    files = [Path(path) for path in paths]
    if not files:
        raise InputError("there are no pairs to read. Give a file or a folder with --data.")
    if len(files) == 1:
        return read_table(files[0], source, target, header, separator, encoding)
    return _parallel(*_sides(files, source, target), encoding)


def _sides(files: list[Path], source: Column, target: Column) -> tuple[Path, Path]:
    listed = ", ".join(map(str, files))
    unclear = InputError(
        f"there are {len(files)} candidates for one split: {listed}. Choose a table with --data SPLIT=FILE, "
        "or two parallel files by a word in their names, as in --set params.source=de --set params.target=en."
    )
    words = {file: set(re.findall(r"[^\W_]+", file.name.lower())) for file in files}
    common = set.intersection(*words.values())

    def pick(side: str, word: Column, usual: tuple[str, ...]) -> Path | None:
        wanted = set(usual) if word is None else {str(word).lower()}
        found = [f for f in files if f.suffix[1:].lower() in wanted] or [
            f for f in files if (words[f] - common) & wanted
        ]
        if word is not None and len(found) != 1:
            raise InputError(
                f"params.{side} is {word!r}, which should be in the name of just one of: {listed}."
            )
        return found[0] if len(found) == 1 else None

    if any(file.suffix.lower() in TABLE_SUFFIXES for file in files):
        raise unclear
    left, right = pick("source", source, SOURCE_WORDS), pick("target", target, TARGET_WORDS)
    others = [file for file in files if file not in (left, right)]
    if (None in (left, right) and len(files) > 2) or (left and left == right):
        raise unclear
    if not left and not right:
        if files[0].stem != files[1].stem:
            raise unclear
        first, second = sorted(file.suffix[1:] for file in files)
        others.sort(key=lambda file: file.suffix)
        warnings.warn(
            f"taking .{first} as the source and .{second} as the target. "
            f"For the other direction, add --set params.source={second}.",
            stacklevel=1,
        )
    return left or others.pop(0), right or others.pop(0)


def _parallel(source: Path, target: Path, encoding: str) -> Iterator[tuple[str, str]]:
    lines = zip_longest(pair_lines(source, encoding), pair_lines(target, encoding))
    for left, right in lines:
        if left is not None and right is not None:
            yield left, right
        elif (left or right or "").strip():  # Blank lines at the end of one file shift nothing.
            counts = [sum(1 for _ in pair_lines(path, encoding)) for path in (source, target)]
            raise InputError(
                f"{source} has {counts[0]} lines and {target} has {counts[1]}, "
                f"so line {min(counts) + 1} has no partner. Parallel files need one line each for every pair."
            )
