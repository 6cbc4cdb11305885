"""Telling what each column of a table of numeric sequences is for."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from seqyard.data.reading import listed
from seqyard.data.series.cells import LABEL_NAMES, Columns, is_value
from seqyard.data.series.steps import ONLY_CHANNEL, names_channels, names_steps, step_columns
from seqyard.data.tables.columns import Choice, names_an_id, parts
from seqyard.data.tables.table import folded
from seqyard.data.values.numbers import Mark, read_number
from seqyard.data.values.times import is_date
from seqyard.errors import InputError, suggest
from seqyard.spelling import set_option

Shape = Literal["wide", "long", "cells"]

FEWEST_STEPS = 4  # Numbered columns that are taken for steps
_MANY_STEPS = 32  # Numbered columns that are no longer taken for channels
_SEQUENCE = re.compile(
    r"(series|sequence|seq|window|segment|trial|case|instance|sample|example|recording|record|session|run"
    r"|file|filename|experiment|subject|user|participant|patient|device|machine|unit)(_?(id|no|nr|num|number))?"
)
_TIME = re.compile(
    r"((elapsed|unix|epoch|sample|start|event|local|utc|rel|relative|date)[_ ]?)?"
    r"(time|timestamp|t|step|frame)"
    r"([_ ]?(idx|index|id|no|step|stamp|points?|[mun]?s|secs?|seconds|utc)| ?[(\[].*)?"
    r"|date|tick|reading_id|measurement_number|ms|sec|seconds(_elapsed)?"
)
_COUNTERS = ("sample", "index", "idx")  # Beside another id, these count its steps.
_CHANNEL = re.compile(r"(channel|sensor|axis|variable|dim|dimension|signal|kind)(_?(id|name))?")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d(\.\d+)?)?")


@dataclass(frozen=True)
class Roles:
    """Columns by their names in lower case. A run stores those of its training table.

    Attributes:
        shape: `wide` has a sequence in each row and a step in each column, `long` has a step in each row,
            and `cells` has a whole sequence in a cell.
        channels: the columns of values; for `wide`, the channels that their names tell.
        channel: a column that says which channel a row holds.
        header: all the columns. For a wide table without names, those that it was given.
        is_ragged: whether that table's rows differed in width.
        steps_first: whether a list of lists is `[T, C]` rather than `[C, T]`.
        steps: the columns of a wide table's one channel, where their names do not number them.
    """

    shape: Shape
    channels: list[str]
    target: str | None = None
    id: list[str] = field(default_factory=list)
    time: str | None = None
    channel: str | None = None
    header: list[str] = field(default_factory=list)
    has_header: bool = True
    is_ragged: bool = False
    steps_first: bool | None = None
    decimal: Mark | None = None
    steps: list[str] = field(default_factory=list)

    def value_columns(self, names: Iterable[str]) -> dict[str, list[str]]:
        """Each channel's columns among `names`, in the order of time."""
        free = [name for name in names if name not in (self.target, self.time, self.channel, *self.id)]
        if self.steps:
            return {ONLY_CHANNEL: self.steps} if set(self.steps) <= set(free) else {}
        found = step_columns(free) if self.shape == "wide" else {name: [name] for name in free}
        return {channel: found[channel] for channel in self.channels if channel in found}


def roles_again(columns: Columns, known: Roles, needs_target: bool) -> Roles | None:
    """The training table's roles, if this table has its columns."""
    names = list(columns.cells)
    ids = [name for name in known.id if name in names]
    others = set(names) - set(known.header)
    is_same = (
        len(known.value_columns(names)) == len(known.channels)
        and (known.target in names or not needs_target)
        and known.channel in (None, *names)
        # A column of another name may be its id or its time.
        and not (known.shape == "long" and others and (ids != known.id or known.time not in (None, *names)))
    )
    target, time = (name if name in names else None for name in (known.target, known.time))
    return replace(known, target=target, id=ids, time=time, header=names) if is_same else None


def guessed_roles(columns: Columns, asked: Mapping[str, Any], needs_target: bool) -> Roles:
    """`asked` has the parameters `shape`, `target`, `id`, `time`, `channel` and `channels`, or None."""
    names = list(columns.cells)
    given = {role: _named(columns, role, asked.get(role)) for role in ("target", "id", "time", "channel")}
    free = [name for name in names if not any(name in own for own in given.values())]
    target = next(iter(given["target"] or [name for name in LABEL_NAMES if name in free]), None)
    free = [name for name in free if name != target]
    channel = next(iter(given["channel"] or _channel_columns(columns, free)), None)
    free = [name for name in free if name != channel]
    time = next(iter(given["time"]), None)
    roles = Roles("long", [], target, given["id"], time, channel, names)

    if asked.get("shape") != "long" and (held := list(filter(columns.holds_sequences, free))):
        roles = replace(roles, shape="cells", channels=held)
    elif asked.get("shape") != "long" and (steps := _unnumbered_steps(columns, free, asked.get("shape"))):
        roles = replace(roles, shape="wide", channels=[ONLY_CHANNEL], steps=steps)
    elif (asked.get("shape") or _shape(columns, roles, free)) == "wide":
        roles = replace(roles, shape="wide", channels=list(_steps(columns, free)))
    else:
        roles = _long_roles(columns, roles, free)
    roles = _with_channels(columns, roles, asked.get("channels"))
    taken = {roles.time, *roles.id, *(name for own in roles.value_columns(names).values() for name in own)}
    if roles.shape != "long" and not roles.id:
        roles = replace(roles, id=[name for name in free if name not in taken and _names_a_sequence(name)])
    if needs_target and not target:
        left = [name for name in free if name not in taken and name not in roles.id]
        roles = replace(roles, target=_target_among(columns, roles, left))
    return roles


