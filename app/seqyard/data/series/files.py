"""Reading the numeric sequences in files, and telling such files from tables of texts."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any

from seqyard.data.class_folders import holds_classes
from seqyard.data.files import read_lines
from seqyard.data.labelled_files import TEXT_NAMES
from seqyard.data.names import suffix_of
from seqyard.data.reading import ReadLog, chosen_columns, listed, note, reading
from seqyard.data.series.bare import bare_columns, is_in_the_archive
from seqyard.data.series.cells import LABEL_NAMES, Columns, as_sequence, column_names, open_numbers, rows_of
from seqyard.data.series.roles import Roles, guessed_roles, holds_times, roles_again, sequence_ids
from seqyard.data.series.series import LONGEST_LINE, Series
from seqyard.data.series.tables import series_in, with_what_values_tell
from seqyard.data.series.ts_files import read_ts
from seqyard.data.tables.cells import Layout
from seqyard.data.tables.columns import names_an_id
from seqyard.data.tables.in_memory import InMemory
from seqyard.data.tables.partitions import partition_keys, with_partitions
from seqyard.data.tables.records import Paths, as_files
from seqyard.data.tables.table import Table, folded
from seqyard.errors import InputError

ROLES = "_series"  # In `ReadLog.columns`: the `Roles` of the first table
_ROWS_LOOKED_AT, _COLUMNS_LOOKED_AT, _CELLS_LOOKED_AT = 2000, 100, 50_000
_MANY_NUMBERS = 16  # Columns. Beside so many, a column of single words holds names and no texts.
_SHAPES = {"wide": "a sequence in each row", "long": "a step in each row", "cells": "a sequence in a cell"}


def read_series(paths: Paths, layout: Layout, asked: Mapping[str, Any]) -> Iterator[Series]:
    """The labelled sequences of one split. `asked` has the parameters that name columns."""
    files, chosen = as_files(paths), chosen_columns()
    keys = partition_keys(files, [*LABEL_NAMES, folded(asked.get("target"))])
    for path in files:
        if suffix_of(path) == ".ts":
            yield from read_ts(str(path), read_lines(path, layout.encoding, longest=LONGEST_LINE))
        elif table := open_numbers(path, layout):
            columns, roles = _read(with_partitions(table, keys), asked, roles_in(chosen), needs_target=True)
            if ROLES not in chosen:
                chosen[ROLES] = asdict(roles)
                note(f"{path} has {_described(columns, roles)}")
            label_type = "one" if is_in_the_archive(table) else None
            yield from (series._replace(label_type=label_type) for series in series_in(columns, roles))


def read_unlabelled(source: Path | InMemory, layout: Layout, known: Roles | None) -> Iterator[Series]:
    """The sequences of a table that is to be answered."""
    if not (table := open_numbers(source, layout)):
        raise InputError(f"{source} has no rows of numbers to answer.")
    yield from series_in(*_read(table, {}, known, needs_target=False))


def roles_in(columns: Mapping[str, Any]) -> Roles | None:
    return Roles(**columns[ROLES]) if ROLES in columns else None


def holds_series(paths: Sequence[str], layout: Layout, target: Any) -> bool:
    """Whether the first file is a `.ts` file, or a table with numbers to read and no text."""
    if any(path.is_dir() and holds_classes(path) for path in map(Path, paths[:1])):
        return False
    if not (files := as_files(paths[:1])) or suffix_of(files[0]) == ".ts":
        return bool(files)
    if not files[0].is_file():  # A pipe can be read only once.
        return False
    try:
        with reading(ReadLog()):
            if not (table := open_numbers(files[0], layout)) or table.width < 2:
                return False
            rows = rows_of(table, max(20, min(_ROWS_LOOKED_AT, _CELLS_LOOKED_AT // table.width)))
    except InputError:  # The reader of texts is about to say what is wrong.
        return False
    if (width := min((len(cells) for _, cells in rows), default=0)) < 2:
        return False
    if not table.names:  # It may be a long text, cut at its spaces.
        width = min(width, _COLUMNS_LOOKED_AT)
    names = column_names(table.names) or [str(number) for number in range(1, width + 1)]
    even = [(number, [*cells[: width - 1], cells[-1]]) for number, cells in rows]
    columns = Columns.of(table, even, names[:width])
    label = folded(target) if target is not None else next((n for n in LABEL_NAMES if n in names), None)
    label = names[target - 1] if isinstance(target, int) and 0 < target <= width else label
    return _has_only_numbers(columns, label)


def _has_only_numbers(columns: Columns, label: str | None) -> bool:
    free = [name for name in columns.cells if name != label and columns.sample(name)]
    held = list(filter(columns.holds_sequences, free))
    free = [name for name in free if name not in held]
    times = [name for name in free if holds_times(columns, name)]
    numbers = [name for name in free if columns.holds_numbers(name) and not names_an_id(name)]
    values = [name for name in numbers if name not in times]
    words = [name for name in free if not (columns.holds_numbers(name) or names_an_id(name) or name in times)]
    for name in words:
        sample = list(map(str, columns.sample(name)))
        is_varied = 2 * columns.count(name) > len(columns.lines)
        is_spaced = 2 * sum(" " in cell.strip() for cell in sample) > len(sample)
        is_beside_few = len(values) < _MANY_NUMBERS and not (held and label)
        if name in TEXT_NAMES or (is_varied and (is_beside_few or is_spaced)):
            return False
        if is_beside_few and any(cell.count(" ") > 3 for cell in sample):  # A text that many rows repeat
            return False
    if held:  # Whole numbers may be codes, which are words.
        return any(re.search(r"\[\[|\.", str(as_sequence(cell))) for n in held for cell in columns.sample(n))
    ids = sequence_ids(columns, free)
    values = [name for name in values if name not in ids]
    is_long = bool(ids) and (bool(times) or 4 * columns.count(*ids) <= len(columns.lines))
    is_label_a_number = not label and not words
    return len(values) - is_label_a_number >= (1 if is_long else 2)


def _read(
    table: Table, asked: Mapping[str, Any], known: Roles | None, needs_target: bool
) -> tuple[Columns, Roles]:
    if not (rows := rows_of(table)):
        raise InputError(f"{table.path} has no rows.")
    if table.names:
        columns = Columns.of(table, rows, column_names(table.names))
    else:
        columns = bare_columns(table, rows, asked, known, needs_target)
        asked = {**asked, "shape": "wide", "target": None} if "t0" in columns.cells else asked
    if not (roles := known and roles_again(columns, known, needs_target)):
        roles = guessed_roles(columns, asked, needs_target)
    roles = replace(
        roles,
        has_header=bool(table.names),
        is_ragged=len({len(cells) for _, cells in rows}) > 1,
        steps_first=asked.get("steps_first") if roles.steps_first is None else roles.steps_first,
        decimal=asked.get("decimal"),
    )
    return columns, with_what_values_tell(columns, roles, known.decimal if known else None)


def _described(columns: Columns, roles: Roles) -> str:
    names = list(columns.cells)
    values = list(chain(*roles.value_columns(names).values()))

    def titles(*own: str | None) -> str:
        found = (repr(n) if roles.has_header else f"column {names.index(n) + 1}" for n in own if n)
        return listed(found, 4)

    span = f"{titles(values[0])} to {titles(values[-1])}"
    used = {roles.target, roles.time, roles.channel, *roles.id, *values}
    found = {
        "target =": titles(roles.target),
        "id =": titles(*roles.id),
        "time =": titles(roles.time),
        "channel =": titles(roles.channel),
        "values =": span if roles.shape == "wide" else titles(*values),
        "not used:": titles(*(name for name in names if name not in used and columns.sample(name))),
    }
    return f"{_SHAPES[roles.shape]}: " + "; ".join(f"{role} {text}" for role, text in found.items() if text)
