"""Reading texts with their labels."""

from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from seqyard.data.class_folders import holds_classes, read_classes
from seqyard.data.fasttext import FASTTEXT, is_fasttext, read_fasttext
from seqyard.data.pair_files import joined
from seqyard.data.reading import chosen_columns, knows_fasttext
from seqyard.data.tables.cells import Layout, Row, as_list, as_text, is_number
from seqyard.data.tables.columns import Choice, Places, Request, is_id, is_like_a_name, label_of, text_columns
from seqyard.data.tables.records import Paths, Placed, as_files, spaced, tables_of, values_of
from seqyard.data.tables.table import Table
from seqyard.errors import InputError
from seqyard.spelling import option

SEMICOLONS = "_semicolons"  # In `ReadLog.columns` if a file had them, and so may have decimal commas
TEXT_NAMES = (
    *("text", "sentence", "utterance", "review", "message", "tweet", "comment", "content", "body"),
    *("query", "question", "source", "input"),
)
_USUAL = {
    "source": TEXT_NAMES,
    "target": ("label", "labels", "category", "class", "intent", "sentiment", "target", "tags", "topic"),
}
_TRUTH = {"1": True, "1.0": True, "true": True, "yes": True, "x": True}
_TRUTH |= {"0": False, "0.0": False, "false": False, "no": False, "": False}


def read_labelled(
    paths: Paths,
    source: Choice = None,
    target: Choice = None,
    *,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    quoting: bool | None = None,
    sheet: int | str | None = None,
) -> Iterator[Placed]:
    """Each `(text, label)` in tables that `read_table` reads, fastText's files, or a folder for each class.

    With a list of columns for `source` it is `(text, text, label)`, the second joining all but the first.
    A label is a list where its cell is one. A list of columns for `target` holds a yes or a no in each, and
    the label is the list of the names of those with a yes.
    """
    given = [Path(paths)] if isinstance(paths, str | PathLike) else list(map(Path, paths))
    folders = [path for path in given if path.is_dir() and holds_classes(path)]
    files = as_files([path for path in given if path not in folders])
    if not (folders or files):
        raise InputError(f"there are no texts to read. Give a table or a folder with {option('data')}.")
    for folder in folders:
        yield from read_classes(folder, encoding)
    may_be_fasttext = knows_fasttext() and source is target is separator is None and not header
    tables = []
    for file in files:
        if may_be_fasttext and is_fasttext(file, encoding):
            chosen_columns()[FASTTEXT] = True
            yield from read_fasttext(file, encoding)
        else:
            tables.append(file)
    yield from _read_tables(tables, source, target, Layout(header, separator, encoding, quoting, sheet=sheet))


def _read_tables(files: Sequence[Path], source: Choice, target: Choice, layout: Layout) -> Iterator[Placed]:
    headings = [name for names in _USUAL.values() for name in names]
    request = Request(
        {"source": source, "target": target},
        _USUAL,
        headings=headings,
        joins=True,
        guess=_guess,
        is_header=_is_header,
    )
    for table, places in tables_of(files, layout, request):
        if table.grid.separator == ";":
            chosen_columns()[SEMICOLONS] = True
        cut, names = len(places["source"]), [str(label_of(table.names, at)) for at in places["target"]]
        for number, cells in values_of(
            table, places["source"] + places["target"], (), lists=True, sparse=True
        ):
            first, *others = map(spaced, cells[:cut])
            label = (
                _labels_with_a_yes(table, number, names, cells[cut:]) if names[1:] else as_list(cells[cut])
            )
            texts = [first or "", *([joined(others, " ")] if others else [])]
            yield Placed.at(table.path, number, *texts, cells[cut] if label is None else label)


def _labels_with_a_yes(table: Table, number: int, names: Sequence[str], cells: Sequence[Any]) -> list[str]:
    marks = [_TRUTH.get(as_text(cell).strip().lower()) for cell in cells]
    if None in marks:
        raise InputError(
            f"{table.where(number)}: with several target columns each holds 1 or 0; found "
            f"{cells[marks.index(None)]!r} under '{names[marks.index(None)]}'."
        )
    return [name for name, mark in zip(names, marks, strict=True) if mark]


def _guess(table: Table, roles: Sequence[str], free: Sequence[int]) -> Places | None:
    """Texts are words that seldom repeat. The label is the one other column that is no id."""
    free = [at for at in free if not is_id(table, at)]
    distinct = {at: len(set(map(str, table.sample(at)))) for at in free}
    texts = [at for at in text_columns(table, free) if 2 * distinct[at] > len(table.head)]
    if len(roles) == len(free) == 2 and len(texts) != 1:
        texts = [max(text_columns(table, free) or free, key=distinct.__getitem__)]
    found = {"source": texts, "target": [at for at in free if at not in texts]}
    fits = {"source": len(texts) in (1, 2), "target": len(found["target"]) == 1}
    return {role: found[role] for role in roles} if all(fits[role] for role in roles) else None


def _is_header(cells: Sequence[Any], below: Sequence[Row]) -> bool:
    """Names, one of which stands over labels that repeat without it, or over numbers."""
    columns = zip(*(map(as_text, row) for _, row in below if len(row) == len(cells)), strict=True)
    return all(is_like_a_name(cell) for cell in cells if cell) and any(
        as_text(cell) not in column and (4 * len(set(column)) <= len(column) or all(map(is_number, column)))
        for cell, column in zip(cells, columns, strict=False)
    )