def sequence_ids(columns: Columns, free: Sequence[str]) -> list[str]:
    """The columns that together tell a row's sequence. One that would tell every row apart is none."""
    found: list[str] = []
    for name in sorted(filter(_names_a_sequence, free), key=lambda n: (n in _COUNTERS, columns.count(n))):
        if not _TIME.fullmatch(name) and columns.count(*found, name) < len(columns.lines):
            found.append(name)
    return [name for name in free if name in found]


def holds_times(columns: Columns, name: str) -> bool:
    sample = [cell for cell in columns.sample(name)[:3] if isinstance(cell, str)]
    are_times = bool(sample) and all(is_clock_time(cell) or _is_date(cell) for cell in sample)
    return bool(_TIME.fullmatch(name)) or are_times


def is_clock_time(text: str) -> bool:
    return bool(_CLOCK.fullmatch(text))


def _is_date(text: str) -> bool:
    return not is_value(text) and len(re.findall(r"\d+", text)) > 2 and is_date(text)


def _names_a_sequence(name: str) -> bool:
    return (names_an_id(name) and not name.startswith("unnamed")) or bool(_SEQUENCE.fullmatch(name))


def _named(columns: Columns, role: str, choice: Choice) -> list[str]:
    names, found = list(columns.cells), []
    for column in parts(choice):
        if isinstance(column, int) and 1 <= column <= len(names):
            found.append(names[column - 1])
        elif folded(column) in names:
            found.append(folded(column))
        else:
            raise InputError(
                f"{columns.where()}: params.{role} is {column!r}, and the columns are "
                f"{listed(map(repr, names), 12)}.{suggest(str(column), names)}"
            )
    return found


def _channel_columns(columns: Columns, free: Sequence[str]) -> list[str]:
    """A `sensor` is a channel if each sequence has a row for every one. Otherwise it may be an id."""

    def is_crossed(name: str) -> bool:
        ids = sequence_ids(columns, [other for other in free if other != name])
        is_few = 1 < columns.count(name) <= min(_MANY_STEPS * 4, len(columns.lines) / 2)
        is_named = name.startswith(("channel", "dim")) or not columns.holds_numbers(name)
        return is_few and is_named and bool(ids) and columns.count(*ids, name) > columns.count(*ids)

    return [name for name in free if _CHANNEL.fullmatch(name) and is_crossed(name)]


