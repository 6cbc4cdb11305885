"""Reading running text from files, from folders of them, and from a column of tables."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path

from seqyard.data.compression import ExpandsTooFar, open_bytes
from seqyard.data.files import LONGEST_FILE_LINE, read_lines
from seqyard.data.names import in_order, is_about_data, is_table, suffix_of
from seqyard.data.reading import listed, note, note_loss, refuse_to_guess, warn
from seqyard.data.tables.cells import Layout
from seqyard.data.tables.columns import Column, Request, text_columns
from seqyard.data.tables.json_rows import NotATable, read_json
from seqyard.data.tables.records import Paths, tables_of, values_of
from seqyard.errors import InputError

_NOT_SOURCE = {"__pycache__", "node_modules", "site-packages"}
_TEXT_WORDS = ("text", "content", "body", "sentence", "document")


def read_texts(
    paths: Paths,
    column: Column | None = None,
    *,
    table: bool | None = None,
    pattern: str = "*",
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    quoting: bool | None = None,
    sheet: int | str | None = None,
) -> Iterator[str]:
    """The lines of text files, of the files in folders that match `pattern`, or of a column of tables.

    Args:
        column: a name or a number from 1. By default, the one column that holds text.
        table: whether the files are tables. By default a suffix tells; but the tables in a folder that
            has other files too, such as source code, are text like the rest.
    """
    layout = Layout(header, separator, encoding, quoting, sheet=sheet, longest=LONGEST_FILE_LINE)
    request = Request({"column": column}, narrow=text_columns, headings=_TEXT_WORDS)
    waiting: list[Path] = []  # Tables that follow one another are read together, since they may be shards.
    for path in [Path(paths)] if isinstance(paths, str | PathLike) else map(Path, paths):
        files = files_in(path, pattern) if path.is_dir() else [path]
        tables = [] if table is False else _tables_among(path, files, layout, table, column is not None)
        waiting += tables
        if tables:
            continue
        yield from _column_lines(waiting, layout, request)
        waiting = []
        if column is not None:
            note(f"{path} is read as plain text. If it is a table, set params.table to true.")
        yield from _text_lines(files, encoding) if path.is_dir() else read_lines(path, encoding)
    yield from _column_lines(waiting, layout, request)


@contextmanager
def _advice_if_no_table() -> Iterator[None]:
    try:
        yield
    except ExpandsTooFar:
        raise
    except InputError as error:
        raise InputError(f"{error} If it is not meant as a table, set params.table to false.") from None


def files_in(folder: Path, pattern: str = "*") -> list[Path]:
    """Leaves out hidden files, installed packages and run folders."""
    runs = {
        manifest.parent for manifest in folder.rglob("run.json") if manifest.with_name("checkpoints").is_dir()
    }
    return [
        file
        for file in sorted(folder.rglob(pattern))
        if file.is_file()
        and not runs & set(file.parents)
        and not any(part[0] == "." or part in _NOT_SOURCE for part in file.relative_to(folder).parts)
    ]


def _tables_among(
    path: Path, files: list[Path], layout: Layout, forced: bool | None, has_column: bool
) -> list[Path]:
    """The tables to read in place of all `files`, if any."""
    data = [file for file in files if file == path or not is_about_data(file)]
    tables = [file for file in data if is_table(file)]
    if forced or has_column:
        tables = tables or (data if forced else [])
    elif len(tables) < len(data):
        sizes = {file: file.stat().st_size for file in data if file.is_file()}
        if 2 * sum(sizes[file] for file in tables if suffix_of(file) != ".json") > sum(sizes.values()):
            refuse_to_guess(
                f"{path} is mostly tables, but has other files too. Set params.table to true to read a "
                "column of the tables, or to false to read all the files as plain text."
            )
        return []
    else:
        with _advice_if_no_table():
            tables = [file for file in tables if _holds_rows(file, layout)]
        if len(tables) < len(data) and all(suffix_of(file) == ".json" for file in tables):
            return []  # JSON documents, of which some may happen to be lists
    if tables and (others := sorted(set(data) - set(tables))):
        note_loss(f"{path}: passed over, for not being tables: {listed(f.relative_to(path) for f in others)}")
    return in_order(tables)


def _holds_rows(path: Path, layout: Layout) -> bool:
    """A .json file may as well be one document, such as a program's settings."""
    if suffix_of(path) != ".json":
        return True
    try:
        grid = read_json(path, layout, nested=True)
    except NotATable:
        return False
    return grid.unit == "row" or len(list(islice(grid.rows, 2))) > 1


def _column_lines(files: list[Path], layout: Layout, request: Request) -> Iterator[str]:
    with _advice_if_no_table():
        for table, places in tables_of(files, layout, request, "text"):
            for _, (text,) in values_of(table, places["column"], required=[slice(1)]):
                yield from (line.rstrip("\r") for line in text.removesuffix("\n").split("\n"))


def is_binary(file: Path) -> bool:
    """Text has no NUL bytes, unless it is in UTF-16."""
    try:
        with open_bytes(str(file)) as raw:
            start = raw.read(8192)
    except (OSError, InputError):
        return False
    is_utf16 = start.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    return start.startswith(b"%PDF") or (b"\0" in start and not is_utf16)


def _text_lines(files: list[Path], encoding: str) -> Iterator[str]:
    skipped = []
    for file in files:
        try:
            is_text = not any("\0" in line for line in read_lines(file, encoding))
        except ExpandsTooFar:
            raise
        except InputError as error:
            if not is_binary(file):
                refuse_to_guess(f"{error} Or leave the file out, as params.pattern can.")
            is_text = False
        if is_text:
            yield from read_lines(file, encoding)  # Again, as it may be too large to hold.
        else:
            skipped.append(file)
    if skipped:
        warn(f"files left out as not {encoding} text: {len(skipped)}, such as {skipped[0]}.")
