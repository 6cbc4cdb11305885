"""Choosing a table's columns once, and finding them again in other files."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from seqyard.data.reading import listed, note, warn
from seqyard.data.tables.cells import Row, as_text, is_number
from seqyard.data.tables.table import Expected, Table, folded
from seqyard.errors import InputError, suggest

Column = int | str  # A number from 1, or a name
Choice = Column | Sequence[Column] | None  # None leaves it to be guessed.
Places = dict[str, list[int]]  # Each role's columns, from 0

HEADER = "_header"  # In `ReadLog.columns`: the first table's names, each empty if it had none
_FIRST_ROW = "_first_row"  # Of the first table that seemed to have no header

_NAMES_AN_ID = re.compile(r"(.*[_ .])?(id|idx|index|uuid|guid)|__index_level_\d+__|unnamed: \d+")
_LIKE_A_NAME = re.compile(r"[^\W\d][\w-]{0,29}( [\w-]{2,29}){0,2}")
_DATE_OR_ADDRESS = re.compile(r"\d[\d\-/.:+ TZ]*|https?://\S+|true|false")


@dataclass(frozen=True)
class Request:
    """The columns that a reader wants. Each role is also the name of the parameter that chooses it.

    Attributes:
        usual: the names that tell a role's column.
        narrow: given too many columns for the roles that are left, keeps the likely ones.
        headings: more names by which a header is recognised.
        joins: whether several columns can make the `source`.
        guess: from the roles that are left and the free columns to those roles' places, if it can tell.
        is_header: from a first row of unknown names, and the rows below, to whether it is a header.
    """

    choices: Mapping[str, Choice]
    usual: Mapping[str, Sequence[str]] = field(default_factory=dict)
    narrow: Callable[[Table, list[int]], list[int]] | None = None
    headings: Sequence[str] = ()
    joins: bool = False
    guess: Callable[[Table, Sequence[str], Sequence[int]], Places | None] | None = None
    is_header: Callable[[Sequence[Any], Sequence[Row]], bool] | None = None

    def expected(self, chosen: Mapping[str, Any]) -> Expected:
        asked = [c for choice in self.choices.values() for c in parts(choice) if isinstance(c, str)]
        known = [c for role in self.choices for c in parts(chosen.get(role)) if isinstance(c, str)]
        return Expected(
            min(2, len(self.choices)) or 1, asked, [*known, *self.headings], is_header=self.is_header
        )


def parts(choice: Choice) -> list[Column]:
    return [] if choice is None else [choice] if isinstance(choice, int | str) else list(choice)


def find_columns(table: Table, request: Request, chosen: dict[str, Any]) -> Places:
    """The places of the requested columns. The first table's choice is put in `chosen`, for the others."""
    if table.header_guessed:
        _compare_first_rows(table, chosen)
    if any(role in chosen for role in request.choices):
        return _found_again(table, request, chosen)
    places = _choose(table, request, request.choices)
    for role, columns in places.items():
        labels = [label_of(table.names, at) for at in columns]
        chosen[role] = labels if len(labels) > 1 else labels[0]
    chosen.setdefault(HEADER, table.names[: table.width] or [""] * table.width)
    _report(table, request, places)
    return places


def text_columns(table: Table, places: list[int]) -> list[int]:
    """Those that hold words, rather than ids, numbers, dates or addresses."""

    def is_text(cell: Any) -> bool:
        text = as_text(cell).strip() if isinstance(cell, str | bytes) else ""
        return bool(text) and not is_number(text) and not _DATE_OR_ADDRESS.fullmatch(text)

    return [at for at in places if not is_id(table, at) and any(map(is_text, table.sample(at)))]


def is_id(table: Table, place: int) -> bool:
    return bool(table.names) and names_an_id(table.names[place])


def names_an_id(name: str) -> bool:
    return bool(_NAMES_AN_ID.fullmatch(folded(name)))


def is_like_a_name(cell: Any) -> bool:
    return bool(_LIKE_A_NAME.fullmatch(as_text(cell).strip()))


