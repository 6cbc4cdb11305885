"""Reading two columns from a TSV, CSV or JSON Lines file."""

import csv
import json
import re
import warnings
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from seqyard.data.files import NO_CHARACTER, read_lines
from seqyard.errors import InputError, suggest

Column = int | str | None
Row = tuple[int, list[str]]  # With its line number

LONGEST_PAIR_LINE = 500_000
_ROWS_COMPARED = 2000
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".tsv", ".csv", *JSON_SUFFIXES)
SOURCE_WORDS = ("source", "src", "input", "inputs", "question", "prompt")
TARGET_WORDS = ("target", "tgt", "trg", "output", "outputs", "targets", "answer", "completion")
_HEADINGS = {
    *SOURCE_WORDS,
    *TARGET_WORDS,
    *("id", "text", "word", "spelling", "graphemes", "phonemes", "pronunciation", "ipa"),
    *("sentence", "translation", "label", "summary"),
}


def pair_lines(path: Path, encoding: str) -> Iterator[str]:
    return read_lines(path, encoding, longest=LONGEST_PAIR_LINE)


def read_table(
    path: Path, source: Column, target: Column, header: bool | None, separator: str | None, encoding: str
) -> Iterator[tuple[str, str]]:
    if path.suffix.lower() in JSON_SUFFIXES:
        yield from _json_pairs(path, source, target, encoding)
        return
    rows = (row for row in _rows(path, separator, encoding) if any(cell.strip() for cell in row[1]))
    if (first := next(rows, None)) is None:
        return
    names = [cell.strip() for cell in first[1]]
    if len(names) < 2:
        raise InputError(
            f"{path}, line {first[0]}: found 1 column, and wanted a source and a target. "
            "Remove the line if it is a title. If the columns are parted by neither a tab nor, "
            "in a .csv file, a comma, set params.separator."
        )
    if header is None and sum(map(bool, names)) < 2:
        raise InputError(
            f"{path}, line {first[0]}: only one cell is filled. Remove the line if it is a title, "
            "or set params.header to false if it is a pair."
        )
    if path.suffix.lower() != ".csv" and all(re.fullmatch('".*"', name) for name in names):
        warnings.warn(
            f"{path}: its quote marks are read as data. If they only wrap the cells, name the file .csv.",
            stacklevel=1,
        )
    guessed = header is None
    if header is None:
        named = isinstance(source, str) or isinstance(target, str)
        header = named or len({name.lower() for name in names} & _HEADINGS) >= 2
    left, right = _columns(f"{path}, line {first[0]}", names, header, source, target)
    ahead = list(islice(rows, _ROWS_COMPARED))
    if guessed and not header and _stands_out(names, [cells for _, cells in ahead], (left, right)):
        warnings.warn(
            f"{path}, line {first[0]}: {names[left]!r}, {names[right]!r} is read as a pair, but is "
            "unlike the rows below. Set params.header to true if it is a header, and otherwise to false.",
            stacklevel=1,
        )
    for number, cells in chain([] if header else [first], ahead, rows):
        # Spreadsheets add empty cells at the end of a row, and some writers drop them.
        if len(cells) <= max(left, right) or any(cell.strip() for cell in cells[len(names) :]):
            found = f"{len(cells)} column{'s' * (len(cells) > 1)}"
            raise InputError(f"{path}, line {number}: found {found}, and line {first[0]} has {len(names)}.")
        yield cells[left], cells[right]


def _stands_out(first: list[str], below: list[list[str]], columns: tuple[int, int]) -> bool:
    """Whether `first` could be names, and has a character that the rest of its column never has."""
    return (
        len(below) >= 20
        and all(re.fullmatch(r"[^\W\d][\w ()-]{0,30}", first[at]) for at in columns)
        and any(set(first[at]) - set().union(*(row[at] for row in below if at < len(row))) for at in columns)
    )


