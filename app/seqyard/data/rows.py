"""Rows that are given from Python: a list of tuples or dicts, or a frame."""

import datetime
import decimal
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from seqyard.data.chats import is_chat
from seqyard.data.files import NO_CHARACTER
from seqyard.data.reading import ROWS_PREFIX, without_temporary_paths
from seqyard.data.split_names import EVAL, SPLIT_OF_WORD
from seqyard.data.tables.cells import as_text
from seqyard.errors import InputError, suggest


def is_rows(data: object) -> bool:
    """Whether `data` is rows, a frame, or a mapping of splits, rather than paths. It consumes nothing."""
    if isinstance(data, Mapping) or _is_frame(data):
        return True
    if isinstance(data, str | bytes | PathLike) or not isinstance(data, Iterable):
        return False
    if isinstance(data, Iterator):  # It cannot be looked into, and may be paths, as from Path.glob.
        return isinstance(data, zip)
    return any(not isinstance(item, str | PathLike) for item in data)


def is_table(data: object) -> bool:
    """Whether what is to be answered is a frame or a list of rows, rather than texts. It consumes nothing."""
    if _is_frame(data) or getattr(data, "ndim", 1) == 2:
        return True
    return isinstance(data, list | tuple) and any(isinstance(row, Mapping | list | tuple) for row in data[:1])


def as_line(value: Any) -> str:
    """A value that stands among texts, as a table's cell would be read. A missing one is blank."""
    try:
        plain = _plain(value)
    except TypeError:
        plain = []
    if isinstance(plain, list | dict):
        raise ValueError(f"wanted a text; found {repr(value)[:60]}. Give rows as a list or a frame")
    return as_text(plain)


def as_records(name: str, given: Any) -> list[Any]:
    """Rows as dicts or lists of JSON's types. `name` is what messages call them."""
    records: list[Any] = []
    for number, row in enumerate(_rows_of(name, given), 1):
        try:
            record = _plain(row._asdict() if hasattr(row, "_asdict") else row)
        except TypeError as error:
            raise InputError(f"{name}, row {number}: {error}") from None
        record = {"messages": record} if is_chat(record) else record
        if not isinstance(record, dict | list) or (records and type(record) is not type(records[0])):
            raise InputError(
                f"{name}, row {number}: found {repr(row)[:60]}. "
                "The rows should be all tuples or lists, all dicts, or all strings."
            )
        if isinstance(record, list) and records and len(record) != len(records[0]):
            raise InputError(
                f"{name}, row {number}: found {len(record)} values; row 1 has {len(records[0])}."
            )
        records.append(record)
    if records and isinstance(records[0], dict):  # A key that a row lacks is a missing value, as in a frame.
        keys = dict.fromkeys(key for record in records for key in record)
        return [{key: record.get(key) for key in keys} for record in records]
    return records


@contextmanager
def rows_as_files(data: Any, unnamed: str) -> Iterator[tuple[list[str], Path]]:
    """The `SPLIT=FILE` entries of temporary files that hold the rows, and their folder.

    An input function is promised paths that it can open, and a run keeps these files in order to resume.
    An error names the rows and not their file. Rows that name no split belong to `unnamed`.
    """
    with TemporaryDirectory(prefix=ROWS_PREFIX) as name:
        try:
            yield write_rows(data, Path(name), unnamed), Path(name)
        except InputError as error:
            error.args = (without_temporary_paths(str(error)),)
            raise


def write_rows(data: Any, folder: Path, unnamed: str = "train") -> list[str]:
    """Writes each split's rows under `folder`, and returns the `SPLIT=FILE` entries that name them."""
    entries = []
    for split, given in _by_split(data, unnamed).items():
        name = f"the {split} data"
        if isinstance(given, str | PathLike):
            entries.append(f"{split}={fspath(given)}")
            continue
        if not (rows := list(_rows_of(name, given))):
            raise InputError(f"{name} has no rows.")
        are_paths = all(isinstance(row, PathLike) for row in rows)
        paths = rows if are_paths else [_written(name, rows, folder.absolute() / split)]
        entries += [f"{split}={fspath(path)}" for path in paths]
    return entries


def _written(name: str, rows: list[Any], stem: Path) -> Path:
    if all(isinstance(row, str) for row in rows):
        path, lines = stem.with_suffix(".txt"), [row.removesuffix("\n") for row in rows]
    else:
        path = stem.with_suffix(".jsonl")
        lines = [json.dumps(record, ensure_ascii=False) for record in as_records(name, rows)]
    for number, line in enumerate(lines, 1):
        if half := NO_CHARACTER.search(line):
            raise InputError(f"{name}, row {number}: {half[0]!a} is half of a character.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(f"{line}\n" for line in lines)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}.") from None
    return path


def _by_split(data: Any, unnamed: str) -> dict[str, Any]:
    if not isinstance(data, Mapping):
        return {unnamed: data}
    splits: dict[str, Any] = {}
    for name, given in data.items():
        split = SPLIT_OF_WORD.get(str(name).lower(), "").replace(EVAL, "valid")
        if not split:
            raise InputError(
                f"data has the key {name!r}, and its keys should be splits: train, valid or test."
                f"{suggest(str(name), SPLIT_OF_WORD)} Give columns as a frame, or as list(zip(a, b))."
            )
        if split in splits:
            raise InputError(f"data has two keys for the {split} split; the second is {name!r}.")
        if given is not None:
            splits[split] = given
    return splits


def _is_frame(data: object) -> bool:
    return hasattr(data, "columns") and (hasattr(data, "itertuples") or hasattr(data, "iter_rows"))


def _rows_of(name: str, given: Any) -> Iterable[Any]:
    if isinstance(given, Mapping | set | frozenset) or not isinstance(given, Iterable):
        raise InputError(
            f"{name} should be a list of rows, a frame or a path; found a {type(given).__name__}."
        )
    if not _is_frame(given):
        return given
    frame: Any = given
    names = list(frame.columns)
    if len(set(map(str, names))) < len(names):
        raise InputError(f"{name} has two columns of one name: {names}. Rename one.")
    rows = frame.itertuples(index=False, name=None) if hasattr(frame, "itertuples") else frame.iter_rows()
    if names == list(range(len(names))):  # pandas's numbers for columns that have no names
        return list(rows)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _plain(value: Any) -> Any:
    """`value` in JSON's types."""
    if value is None or isinstance(value, str | bool | int):
        return value
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas's missing values
        return None
    if isinstance(value, float):
        return None if math.isnan(value) else value
    if isinstance(value, bytes | datetime.date | datetime.time | datetime.timedelta | decimal.Decimal):
        return as_text(value)
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [_plain(item) for item in value]
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return _plain(value.tolist())
    raise TypeError(f"found a {type(value).__name__}, and wanted text, a number, a date or a list of them.")
