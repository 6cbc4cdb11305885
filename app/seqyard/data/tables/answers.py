"""Answering the source column of a table, and writing its rows back with the answers."""

import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from seqyard.data.chat_files import MESSAGES, chats_to_answer
from seqyard.data.names import PARQUET_SUFFIXES, suffix_of
from seqyard.data.pair_files import JOINER, joined
from seqyard.data.reading import note_loss
from seqyard.data.tables.cells import ABSENT, Layout, Row, is_blank
from seqyard.data.tables.columns import Choice, Request, find_columns, parts, text_columns
from seqyard.data.tables.in_memory import InMemory
from seqyard.data.tables.parquet import read_arrow
from seqyard.data.tables.records import spaced, spans_of, values_of
from seqyard.data.tables.table import SOURCE_WORDS, TARGET_WORDS, Table, doubt_first_row, folded, open_table
from seqyard.data.tables.writers import Sheet, require_writable, unused_name, write_table
from seqyard.errors import InputError
from seqyard.signals import HeldSignals
from seqyard.spelling import option, options_for_settings

LineOf = Callable[[Mapping[str, Sequence[str | None]], str], str]
Answering = Callable[[Iterable[str]], Iterable[Mapping[str, Any]]]
_AS_FOUND = Layout()


def answer_table(source: Path | InMemory, target: Path, answer: Answering, **options: Any) -> int:
    """Writes `answer_rows` to the new file `target`, and returns their number."""

    def answered() -> Sheet:
        sheet, answers = answer_rows(source, answer, **options)
        _add(sheet, answers)
        if isinstance(source, Path) and {suffix_of(source), suffix_of(target)} <= set(PARQUET_SUFFIXES):
            sheet.arrow = read_arrow(source)
        return sheet

    return _write_new(target, answered)


def answer_rows(
    source: Path | InMemory,
    answer: Answering,
    *,
    columns: Mapping[str, Any],
    roles: Sequence[str] = ("source",),
    line_of: LineOf = lambda cells, joiner: joined(cells["source"], joiner),
    column: Choice = None,
    layout: Layout = _AS_FOUND,
) -> tuple[Sheet, list[Mapping[str, Any]]]:
    """The table as it is, and the cells to add to each of its rows.

    Args:
        answer: yields the cells to add for each text. A row that has no text gets none.
        columns: the run's `ReadLog.columns`, which tell the column to read unless `column` does.
        roles: those of `columns` to read, from which `line_of` makes a row's text.
    """
    with options_for_settings({"params.source": "column", "params.encoding": "encoding"}):
        texts, original = read_texts_to_answer(source, layout, column, columns, roles, line_of)
    if blank := sum(not text.strip() for text in texts):
        note_loss(f"{source}: rows with no text, which get no answer: {blank:,}")
    # Blank texts are asked too, so that a warning's number is its row's.
    return original, [cells if text.strip() else {} for text, cells in zip(texts, answer(texts), strict=True)]


def write_records(target: Path, make: Callable[[], Sequence[Mapping[str, Any]]]) -> int:
    """Writes the rows that `make` gives to the new file `target`. Returns their number."""
    return _write_new(target, lambda: Sheet.of(make()))


def _write_new(target: Path, make: Callable[[], Sheet]) -> int:
    require_writable(target)
    _refuse_existing(target)
    try:
        # Made before the answers, so that a folder that cannot be written costs no time.
        scratch = tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-")
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}.") from None
    with HeldSignals() as signals, scratch, signals.interruptible():
        sheet, partial = make(), Path(scratch.name, target.name)
        try:
            write_table(partial, sheet)
            _refuse_existing(target)
            partial.rename(target)
        except OSError as error:
            raise InputError(f"cannot write {target}: {error.strerror or error}.") from None
        except UnicodeError as error:
            raise InputError(f"cannot write {target}: a cell holds half of a character ({error}).") from None
    return len(sheet.rows)


def _refuse_existing(target: Path) -> None:
    if target.exists() or target.is_symlink():
        raise InputError(f"{target} exists already. Remove it, or give {option('output')} another name.")


def read_texts_to_answer(
    path: Path | InMemory,
    layout: Layout,
    column: Choice,
    trained: Mapping[str, Any],
    roles: Sequence[str],
    line_of: LineOf,
) -> tuple[list[str], Sheet]:
    """Each row's text, and the table as it is."""
    # A language model's table has a `column` where a pair's has a `source`.
    chosen = {} if column is not None else {"source": trained.get("column"), **trained}
    chosen = chosen if chosen.get("source") is not None else {}
    answers = {*TARGET_WORDS, *map(folded, parts(trained.get("target")))}

    def likeliest(table: Table, places: list[int]) -> list[int]:
        places = [at for at in places if not table.names or folded(table.names[at]) not in answers]
        if table.width == 2 and not table.names:
            return places[:1]
        places = text_columns(table, places) or places
        return places[:1] if table.width == 2 else places

    usual = (*SOURCE_WORDS, "text")
    request = Request(
        {role: None for role in roles if role != MESSAGES} | {"source": column},
        {"source": usual},
        likeliest,
        headings=(*usual, MESSAGES) if MESSAGES in roles else usual,
    )
    expected = request.expected(chosen)
    if (table := open_table(path, layout, expected)) is None:
        raise InputError(f"{path} has no rows to answer.")
    if MESSAGES in roles and (chats := chats_to_answer(table, column)):
        rows = _whole_rows(table)
        texts = [chats.line(*row) for row in rows]
    else:
        places = find_columns(table, request, chosen)
        flat = [at for ats in places.values() for at in ats]
        spans = dict(zip(places, spans_of(places), strict=True))
        doubt_first_row(table, flat, "a text to answer")

        rows = _whole_rows(table)
        table.rows = iter(rows)
        joiner = trained.get(JOINER, " ")
        texts = [
            line_of({role: list(map(spaced, values[span])) for role, span in spans.items()}, joiner)
            for _, values in values_of(table, flat, required=(), lists=True, sparse=True)
        ]

    if table.grid.names:  # Again, so that nested objects stay nested.
        table = open_table(path, layout, expected, nested=True) or table
        rows = _whole_rows(table)
    width = max([table.width, *(len(cells) for _, cells in rows)])
    names = [*table.names, *[""] * width][:width]
    sheet = Sheet(names, [cells for _, cells in rows], has_header=bool(table.names))
    if table.grid.separator:
        sheet.untyped, sheet.separator = width, ";" if table.grid.separator == ";" else ","
    return texts, sheet


def _whole_rows(table: Table) -> list[Row]:
    """All the rows, each as wide as the others."""
    rows = list(table.rows)
    if not table.grid.by_hand:
        width = max([table.width, *(len(cells) for _, cells in rows)])
        return [(number, cells + [ABSENT] * (width - len(cells))) for number, cells in rows]
    for number, cells in rows:
        if not all(map(is_blank, cells[table.width :])):
            raise table.width_error(number, cells)
    return [(number, (cells + [""] * table.width)[: table.width]) for number, cells in rows]


def _add(sheet: Sheet, answers: Sequence[Mapping[str, Any]]) -> None:
    keys = list(dict.fromkeys(key for cells in answers for key in cells))
    for key in keys:
        sheet.names.append(unused_name(key, sheet.names))
    for row, cells in zip(sheet.rows, answers, strict=True):
        row.extend(map(cells.get, keys))
