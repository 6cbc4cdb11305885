"""From a table's columns to its sequences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.reading import listed
from seqyard.data.series.cells import Columns, as_sequence
from seqyard.data.series.roles import Roles, is_clock_time
from seqyard.data.series.series import Series, on_common_times, side_by_side
from seqyard.data.tables.cells import as_text
from seqyard.data.values import Where
from seqyard.data.values.numbers import Mark, decimal_mark, read_numbers
from seqyard.data.values.times import parse_times
from seqyard.errors import InputError
from seqyard.spelling import set_option

_NO_VALUE = {"?", "NA", "N/A", "null", "None"}  # `read_numbers` knows these and more, but is then slow.


def with_what_values_tell(columns: Columns, roles: Roles, usual: Mark | None) -> Roles:
    """Their decimal mark, which was `usual` in training, and which way round a list of lists is."""
    names = list(chain(*roles.value_columns(columns.cells).values()))
    if roles.shape != "cells":
        texts, where = _texts(columns, names)
        is_continental = columns.table.grid.separator == ";"
        mark = roles.decimal or decimal_mark(texts, where, usual=usual, comma_likely=is_continental)
        return replace(roles, decimal=mark)
    nested = [
        cell for cell in map(as_sequence, columns.sample(names[0])) if cell and isinstance(cell[0], list)
    ]
    if roles.steps_first is not None or not nested:
        return roles
    outer, inner = {len(cell) for cell in nested}, {len(cell[0]) for cell in nested}
    # Only the number of steps can vary. If neither does, there are more steps than channels.
    return replace(roles, steps_first=len(inner) == 1 and (len(outer) > 1 or max(outer) > max(inner)))


def series_in(columns: Columns, roles: Roles) -> Iterator[Series]:
    """In the order of their first rows."""
    is_grouped = roles.shape == "long" or roles.channel is not None
    blocks = _blocks(columns, roles)
    times = _times(columns, roles.time) if roles.time and roles.shape == "long" else None
    titles = dict(zip(columns.cells, _titles(columns), strict=True))
    kinds = sorted(set(map(as_text, columns.cells[roles.channel]))) if roles.channel else [""]
    names = [
        f"{kind}_{name}".strip("_").lower() if len(roles.channels) > 1 or not kind else kind.lower()
        for kind in kinds
        for name in roles.channels
    ]
    for rows in _rows_by_id(columns, roles) if is_grouped else ([row] for row in range(len(columns.lines))):
        first = rows[0]
        values = _joined(columns, roles, rows, blocks, times, kinds) if is_grouped else blocks[first]
        label = _label(columns, roles, rows)
        kept = roles.id if is_grouped else columns.cells
        cells = {titles[name]: columns.cells[name][first] for name in kept}
        cells |= {titles[roles.target]: label} if roles.target else {}
        name = " ".join(as_text(columns.cells[name][first]) for name in roles.id)
        channels = names if values.shape[1] == len(names) else ()
        yield Series(values, label, channels, columns.table.path, columns.lines[first], name, cells)


def numbers(texts: Sequence[Any], where: Where, decimal: Mark | None) -> Array:
    """`[N]`, with NaN where a value is missing."""
    if wrong := [at for at, text in enumerate(texts) if not isinstance(text, str | None)]:
        raise InputError(f"{where(wrong[0])}: wanted a number; found {str(texts[wrong[0]])[:40]}.")
    return read_numbers(["" if text is None or text in _NO_VALUE else text for text in texts], where, decimal)


def nested_values(items: Sequence[Any], where: str, steps_first: bool | None) -> Array:
    """`[T, C]` from a list of numbers, or of lists."""
    if not all(isinstance(item, list) for item in items):
        return numbers(items, lambda _: where, ".")[:, None]
    values = side_by_side([numbers(item, lambda _: where, ".") for item in items])
    return values.T if steps_first else values


def _titles(columns: Columns) -> list[str]:
    """The names as the file spells them, unless some are alike."""
    header = columns.table.names
    return header if len(set(header)) == len(header) == len(columns.cells) else list(columns.cells)


def _texts(columns: Columns, names: Sequence[str]) -> tuple[list[Any], Where]:
    """The cells of some columns, one column after another."""
    rows = len(columns.lines)
    texts = [str(cell) if isinstance(cell, list) else cell for name in names for cell in columns.cells[name]]
    return texts, lambda at: f"{columns.where(at % rows)}, column {names[at // rows]!r}"


def _blocks(columns: Columns, roles: Roles) -> Any:
    """Each row's values `[T, C]`. T is 1 in a long table."""
    channels = roles.value_columns(columns.cells).values()
    if roles.shape != "cells":
        if len({len(own) for own in channels}) > 1:
            sizes = listed(f"{own[0]!r} begins {len(own)}" for own in channels)
            raise InputError(f"{columns.where()}: its channels differ in their number of columns: {sizes}.")
        values = numbers(*_texts(columns, list(chain(*channels))), roles.decimal)
        return values.reshape(len(channels), -1, len(columns.lines)).T

    def cell_values(name: str, row: int) -> Array:
        cell, where = columns.cells[name][row], f"{columns.where(row)}, column {name!r}"
        items = as_sequence(cell) or (
            cell.strip("[] ").replace(",", " ").split() if isinstance(cell, str) else cell
        )
        return nested_values(items or [""], where, roles.steps_first)

    return [
        side_by_side([channel for (name,) in channels for channel in cell_values(name, row).T])
        for row in range(len(columns.lines))
    ]


