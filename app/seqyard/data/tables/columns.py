"""Choosing a table's columns once, and finding them again in other files."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from seqyard.data.reading import listed, note, refuse_to_guess
from seqyard.data.tables.cells import Row, as_text, is_number
from seqyard.data.tables.table import Expected, Table, folded
from seqyard.errors import InputError, suggest
from seqyard.spelling import set_option, setting_name

Column = int | str  # A number from 1, or a name
Choice = Column | Sequence[Column] | None  # None leaves it to be guessed.
Places = dict[str, list[int]]  # Each role's columns, from 0
_Columns = dict[str, list[Column]]  # Each role's columns, as a user would name them

HEADER = "_header"  # In `ReadLog.columns`: the first table's names, each empty if it had none
FIRST_ROW = "_first_row"  # Of the first table that seemed to have no header

_NAMES_AN_ID = re.compile(r"(.*[_ .])?(id|idx|index|uuid|guid)|__index_level_\d+__|unnamed: \d+")
_LIKE_A_NAME = re.compile(r"[^\W\d][\w-]{0,29}( [\w-]{2,29}){0,2}")
# Columns of these names hold part of what a model has to read.
_PART_OF_THE_INPUT = (
    *("instruction", "system", "prompt", "input", "inputs", "question", "context", "passage"),
    *("premise", "hypothesis", "sentence2", "question2", "text2", "text_b", "text_pair"),
)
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
        if_narrow: more advice for a file of too few columns.
    """

    choices: Mapping[str, Choice]
    usual: Mapping[str, Sequence[str]] = field(default_factory=dict)
    narrow: Callable[[Table, list[int]], list[int]] | None = None
    headings: Sequence[str] = ()
    joins: bool = False
    guess: Callable[[Table, Sequence[str], Sequence[int]], Places | None] | None = None
    is_header: Callable[[Sequence[Any], Sequence[Row]], bool] | None = None
    if_narrow: str = ""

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
    """First the columns that were asked for, then those of usual names, and then those that are left."""
    if table.width < len(choices):
        raise _too_narrow(table, list(choices), request.if_narrow)
    places = {role: [_place(table, role, c) for c in parts(choice)] for role, choice in choices.items()}
    for role in places:
        places[role] = places[role] or _by_usual_name(table, role, request.usual.get(role, ()), _all(places))
    if left := [role for role in places if not places[role]]:
        free = [at for at in _in_use(table, len(choices)) if at not in _all(places)]
        places |= _among_the_rest(table, request, left, free)
    return places


def _all(places: Places) -> list[int]:
    return [at for columns in places.values() for at in columns]


def _by_usual_name(table: Table, role: str, usual: Sequence[str], taken: Sequence[int]) -> list[int]:
    for word in usual:
        if found := [at for at in _named(table.names[: table.width], word) if at not in taken]:
            return [_only(table, role, found)]
    return []


def _only(table: Table, role: str, namesakes: Sequence[int]) -> int:
    if len(namesakes) > 1:
        refuse_to_guess(
            f"{table.where()}: columns {listed(at + 1 for at in namesakes)} are all named "
            f"{table.names[namesakes[0]]!r}. Choose one by its number, as in "
            f"{set_option({f'params.{role}': namesakes[0] + 1})}, or rename the others."
        )
    return namesakes[0]


def _among_the_rest(table: Table, request: Request, roles: Sequence[str], free: list[int]) -> Places:
    if guessed := request.guess and request.guess(table, roles, free):
        return guessed
    if len(free) > len(roles) and not request.guess:  # A label may be in a folder's name, but no text is.
        free = [at for at in free if at < table.width - table.partitions]
    if len(free) > len(roles) and request.narrow:
        free = request.narrow(table, free) or free
    if len(free) == len(roles):
        return {role: [at] for role, at in zip(roles, free, strict=True)}
    labels = [label_of(table.names, at) for at in free or range(table.width)]
    example = set_option({f"params.{role}": label for role, label in zip(roles, labels, strict=False)})
    shown = table.names or [as_text(cell)[:30] for cell in table.head[0][1]]
    raise InputError(
        f"{table.where()}: there are {table.width} columns, {listed(map(repr, shown), 12)}. "
        f"Say which to read, by name or number, as in {example}."
    )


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
        return _only(table, role, found)
    if isinstance(column, str) and column.isdecimal() and not table.names and 1 <= int(column) <= table.width:
        return int(column) - 1
    known = listed(map(repr, table.names), 20) if table.names else f"1 to {table.width}"
    raise InputError(
        f"{table.where()}: {setting_name(f'params.{role}')} is {column!r}, and the columns are {known}."
        f"{suggest(str(column), map(folded, table.names))}"
    )


def _found_again(table: Table, request: Request, chosen: Mapping[str, Any]) -> Places:
    """The places in a later table of the columns that were read in the first."""
    header: list[str] = chosen.get(HEADER, [])
    wanted = _wanted(request, chosen)
    found = {role: wanted[role] for role in wanted if all(_has(table, c, header) for c in wanted[role])}
    if found == wanted:
        return _choose(table, request, found)
    if not table.names and table.width == len(header) and not request.expected({}).asked:
        return _in_training_order(table, request, wanted, header)
    return _under_other_names(table, request, wanted, found)


def _wanted(request: Request, chosen: Mapping[str, Any]) -> _Columns:
    """Each role's columns as they are asked for now, or else as they were in the first table."""
    header = chosen.get(HEADER, [])

    def named(column: Column) -> Column:
        """A number counts the first table's columns, so it stands for the name that it has there."""
        is_place = isinstance(column, int) and 0 < column <= len(header)
        return label_of(header, int(column) - 1) if is_place else column

    wanted = {role: list(map(named, parts(choice))) for role, choice in request.choices.items()}
    taken = {folded(column) for columns in wanted.values() for column in columns}
    for role in wanted:
        before = parts(chosen.get(role))
        if not wanted[role] and taken.isdisjoint(map(folded, before)):
            wanted[role] = before
    return wanted