def _steps(columns: Columns, free: Sequence[str]) -> dict[str, list[str]]:
    """A few numbered columns beside many, such as `note1` and `note2`, are no channel."""
    numbered = step_columns(name for name in free if not names_an_id(name))
    found = {
        channel: own
        for channel, own in numbered.items()
        if all(map(columns.holds_numbers, (own[0], own[len(own) // 2])))
    }
    fewest = min(FEWEST_STEPS, max(map(len, found.values()), default=0))
    return {channel: own for channel, own in found.items() if len(own) >= fewest}


def _unnumbered_steps(columns: Columns, free: Sequence[str], shape: Shape | None) -> list[str]:
    """Columns that are named for dates or times. In a table that is said to be wide, any with numbers."""
    if len(dated := [name for name in free if is_clock_time(name) or _is_date(name)]) >= FEWEST_STEPS:
        return dated
    if shape != "wide" or _steps(columns, free):
        return []
    return [name for name in free if columns.holds_numbers(name) and not names_an_id(name)]


def _shape(columns: Columns, roles: Roles, free: Sequence[str]) -> Shape:
    steps = list(_steps(columns, free).values())
    if not steps or len(steps[0]) < FEWEST_STEPS or roles.time:
        return "long"
    first, ids = steps[0][0], roles.id or sequence_ids(columns, free)
    if names_channels(first):
        return "long"
    if not ids or names_steps(first) or roles.channel or 2 * columns.count(*ids) > len(columns.lines):
        return "wide"
    is_one_label = roles.target is None or columns.count(*ids, roles.target) == columns.count(*ids)
    if not is_one_label:
        return "wide"
    if roles.id or any(holds_times(columns, name) for name in free):
        return "long"
    if len(steps[0]) >= _MANY_STEPS:
        return "wide"
    raise InputError(
        f"{columns.where()}: {listed(map(repr, steps[0]), 3)} may be the steps of a sequence in each row, or "
        f"the channels of one step, as rows share their {listed(map(repr, ids))}. Add "
        f"{set_option({'params.shape': 'wide'})} for the first, or {set_option({'params.shape': 'long'})}."
    )


def _long_roles(columns: Columns, roles: Roles, free: Sequence[str]) -> Roles:
    times = [name for name in free if holds_times(columns, name)]
    words = [name for name in free if name not in times and not columns.holds_numbers(name)]
    ids = roles.id or sequence_ids(columns, free)
    if not ids and roles.target and len(words) == 1 and 2 * columns.count(*words) <= len(columns.lines):
        ids = words
    if not ids:
        raise InputError(
            f"{columns.where()}: it has numbers and no text, but its columns "
            f"({listed(map(repr, columns.cells))}) show no sequences. "
            "If a row is a step, name the column that tells its sequence, as in "
            f"{set_option({'params.id': 'NAME'})}. If a row is a sequence, add "
            f"{set_option({'params.shape': 'wide'})}. "
            f"To read a column as text, add {set_option({'params.source': 'NAME'})}."
        )
    key = [*ids, *filter(None, [roles.channel])]
    sequences = columns.count(*key)
    varying = [name for name in free if name not in ids and columns.count(*key, name) > sequences]
    numbers = [name for name in varying if name not in times and columns.holds_numbers(name)]
    counters = [name for name in numbers if _counts_steps(columns, key, name)]
    # Of a date and a time of day, or a row's number and a time, the finest comes first.
    orders = sorted((name for name in varying if name in times), key=lambda name: -columns.count(*key, name))
    time = roles.time or next(iter(orders + counters), None)
    channels = [name for name in numbers if name not in counters and not names_an_id(name)]
    return replace(roles, id=ids, time=time, channels=channels)


def _counts_steps(columns: Columns, key: Sequence[str], name: str) -> bool:
    """Whether each sequence has evenly spaced values there, which never repeat."""
    by_sequence = defaultdict(list)
    for *own, cell in zip(*(columns.cells[column] for column in (*key, name)), strict=True):
        by_sequence[str(own)].append(cell)
    spacings = []
    for cells in list(by_sequence.values())[:20]:
        values = np.array([read_number(cell) if isinstance(cell, str) else None for cell in cells], float)
        spacings += np.diff(np.sort(values)).tolist()
    is_even = len(spacings) > 2 and spacings[0] > 0
    return is_even and np.allclose(spacings, spacings[0], rtol=0.01, atol=0)


def _with_channels(columns: Columns, roles: Roles, choice: Choice) -> Roles:
    if choice is not None and roles.shape != "wide":
        roles = replace(roles, channels=_named(columns, "channels", choice))
    elif choice is not None:
        if lacking := [name for name in map(folded, parts(choice)) if name not in roles.channels]:
            raise InputError(
                f"{columns.where()}: params.channels has {lacking[0]!r}, and the columns' names tell the "
                f"channels {listed(map(repr, roles.channels))}."
            )
        roles = replace(roles, channels=list(map(folded, parts(choice))))
    if not (sizes := {channel: len(own) for channel, own in roles.value_columns(columns.cells).items()}):
        wanted = "are numbered, as t0, t1, ... are" if roles.shape == "wide" else "vary within a sequence"
        raise InputError(
            f"{columns.where()}: no columns of numbers {wanted}. It has {listed(map(repr, columns.cells))}. "
            "Check params.shape and params.id."
        )
    if len(set(sizes.values())) > 1:
        raise InputError(
            f"{columns.where()}: its channels differ in their number of columns: "
            f"{listed(f'{channel} has {size}' for channel, size in sizes.items())}. Choose those that belong "
            f"together, as in {set_option({'params.channels': [max(sizes, key=sizes.__getitem__)]})}."
        )
    return roles


def _target_among(columns: Columns, roles: Roles, left: Sequence[str]) -> str:
    """The one column that is left; or of several, the one with words that repeat."""
    left = [name for name in left if columns.sample(name) and not name.startswith("unnamed")]
    if roles.shape == "long":
        left = [name for name in left if columns.count(*roles.id, name) <= 2 * columns.count(*roles.id)]
    left = [name for name in left if not holds_times(columns, name)] or left
    words = [n for n in left if not columns.holds_numbers(n) and 2 * columns.count(n) <= len(columns.lines)]
    if len(found := words or left) == 1:
        return found[0]
    cause = f"{listed(map(repr, found))} could each be the label" if found else "no column looks like a label"
    raise InputError(
        f"{columns.where()}: {cause}. Name it, as in {set_option({'params.target': [*found, 'NAME'][0]})}."
    )