def _rows(path: Path, separator: str | None, encoding: str) -> Iterator[Row]:
    if path.suffix.lower() != ".csv":  # TSV has no quoting: a quote mark is data.
        for number, line in enumerate(pair_lines(path, encoding), 1):
            yield number, line.split(separator or "\t")
        return
    if separator and len(separator) != 1:
        raise InputError(f"params.separator should be one character for {path}; found {separator!r}.")
    lines = (f"{line}\n" for line in pair_lines(path, encoding))
    reader = csv.reader(lines, delimiter=separator or _csv_separator(path, encoding), strict=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {start}: not valid CSV ({error}). Check its quote marks.") from None


def _csv_separator(path: Path, encoding: str) -> str:
    """A comma, a semicolon or a tab: the one that parts the most of the first rows."""
    lines = [line[:10_000] for line in islice(pair_lines(path, encoding), 200) if "\r" not in line]
    return max(",;\t", key=lambda mark: sum(len(row) > 1 for row in csv.reader(lines, delimiter=mark)))


def _columns(where: str, names: list[str], named: bool, source: Column, target: Column) -> tuple[int, int]:
    """The places of the source and the target among `names`."""
    folded = [name.lower() for name in names] if named else []

    def place(side: str, column: Column, usual: tuple[str, ...]) -> int | None:
        if column is None:
            return next((folded.index(word) for word in usual if word in folded), None)
        if isinstance(column, int) and 1 <= column <= len(names):
            return column - 1
        if isinstance(column, str) and column.lower() in folded:
            return folded.index(column.lower())
        known = f"{names}" if named else f"1 to {len(names)}"
        raise InputError(
            f"{where}: params.{side} is {column!r}, and the columns are {known}."
            f"{suggest(str(column), folded)}"
        )

    left, right = place("source", source, SOURCE_WORDS), place("target", target, TARGET_WORDS)
    if left == right and (source is None) != (
        target is None
    ):  # The chosen side overrides the other's heading.
        left, right = (None, right) if source is None else (left, None)
    filled = max(2, max((at + 1 for at, name in enumerate(names) if name), default=0))
    others = [at for at in range(filled) if at not in (left, right)]
    if None in (left, right) and filled > 2:
        raise InputError(
            f"{where}: there are {filled} columns, {names}. Choose two by name or number, "
            "as in --set params.source=1 --set params.target=2."
        )
    left = others.pop(0) if left is None else left
    return left, others.pop(0) if right is None else right


def _json_pairs(path: Path, source: Column, target: Column, encoding: str) -> Iterator[tuple[str, str]]:
    keys: list[str] = []
    for number, line in enumerate(pair_lines(path, encoding), 1):
        if not line.strip():
            continue
        where = f"{path}, line {number}"
        try:
            record = _flattened(json.loads(line, parse_int=str, parse_float=str, parse_constant=str))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{where}: wanted one JSON object a line ({error}).") from None
        if not keys:
            if len(record) < 2:
                raise InputError(f"{where}: wanted a JSON object with a source and a target.")
            keys = [list(record)[at] for at in _columns(where, list(record), True, source, target)]
        for key in keys:
            if not isinstance(record.get(key), str):
                found = json.dumps(record[key]) if key in record else "no such key"
                raise InputError(f"{where}: wanted text under '{key}'; found {found[:60]}.")
            if found_half := NO_CHARACTER.search(record[key]):
                raise InputError(f"{where}: {found_half[0]!a} under '{key}' is half of a character.")
        yield record[keys[0]], record[keys[1]]


def _flattened(value: Any, prefix: str = "") -> dict[str, Any]:
    """Nested objects under dotted keys, and a top-level list under 1, 2, ..."""
    if isinstance(value, list) and not prefix:
        return {str(number): item for number, item in enumerate(value, 1)}
    if not isinstance(value, dict):
        return {prefix[:-1]: value}
    return {k: v for key, item in value.items() for k, v in _flattened(item, f"{prefix}{key}.").items()}