def _has(table: Table, column: Column, header: Sequence[str]) -> bool:
    """A number holds only in a table of the same shape as the one that had `header`."""
    if isinstance(column, str):
        return bool(_named(table.names, column))
    return table.width == len(header) and (any(header) or not table.names)


def _in_training_order(table: Table, request: Request, wanted: _Columns, header: Sequence[str]) -> Places:
    numbers = {role: [_number(header, column) for column in wanted[role]] for role in wanted}
    places = _choose(table, request, numbers)
    # A source and a target may look alike. A reader that can guess has columns that do not.
    if _all(places) != sorted(_all(places)) and not request.guess:
        refuse_to_guess(
            f"{table.path} has no header, and the training data's columns were in an unusual order: "
            f"{listed(map(repr, header))}. Add a first row that names this file's columns."
        )
    note(f"{table.path} has no header, so it is read in the training data's order: {_roles(table, places)}")
    return places


def _under_other_names(table: Table, request: Request, wanted: _Columns, found: _Columns) -> Places:
    """Chooses anew the columns that were not `found`, if the table leaves no doubt."""
    lacking = [role for role in wanted if role not in found]
    columns = [column for role in lacking for column in wanted[role]]
    had = f"the training data had {' and '.join(map(repr, columns))}"
    if any(len(wanted[role]) > 1 and request.choices[role] is None for role in lacking):
        raise InputError(f"{table.where()}: {had}, which were joined. Give this file those columns too.")
    try:
        places = _choose(table, request, {**request.choices, **found})
    except InputError as error:
        by_name = any(isinstance(column, str) for column in columns)
        raise InputError(f"{error} Here {had}." if by_name else str(error)) from None

    if not _is_evident(table, request, wanted, lacking, places):
        refuse_to_guess(
            f"{table.where()}: {had}, and this file has not; it may be that {_roles(table, places)}. "
            "Give its columns the training data's names and order."
        )
    note(f"Columns of {table.path}: {_roles(table, places)}")
    return places


def _is_evident(table: Table, request: Request, wanted: _Columns, roles: list[str], places: Places) -> bool:
    """Whether the `places` of these `roles` are told by usual names, by position, or by having no rival."""
    if table.names and all(folded(table.names[places[r][0]]) in request.usual.get(r, ()) for r in roles):
        return True
    if all(wanted[role] == [at + 1 for at in places[role]] for role in wanted):
        return True
    texts = text_columns(table, list(range(table.width)))
    return table.width == 1 or (len(places) == 1 and texts == _all(places))


def _compare_first_rows(table: Table, chosen: dict[str, Any]) -> None:
    """A header of unusual names looks like data, unless another file has the same names in another order."""
    row = table.head[0][1][:20]
    cells = [folded(cell)[:30] for cell in row]
    if FIRST_ROW not in chosen and all(map(is_like_a_name, row)):
        note(
            f"{table.path}: its first row is read as data: {listed(repr(as_text(cell)) for cell in row)}. "
            "If it is a header, set params.header=true."
        )
    first = chosen.setdefault(FIRST_ROW, cells)
    if cells != first and sorted(cells) == sorted(first):
        refuse_to_guess(
            f"{table.where()}: it has the cells of the training data's first row in another order, so it "
            "may be a header of swapped columns. Set params.header to true if so, and otherwise to false."
        )


def _report(table: Table, request: Request, places: Places) -> None:
    unused = [at for at in range(table.width) if at not in _all(places) and table.sample(at)]
    if not table.names and not unused:
        return
    rest = f"; not used: {listed(_title(table, at) for at in unused)}" if unused else ""
    note(f"Columns of {table.path}: {_roles(table, places)}{rest}")
    if request.joins and (texts := text_columns(table, unused)):
        _offer_to_join(table, places["source"], texts, is_guess=request.choices["source"] is None)


def _offer_to_join(table: Table, source: list[int], unused: list[int], is_guess: bool) -> None:
    inputs = [at for at in unused if table.names and folded(table.names[at]) in _PART_OF_THE_INPUT]
    joined = [label_of(table.names, at) for at in sorted([*(inputs or unused[:1]), *source])]
    join = set_option({"params.source": joined})
    if inputs and is_guess:
        alone = set_option({"params.source": label_of(table.names, source[0])})
        refuse_to_guess(
            f"{table.path}: {listed(_title(table, at) for at in inputs)} may be part of the source. "
            f"Add {join} if so, and otherwise {alone}."
        )
    else:
        titles = listed(_title(table, at) for at in unused)
        note(f"{table.path}: to join a column that is not used ({titles}) to the source, add {join}.")


def _too_narrow(table: Table, roles: list[str], advice: str) -> InputError:
    found = f"{table.where()}: found {table.width} column{'s' * (table.width != 1)}"
    wanted = f"wanted {' and '.join(f'a {role}' for role in roles)}"
    if table.grid.separator is None:
        return InputError(f"{found}, and {wanted}.")
    return InputError(
        f"{found}, and {wanted}. Put a tab between the columns, or in a .csv file a comma or a semicolon; "
        f"or name another separator in params.separator. {advice}".rstrip()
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


def _roles(table: Table, places: Places) -> str:
    return ", ".join(
        f"{role} = {' + '.join(_title(table, at) for at in ats)}" for role, ats in places.items()
    )
