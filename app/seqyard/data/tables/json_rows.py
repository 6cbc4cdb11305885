"""Reading JSON Lines, and JSON arrays."""

import json
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from seqyard.data.files import read_lines
from seqyard.data.names import suffix_of
from seqyard.data.reading import note
from seqyard.data.tables.cells import ABSENT, Grid, Layout, Row, flattened
from seqyard.data.values.numbers import Numeral
from seqyard.errors import InputError

LARGEST_DOCUMENT = 100_000_000  # In characters. It is parsed whole, into several times as many bytes.

MOST_VALUES = 10_000_000  # Each takes up to 100 bytes, however few characters spell it.
_MOST_KEYS = 100  # An object of counts by word may bring new keys in every row, and they are no columns.
_DECODER = json.JSONDecoder(
    parse_int=Numeral,
    parse_float=Numeral,
    parse_constant=lambda name: None if name == "NaN" else Numeral(name),
)


class NotATable(InputError):
    """The file is one JSON document, but not a list of records."""


def read_json(path: Path, layout: Layout, nested: bool) -> Grid:
    """The content tells lines from an array, since either is found under either suffix."""
    read = read_lines(path, layout.encoding, longest=max(layout.longest, LARGEST_DOCUMENT))
    lines: Iterator[tuple[int, str]] = ((number, line) for number, line in enumerate(read, 1) if line.strip())
    if (first := next(lines, None)) is None:
        return Grid(iter(()))
    second = next(lines, None)
    lines = chain([first], [second] if second else [], lines)

    spread = bool(second) and _opens_a_document(first[1], suffix_of(path))
    document = _document(path, lines) if spread or not second else None
    if (items := _items(path, document, spread)) is not None:
        return record_grid(str(path), "row", enumerate(items, 1), nested)
    return record_grid(
        str(path), "line", _each_line(path, lines if second else [first], layout.longest), nested
    )


def record_grid(file: str, unit: str, records: Iterator[tuple[int, Any]], nested: bool) -> Grid:
    """Of numbered values in JSON's types. `unit` is what the numbers count."""
    if (record := next(records, None)) is None:
        return Grid(iter(()))
    names: list[str] | None = [] if isinstance(record[1], dict) else None
    return Grid(_rows(file, unit, chain([record], records), names, nested), names, unit, by_hand=False)


def _opens_a_document(line: str, suffix: str) -> bool:
    """Whether the first line is no value by itself. In JSON Lines, that is just a faulty line."""
    try:
        _DECODER.decode(line)
    except (ValueError, RecursionError):
        return suffix == ".json" or line.lstrip().startswith("[")
    return False


def _document(path: Path, lines: Iterable[tuple[int, str]]) -> Any:
    kept, size, last = [], 0, 1
    for number, line in lines:
        kept.append("\n" * (number - last) + line)  # Blank lines too, so that an error names the right one.
        size, last = size + len(kept[-1]), number
        if size > LARGEST_DOCUMENT:
            raise InputError(
                f"{path} is too large for a JSON array; the limit is {LARGEST_DOCUMENT:,} characters. "
                "Save it as JSON Lines, with one object a line."
            )
    return _parsed(path, "".join(kept), 1)


def _items(path: Path, document: Any, spread: bool) -> list[Any] | None:
    """The records of a whole-file document, or None if it is itself one record on one line."""
    record = (dict, list) if suffix_of(path) == ".json" else dict
    if isinstance(document, list) and (spread or all(isinstance(item, record) for item in document)):
        return document
    if isinstance(document, dict) and suffix_of(path) == ".json":
        lists = [key for key, value in document.items() if isinstance(value, list) and len(value) > 1]
        if len(lists) == 1 and all(isinstance(item, dict) for item in document[lists[0]]):
            note(f"{path}: the rows are those under '{lists[0]}'")
            return list(document[lists[0]])
    if spread:
        raise NotATable(f"{path} holds one JSON value, and wanted an array of objects, or one object a line.")
    return None


def _each_line(path: Path, lines: Iterable[tuple[int, str]], longest: int) -> Iterator[tuple[int, Any]]:
    for number, line in lines:
        if len(line) > longest:
            raise InputError(f"{path}, line {number}: it is too long; the limit is {longest:,} characters.")
        yield number, _parsed(path, line, number)


def _parsed(path: Path, text: str, first_line: int) -> Any:
    if len(text) > MOST_VALUES and sum(map(text.count, ",[{")) > MOST_VALUES:
        raise InputError(
            f"{path}, line {first_line}: too many values in one piece of JSON; the limit is {MOST_VALUES:,} "
            "commas and opening brackets. Save it as JSON Lines, with one object a line."
        )
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        number, found = first_line + error.lineno - 1, text[error.pos : error.pos + 30].partition("\n")[0]
        cause = f"{error.msg}; found {repr(found) if found else 'the end'} at column {error.colno}"
    except RecursionError:
        number, cause = first_line, "it is nested too deeply"
    raise InputError(
        f"{path}, line {number}: wanted one JSON object a line, or one array of them ({cause}). "
        "JSON allows no comments, code fences or comma after the last item."
    )


def _rows(
    file: str, unit: str, records: Iterable[tuple[int, Any]], names: list[str] | None, nested: bool
) -> Iterator[Row]:
    known: set[str] = set()
    for number, record in records:
        if isinstance(record, dict) != (names is not None):
            wanted = "a list or a value" if names is None else "an object"
            raise InputError(f"{file}, {unit} {number}: wanted {wanted}, as in the first {unit}.")
        if names is None:
            yield number, record if isinstance(record, list) else [record]
            continue
        cells = record if nested else flattened(record)
        if (nested or len(names) < _MOST_KEYS) and not known.issuperset(cells):
            names.extend(key for key in cells if key not in known)
            known.update(cells)
        yield number, [cells[name] if name in cells else _lacking(cells, name) for name in names]


def _lacking(cells: dict[str, Any], name: str) -> Any:
    """Where an object is null, so is each key within it."""
    return None if cells.get(name.rpartition(".")[0], ABSENT) is None else ABSENT
