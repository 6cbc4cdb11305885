"""Tables of numbers that have no header, such as the UCR archive's. Their columns are given names."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from seqyard.data.series.cells import Columns, as_sequence, is_value
from seqyard.data.series.roles import Roles
from seqyard.data.tables.cells import Row
from seqyard.data.tables.table import Table
from seqyard.data.values.numbers import read_number
from seqyard.errors import InputError
from seqyard.spelling import set_option

LABEL = "label"
_FEWEST_STEPS = 8  # Fewer numbers may as well be an id, a time and some channels.
_IN_THE_ARCHIVE = re.compile(r".*_(TRAIN|TEST)(\.(tsv|txt))?")


def bare_columns(
    table: Table, rows: Sequence[Row], asked: Mapping[str, Any], known: Roles | None, needs_target: bool
) -> Columns:
    """A wide table's are `label`, `t0`, `t1`, ... Any other's are numbered from 1."""
    widths = {len(cells) for _, cells in rows}
    width, shape = max(widths), asked.get("shape") or (known and known.shape)
    if known and widths == {len(known.header)} and not known.is_ragged:
        return Columns.of(table, rows, known.header)
    if known and not needs_target and widths == {len(known.header) - 1}:
        return Columns.of(table, rows, [name for name in known.header if name != known.target])
    if (shape or ("long" if asked.get("id") else "wide")) != "wide" or any(map(as_sequence, rows[0][1])):
        if uneven := next((row for row in rows if len(row[1]) != table.width), None):
            raise table.width_error(*uneven)
        return Columns.of(table, rows, [str(number) for number in range(1, width + 1)])
    if width <= _FEWEST_STEPS and not shape:
        raise InputError(
            f"{table.where()}: it has {width} columns and no header, so a row may be a sequence or one step "
            f"of one. Add a header; or {set_option({'params.shape': 'wide'})}; or for steps, the column that "
            f"tells their sequence and that of the label, as in "
            f"{set_option({'params.id': 1, 'params.target': width})}."
        )
    first, last = ([cells[at] for _, cells in rows] for at in (0, -1))
    place = _label_place(table, first, last, asked.get("target"), known, width)
    is_last = place == width - 1
    if is_last:
        rows = [(number, [*cells[:-1], *[""] * (width - len(cells)), cells[-1]]) for number, cells in rows]
    else:
        rows = [(number, [*cells, *[""] * (width - len(cells))]) for number, cells in rows]
    names = {0: "id"} if _are_ids(first) else {}
    names[place] = LABEL
    steps = (f"t{step}" for step in range(width))
    return Columns.of(table, rows, [names.get(at) or next(steps) for at in range(width)])


def is_in_the_archive(table: Table) -> bool:
    """Whether it is named as the UCR archive's files are, which begin each row with a class."""
    return not table.names and bool(_IN_THE_ARCHIVE.fullmatch(Path(table.path).name))


def is_label_last(known: Roles) -> bool:
    return known.header[-1] == known.target


def _label_place(
    table: Table, first: list[Any], last: list[Any], target: Any, known: Roles | None, width: int
) -> int:
    if known and not known.has_header and known.target in known.header:
        return width - 1 if is_label_last(known) else known.header.index(known.target)
    if isinstance(target, int) and 1 <= target <= width:
        return target - 1
    if target is not None and not known:
        raise InputError(f"{table.where()}: params.target is {target!r}, and the columns are 1 to {width}.")
    ends = {0: first, width - 1: last}
    classes = [at for at, cells in ends.items() if not _are_ids(cells) and _are_classes(cells)]
    words = [at for at in classes if not all(map(is_value, ends[at]))]
    if len(found := words or classes) == 1:
        return found[0]
    if is_in_the_archive(table):
        return 0
    raise InputError(
        f"{table.where()}: it has no header, and {'both' if found else 'neither'} its first "
        f"{'and its last column look' if found else 'nor its last column looks'} like labels. Give the "
        f"label's column, as in {set_option({'params.target': 1})} or {set_option({'params.target': width})}."
    )


def _are_classes(cells: Sequence[Any]) -> bool:
    """Words, or whole numbers of which some repeat."""
    distinct = set(map(str, cells))
    numbers = [read_number(cell) for cell in distinct]
    are_whole = all(number is not None and number % 1 == 0 for number in numbers)
    return len(distinct) > 1 and (None in numbers or (are_whole and len(distinct) < len(cells)))


def _are_ids(cells: Sequence[Any]) -> bool:
    """Words that never repeat, or the rows' own numbers."""
    is_counting = any(list(cells) == list(map(str, range(start, start + len(cells)))) for start in (0, 1))
    return len(cells) > 3 and (
        is_counting or (len(set(cells)) == len(cells) and not any(map(is_value, cells)))
    )
