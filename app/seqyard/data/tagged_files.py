"""Reading tagged sentences, from CoNLL files and from tables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from seqyard.data.conll import TAG_WORDS, TOKEN_WORDS, read_conll
from seqyard.data.files import read_lines
from seqyard.data.names import is_table, suffix_of
from seqyard.data.reading import chosen_columns
from seqyard.data.span_files import SPAN_WORDS, read_spans, span_column
from seqyard.data.tables.cells import Layout, Row, as_list, as_text, is_blank
from seqyard.data.tables.columns import Column, Places, Request, is_id
from seqyard.data.tables.records import Paths, Placed, as_files, tables_of, values_of
from seqyard.data.tables.table import Table, folded, open_table
from seqyard.errors import InputError
from seqyard.spelling import option

TOKEN_ROWS = "_token_rows"  # In `ReadLog.columns`: whether a table's rows were tokens
_NAMES_A_SENTENCE = re.compile(r"sent(ence)?[ _]?(#|id|idx|no|num|number)?")
_LINES_COMPARED = 200


def read_tagged(
    paths: Paths,
    source: Column | None = None,
    target: Column | None = None,
    *,
    sentence: Column | None = None,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    quoting: bool | None = None,
    sheet: int | str | None = None,
) -> Iterator[Placed]:
    """Each sentence's `(tokens, tags)`, as lists, from CoNLL, CoNLL-U or any table that `read_table` reads.

    A table's row is a sentence, whose cells are lists or have spaces between their items. Or it is a token,
    and a blank row or a change in the column `sentence` begins the next sentence.

    A row of raw text with spans by character offset gives `(text, [(start, end, label), ...])`.
    """
    if not (files := as_files(paths)):
        raise InputError(f"there are no sentences to read. Give a file or a folder with {option('data')}.")
    layout = Layout(header, separator, encoding, quoting, sheet=sheet)
    request = Request(
        {"source": source, "target": target, **({} if sentence is None else {"sentence": sentence})},
        {"source": TOKEN_WORDS, "target": TAG_WORDS},
        narrow=lambda table, places: [at for at in places if not is_id(table, at)],
        headings=(*TOKEN_WORDS, *TAG_WORDS),
    )
    for are_tables, group in groupby(files, lambda file: sentence is not None or _is_table(file, layout)):
        if are_tables:
            yield from _of_tables(list(group), layout, request, source, target)
        else:
            for file in group:
                yield from read_conll(file, source, target, layout)


def _of_tables(
    files: list[Path], layout: Layout, request: Request, source: Column | None, target: Column | None
) -> Iterator[Placed]:
    """The first table tells whether they hold spans or tags."""
    expected = replace(request, headings=(*request.headings, *SPAN_WORDS)).expected(chosen_columns())
    tables = filter(None, (open_table(file, layout, expected, nested=True) for file in files))
    if not ((first := next(tables, None)) and (column := span_column(first, target))):
        for table, places in tables_of(files, layout, request, "a sentence"):
            yield from _sentences(table, places)
        return
    yield from read_spans(first, source, column)
    for table in tables:
        if not (column := span_column(table, target)):
            raise InputError(f"{table.path} has no spans by character offset, as {first.path} has.")
        yield from read_spans(table, source, column)


def _is_table(path: Path, layout: Layout) -> bool:
    """Columns between tabs may be CoNLL's whatever the file's name, so there its content decides."""
    if suffix_of(path) == ".spacy":
        raise InputError(
            f"cannot read {path}, which is in spaCy's own binary format. Write each document's `to_json()` "
            "on a line of a .jsonl file."
        )
    if is_table(path) and suffix_of(path) != ".tsv":
        return True
    lines = islice(read_lines(path, layout.encoding, longest=layout.longest), _LINES_COMPARED)
    rows = [line.split(layout.separator or "\t") for line in lines if line.strip() and line[0] != "#"]
    if rows and len(rows[0]) > 2 and any(_NAMES_A_SENTENCE.fullmatch(folded(cell)) for cell in rows[0]):
        return True
    return 2 * sum(sum(" " in cell.strip() for cell in row) >= 2 for row in rows) >= len(rows) > 0


def _sentences(table: Table, places: Places) -> Iterator[Placed]:
    flat = [*places["source"], *places["target"]]
    if any(len(_items(cell)) > 1 or isinstance(cell, list) for cell in table.sample(flat[1])):
        for number, (tokens, tags) in values_of(table, flat, (slice(1), slice(1, 2)), lists=True):
            # The sentence `[ 1 ]` is no list, which its tags tell.
            tokens = tokens.split() if isinstance(tokens, str) and as_list(tags) is None else _items(tokens)
            yield Placed.at(table.path, number, tokens, _items(tags))
        return
    chosen_columns().setdefault(TOKEN_ROWS, True)
    named = (at for at, name in enumerate(table.names) if _NAMES_A_SENTENCE.fullmatch(folded(name)))
    ids = places.get("sentence") or [at for at in named if at not in flat][:1]
    for rows in _runs(table, values_of(table, flat + ids, ())):
        yield Placed.at(table.path, rows[0][0], *([cells[at] for _, cells in rows] for at in (0, 1)))


def _runs(table: Table, rows: Iterator[Row]) -> Iterator[Sequence[Row]]:
    """The rows of each sentence. Its id may stand in its first row alone."""
    run: list[Row] = []
    current = None
    for number, (token, tag, *ids) in rows:
        if is_blank(token) or is_blank(tag):
            raise InputError(
                f"{table.where(number)}: wanted a token and its tag; found {token!r} and {tag!r}."
            )
        is_new = bool(ids) and not is_blank(ids[0]) and ids[0] != current
        if run and (is_new or (not ids and number > run[-1][0] + 1)):
            yield run
            run = []
        current = ids[0] if is_new else current
        run.append((number, [token, tag]))
    yield from [run] if run else []


def _items(cell: Any) -> list[Any]:
    items = as_list(cell)
    return as_text(cell).split() if items is None else items