def _times(columns: Columns, name: str) -> Array:
    texts, where = _texts(columns, [name])
    if "" in texts:
        raise InputError(f"{where(texts.index(''))}: the time is missing. Fill it in, or remove the row.")
    if all(map(is_clock_time, texts)):
        seconds = np.array([np.polyval(list(map(float, [*text.split(":"), "0"][:3])), 60) for text in texts])
        has_date = name != "date" and "date" in columns.cells
        return np.asarray(seconds + (parse_times(*_texts(columns, ["date"])).values if has_date else 0))
    try:  # Only their order matters, so 202401 need not be taken for a month.
        return np.array(texts, np.float64)
    except ValueError:
        return parse_times(texts, where).values


def _rows_by_id(columns: Columns, roles: Roles) -> list[list[int]]:
    keys = [list(map(as_text, columns.cells[name])) for name in roles.id]
    rows = defaultdict(list)
    for row, *key in zip(range(len(columns.lines)), *keys, strict=True):
        if "" in key:
            raise InputError(f"{columns.where(row)}: {roles.id[key.index('')]!r} is empty. Fill it in.")
        rows[tuple(key)].append(row)
    return list(rows.values())


def _joined(
    columns: Columns, roles: Roles, rows: list[int], blocks: Any, times: Array | None, kinds: Sequence[str]
) -> Array:
    """One sequence's values `[T, C]` from its rows."""
    by_kind: dict[str, list[int]] = {kind: [] for kind in kinds}
    for row in rows:
        by_kind[as_text(columns.cells[roles.channel][row]) if roles.channel else ""].append(row)
    channels = []
    for own in by_kind.values():
        if roles.shape != "long":
            if len(own) > 1:
                raise _mixed(columns, roles, own[0], own[1], f"the same {roles.channel!r}")
            values = blocks[own[0]] if own else np.full((1, len(roles.channels)), np.nan)
        else:
            values = blocks[own, 0]
        at = np.arange(len(values)) if times is None else times[own]
        order = np.argsort(at, kind="stable")
        if len(ties := np.flatnonzero(np.diff(at[order]) == 0)):
            raise _mixed(
                columns, roles, own[order[ties[0]]], own[order[ties[0] + 1]], f"the same {roles.time!r}"
            )
        channels += [(at, channel) for channel in values.T]
    return on_common_times(channels)


def _label(columns: Columns, roles: Roles, rows: Sequence[int]) -> Any:
    """It may stand in only one of a sequence's rows."""
    cells = columns.cells[roles.target] if roles.target else None
    if not (cells and (filled := [row for row in rows if cells[row]])):
        return None
    if other := next((row for row in filled if cells[row] != cells[filled[0]]), None):
        raise _mixed(
            columns, roles, filled[0], other, f"the labels {cells[filled[0]]!r} and {cells[other]!r}"
        )
    return cells[filled[0]]


def _mixed(columns: Columns, roles: Roles, first: int, second: int, found: str) -> InputError:
    key = f"the same {listed(map(repr, roles.id))}" if roles.id else "no id"
    return InputError(
        f"{columns.where(second)}: this row and {columns.table.grid.unit} {columns.lines[first]} have {key}, "
        f"so they are in one sequence, but they have {found}. Mend the rows, or name all the columns that "
        f"tell a sequence, as in {set_option({'params.id': [*roles.id, 'NAME']})}."
    )