def _choose(table: Table, request: Request, choices: Mapping[str, Choice]) -> Places:
    if table.width < len(choices):
        raise _too_narrow(table, list(choices))
    places = {role: [_place(table, role, c) for c in parts(choice)] for role, choice in choices.items()}
    taken = {at for columns in places.values() for at in columns}
    for role in places:
        named = (
            at for word in request.usual.get(role, ()) for at in _named(table.names[: table.width], word)
        )
        if not places[role] and (at := next((at for at in named if at not in taken), None)) is not None:
            places[role] = [at]
            taken.add(at)

    if left := [role for role in places if not places[role]]:
        free = [at for at in _in_use(table, len(choices)) if at not in taken]
        if guessed := request.guess and request.guess(table, left, free):
            return places | guessed
        if len(free) > len(left) and request.narrow:
            free = request.narrow(table, free) or free
        if len(free) != len(left):
            labels = [label_of(table.names, at) for at in free or range(table.width)]
            example = " ".join(f"--set params.{r}={_typed(c)}" for r, c in zip(left, labels, strict=False))
            shown = table.names or [as_text(cell)[:30] for cell in table.head[0][1]]
            raise InputError(
                f"{table.where()}: there are {table.width} columns, {listed(map(repr, shown), 12)}. "
                f"Say which to read, by name or number, as in {example}."
            )
        places |= {role: [at] for role, at in zip(left, free, strict=True)}
    return places


def _in_use(table: Table, fewest: int) -> list[int]:
    """The columns, less the empty ones round a table and the unnamed index that pandas writes."""
    first = table.names[: table.width] or [as_text(cell).strip() for cell in table.head[0][1]]
    last = max(fewest, max((at + 1 for at, text in enumerate(first) if text), default=0))
    used = [at for at in range(last) if (table.names[at] if table.names else table.sample(at))]
    return used if len(used) >= fewest else list(range(last))


def _place(table: Table, role: str, column: Column) -> int:
    if isinstance(column, int) and 1 <= column <= table.width:
        return column - 1
    if found := _named(table.names, str(column)):
        if len(found) > 1:
            warn(f"{table.where()}: {len(found)} columns are named {column!r}, and the first is read.")
        return found[0]
    if isinstance(column, str) and column.isdecimal() and not table.names and 1 <= int(column) <= table.width:
        return int(column) - 1
    known = listed(map(repr, table.names), 20) if table.names else f"1 to {table.width}"
    raise InputError(
        f"{table.where()}: params.{role} is {column!r}, and the columns are {known}."
        f"{suggest(str(column), map(folded, table.names))}"
    )


def _found_again(table: Table, request: Request, chosen: Mapping[str, Any]) -> Places:
    header: list[str] = chosen.get(HEADER, [])
    # A number counts the training file's columns, so it stands for the name that it has there.
    wanted = {
        role: [
            label_of(header, c - 1) if isinstance(c, int) and 0 < c <= len(header) else c
            for c in parts(choice)
        ]
        for role, choice in request.choices.items()
    }
    taken = {folded(column) for columns in wanted.values() for column in columns}
    for role in wanted:
        if not wanted[role] and not taken & set(map(folded, parts(chosen.get(role)))):
            wanted[role] = parts(chosen.get(role))

    def is_here(column: Column) -> bool:
        if isinstance(column, str):
            return bool(_named(table.names, column))
        return table.width == len(header) and (any(header) or not table.names)

    found = {role: columns for role, columns in wanted.items() if all(map(is_here, columns))}
    if len(found) == len(wanted):
        return _choose(table, request, found)

    lacking = [column for role in wanted if role not in found for column in wanted[role]]
    by_name = any(isinstance(column, str) for column in lacking)
    had = f"the training data had {' and '.join(map(repr, lacking))}"
    if not table.names and table.width == len(header) and not request.expected({}).asked:
        numbers = {r: [_number(header, column) for column in columns] for r, columns in wanted.items()}
        places = _choose(table, request, numbers)
        plain_order = [at for columns in places.values() for at in columns] == list(range(len(places)))
        tell = note if plain_order else warn
        tell(
            f"{table.path} has no header, so it is read in the training data's order: {_told(table, places)}"
        )
        return places
    if any(len(wanted[role]) > 1 and request.choices[role] is None for role in wanted if role not in found):
        raise InputError(f"{table.where()}: {had}, which were joined. Give this file those columns too.")

    try:
        places = _choose(table, request, {**request.choices, **found})
    except InputError as error:
        raise InputError(f"{error} Here {had}." if by_name else str(error)) from None
    told_by_name = all(
        table.names and folded(table.names[places[role][0]]) in request.usual.get(role, ())
        for role in wanted
        if role not in found
    )
    same_places = all(wanted[role] == [at + 1 for at in places[role]] for role in wanted)
    if told_by_name or same_places or table.width == 1:
        note(f"Columns of {table.path}: {_told(table, places)}")
    else:
        warn(
            f"{table.where()}: {had}, and this file has not, so {_told(table, places)}. "
            "If that is wrong, give its columns the training data's names and order."
        )
    return places


def _compare_first_rows(table: Table, chosen: dict[str, Any]) -> None:
    """A header of unusual names looks like data, unless another file has the same names in another order."""
    row = table.head[0][1][:20]
    cells = [folded(cell)[:30] for cell in row]
    if _FIRST_ROW not in chosen and all(map(is_like_a_name, row)):
        note(
            f"{table.path}: its first row is read as data: {listed(repr(as_text(cell)) for cell in row)}. "
            "If it is a header, set params.header=true."
        )
    first = chosen.setdefault(_FIRST_ROW, cells)
    if cells != first and sorted(cells) == sorted(first):
        warn(
            f"{table.where()}: it has the cells of the training data's first row in another order, so it "
            "may be a header of swapped columns. Set params.header to true if so, and otherwise to false."
        )


def _report(table: Table, request: Request, places: Places) -> None:
    used = {at for columns in places.values() for at in columns}
    unused = [at for at in range(table.width) if at not in used and table.sample(at)]
    if not table.names and not unused:
        return
    rest = f"; not used: {listed(_title(table, at) for at in unused)}" if unused else ""
    note(f"Columns of {table.path}: {_told(table, places)}{rest}")
    if request.joins and (texts := text_columns(table, unused)):
        joined = ", ".join(str(label_of(table.names, at)) for at in sorted([texts[0], *places["source"]]))
        tell = warn if request.choices["source"] is None else note
        tell(
            f"{table.path}: {listed(_title(table, at) for at in texts)} {'are' if texts[1:] else 'is'} not "
            f"used. To join a column to the source, add --set 'params.source=[{joined}]'."
        )


def _too_narrow(table: Table, roles: list[str]) -> InputError:
    found = f"{table.where()}: found {table.width} column{'s' * (table.width != 1)}"
    wanted = f"wanted {' and '.join(f'a {role}' for role in roles)}"
    if table.grid.separator is None:
        return InputError(f"{found}, and {wanted}.")
    return InputError(
        f"{found}, and {wanted}. If the columns are parted by neither a tab nor, in a .csv file, a comma "
        "or a semicolon, set params.separator. If each line is a word, a space and the rest, as in a "
        "pronouncing dictionary, add --set params.lexicon=true."
    )


def _named(names: Sequence[str], name: str) -> list[int]:
    exact = [at for at, other in enumerate(names) if other == name]
    return exact or [at for at, other in enumerate(names) if folded(other) == folded(name)]


def label_of(names: Sequence[str], place: int) -> Column:
    """A column's name, if that tells it from the others, and otherwise its number."""
    return names[place] if names and names[place] and names.count(names[place]) == 1 else place + 1


def _number(header: Sequence[str], column: Column) -> Column:
    return header.index(column) + 1 if isinstance(column, str) and column in header else column


def _title(table: Table, place: int) -> str:
    label = label_of(table.names, place)
    return repr(label) if isinstance(label, str) else f"column {label}"


def _told(table: Table, places: Places) -> str:
    return ", ".join(
        f"{role} = {' + '.join(_title(table, at) for at in ats)}" for role, ats in places.items()
    )


def _typed(column: Column) -> str:
    return str(column) if re.fullmatch(r"[\w.-]+", str(column)) else f"'{column}'"
