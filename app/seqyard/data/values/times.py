"""Reading times as people write them. What a cell leaves open is decided from its whole column."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple

import numpy as np
from dateutil import parser

from seqyard.data.batch import Array
from seqyard.data.values import Where
from seqyard.data.values.numbers import decimal_mark, is_number, read_numbers
from seqyard.data.values.periods import is_period, read_periods
from seqyard.data.values.short_years import is_year_first, with_centuries
from seqyard.errors import InputError

DAY = 86_400
EPOCH = datetime(1970, 1, 1)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T](?!24)\d\d:[\d:.]+(Z|[-+]\d\d:\d\d)?)?")
_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b")
_QUARTER = re.compile(r"(?=.*\b(\d{4}))(?=.*Q([1-4]))(\d{4}[ -]?Q\d|Q\d[ /-]\d{4})", re.I)
_YEAR_AND_NUMBER = re.compile(r"(\d{4})[-/](\d{1,3})")
_SERIAL = re.compile(r"[2-6]\d{4}([.,]\d+)?")  # From 1954 to 2091
_OTHER_FORMATS = ("%Y%m", "%b-%y", "%YM%m")  # dateutil would take Jan-24 for a day.
_END_OF_DAY = re.compile(r"(?<=[ T])24(?=(:00){0,2}($|[ Z+-]))(?=:|$)")
# Each is a form that dateutil misreads or refuses, with the same time in a form that it reads.
_REWRITES = [
    (re.compile(pattern, re.I), replacement)
    for pattern, replacement in (
        (r"\s+", " "),
        (r" \([^()]*\)$", ""),  # The zone's name, as JavaScript adds it
        (r" ?(?:GMT|UTC) ?([-+])(\d)(?=:|$)", r" \g<1>0\2"),  # To dateutil, as to POSIX, GMT+1 is behind UTC.
        (r" ?(?:GMT|UTC) ?(?=[-+]\d)", " "),
        (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* ", ""),
        (r"^(\d\d?:[\d:]+(?: ?[ap]m)?),? (\d[\d./-]+)$", r"\2 \1"),
        (r"^(\d\d?) (\d\d?) (\d{4})\b", r"\1/\2/\3"),
        (r"^(\d\d?[./-]\d\d?[./-]\d\d(?:\d\d)?)T", r"\1 "),
        (r"^(\S+\d) (\d\d?)\.(\d\d)$", r"\1 \2:\3"),
        (r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일]", r"\1-\2-\3"),
        (r"^(\d{4}) ?[年년] ?(\d\d?) ?[月월]$", r"\1-\2"),
    )
]
_Y, _M, _D, _H = r"((?:18|19|20)\d\d)", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])", r"([01]\d|2[0-4])"
_DIGIT_WEEKS = rf"{_Y}([0-4]\d|5[0-3])", r"\1-W\2"
# Dates that look like plain numbers. Where two forms fit as many cells, the earlier one is taken.
_DIGIT_DATES = (
    (rf"{_Y}{_M}{_D}", r"\1-\2-\3"),
    (rf"{_Y}{_M}{_D}{_H}", r"\1-\2-\3 \4:00"),
    (rf"{_Y}{_M}{_D}{_H}([0-5]\d)", r"\1-\2-\3 \4:\5"),
    (rf"{_Y}{_M}{_D}{_H}([0-5]\d)([0-5]\d)", r"\1-\2-\3 \4:\5:\6"),
    (rf"{_Y}\.?{_M}", r"\1-\2-01"),
    (rf"{_Y}\.([1-4])", r"\1Q\2"),
    (rf"{_Y}\.(?:{_M}|1)", r"\1-\2-01"),
    (rf"(0?[1-9]|1[0-2])\.{_Y}", r"\2-\1-01"),
    (rf"(\d\d){_M}{_D}", r"\1-\2-\3"),
    _DIGIT_WEEKS,
    (rf"{_Y}([1-4])", r"\1Q\2"),
    (rf"{_Y}(?!000)([0-2]\d\d|3[0-5]\d|36[0-6])", r"\1-\2"),
    (rf"([0-3]?\d){_D}{_Y}", r"\1/\2/\3"),
)
_MOSTLY = 0.9  # Of a column's cells. The others are then mistyped.


@dataclass(frozen=True)
class TimeStyle:
    """How a column writes its times. The training data's style settles what a later table leaves open."""

    are_dates: bool = True  # Or else plain numbers
    day_first: bool | None = None
    year_first: bool | None = None  # In 15-01-02
    last_year: int | None = None
    offset: float | None = None  # Of the latest time from UTC, in seconds
    weeks: str | None = None  # These two are as in `Periods`.
    label: str | None = None


class Times(NamedTuple):
    values: Array  # Seconds from 1970, in UTC if there are offsets; or plain numbers
    local: Array  # The same without the offsets, as a clock on the wall showed them
    style: TimeStyle


def parse_times(
    texts: Sequence[str], where: Where, day_first: bool | None = None, usual: TimeStyle | None = None
) -> Times:
    """`day_first` is the user's word, and `usual` the training data's style."""
    distinct = list(dict.fromkeys(texts))

    def cell(at: int) -> str:
        return f"{where(texts.index(distinct[at]))}: {distinct[at]!r}"

    known, written = usual or TimeStyle(), distinct
    if sum(map(_is_plain_number, distinct)) > _MOSTLY * len(distinct):
        written = _separated(distinct, cell, known.weeks is not None) if known.are_dates else []
    if not written:
        if wrong := [at for at, text in enumerate(distinct) if not is_number(text)]:
            raise _unreadable(cell(wrong[0]))
        numbers = read_numbers(texts, where, decimal_mark(texts, where))
        return Times(numbers, numbers, TimeStyle(are_dates=False))
    style = TimeStyle(day_first=day_first)
    if not all(map(_ISO.fullmatch, written)):
        written, style = _in_full(list(map(_rewritten, written)), cell, day_first, known)
    times = read_dates(written, cell, style, known.day_first)
    places = {text: at for at, text in enumerate(distinct)}
    rows = [places[text] for text in texts]
    return Times(times.values[rows], times.local[rows], times.style)


def read_dates(texts: Sequence[str], cell: Where, style: TimeStyle, usual_day_first: bool | None) -> Times:
    """Dates that leave only the order of day and month open. `cell` gives a text's place and the text."""
    day_first = _is_day_first(texts, cell, usual_day_first) if style.day_first is None else style.day_first
    moments = []
    for at, text in enumerate(texts):
        if (moment := parse_time(text, day_first)) is None:
            raise _unreadable(cell(at))
        moments.append(moment)
    values = local = np.array([moment.replace(tzinfo=UTC).timestamp() for moment in moments])
    offset = None
    # Days stay 24 hours apart across a change to summer time.
    if any(moment.tzinfo for moment in moments) and any(moment.time() != time() for moment in moments):
        if bare := [at for at, moment in enumerate(moments) if not moment.tzinfo]:
            raise InputError(f"{cell(bare[0])} has no offset from UTC, and other times have.")
        values = np.array([moment.timestamp() for moment in moments])
        offset = float((local - values)[values.argmax()].round())
    last_year = max(moment.year for moment in moments)
    return Times(values, local, replace(style, day_first=day_first, last_year=last_year, offset=offset))


def parse_time(text: str, day_first: bool | None = None) -> datetime | None:
    """None unless it is a date with a year."""
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if found := _QUARTER.fullmatch(text):
        return datetime(int(found[1]), 3 * int(found[2]) - 2, 1)
    if found := _YEAR_AND_NUMBER.fullmatch(text):  # dateutil would take 2024-13 for 13 January.
        with suppress(ValueError):
            return datetime.strptime(f"{found[1]} {found[2]}", "%Y %j" if len(found[2]) == 3 else "%Y %m")
        return None
    parts = _DAY_AND_MONTH.match(text)
    for pattern in () if parts else _OTHER_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(text, pattern)
    with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
        # It takes what is missing from the default, and swaps day and month where they do not fit.
        moment = parser.parse(text, default=datetime(4, 1, 1), dayfirst=bool(parts and day_first))
        is_swapped = parts and day_first is not None and moment.day != int(parts[1 if day_first else 3])
        return None if moment.year == 4 or is_swapped else moment
    if (
        ":" in text
        and _END_OF_DAY.search(text)
        and (start := parse_time(_END_OF_DAY.sub("00", text), day_first))
    ):
        return start + timedelta(1) if start.date() < date.max else None
    return None


def is_date(text: str) -> bool:
    """Whether one cell, which is no plain number, could be a date or a period."""
    (written,) = with_centuries([_rewritten(text)], str, None, None)
    return not _is_plain_number(text) and bool(is_period(text) or parse_time(written) or parse_time(text))


def are_digit_dates(texts: Sequence[str]) -> bool:
    """Whether all the cells are dates such as 20240131 or 2024013114."""
    return any(all(re.fullmatch(pattern, text) for text in texts) for pattern, _ in _DIGIT_DATES[:4])


def from_serial(text: str) -> str:
    """A spreadsheet's count of days, such as 45292.5, as a date. Any other text stays as it is."""
    if not _SERIAL.fullmatch(text):
        return text
    return str(datetime(1899, 12, 30) + timedelta(seconds=round(float(text.replace(",", ".")) * DAY)))


def _is_plain_number(text: str) -> bool:
    return not _ISO.fullmatch(text) and is_number(text)


def _separated(texts: Sequence[str], cell: Where, are_weeks: bool) -> list[str]:
    """Numbers such as 2024013114 with marks between their parts, or nothing if they are not dates."""
    texts = [text.removesuffix(".0") for text in texts]  # pandas adds it in a column that had a gap.
    forms = [_DIGIT_WEEKS] * are_weeks + list(_DIGIT_DATES)
    counts = [sum(map(bool, map(re.compile(pattern).fullmatch, texts))) for pattern, _ in forms]
    if max(counts) <= _MOSTLY * len(texts):
        return []
    pattern, replacement = forms[counts.index(max(counts))]
    written = []
    for at, text in enumerate(texts):
        if not (found := re.fullmatch(pattern, text)):
            raise _unreadable(cell(at))
        written.append(found.expand(replacement).replace("--", "-10-"))  # As a number, 2024.10 is 2024.1.
    return written


def _rewritten(text: str) -> str:
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def _in_full(
    texts: Sequence[str], cell: Where, day_first: bool | None, usual: TimeStyle
) -> tuple[list[str], TimeStyle]:
    """With periods as their first days, and years in four digits."""
    if periods := read_periods(texts, cell, usual.weeks, usual.last_year):
        return list(map(str, periods.days)), TimeStyle(weeks=periods.weeks, label=periods.label)
    year_first = is_year_first(texts, cell, day_first, usual.year_first)
    written = with_centuries(texts, cell, year_first, usual.last_year)
    return written, TimeStyle(day_first=day_first, year_first=year_first)


def _is_day_first(texts: Sequence[str], cell: Where, usual: bool | None) -> bool | None:
    dates = [
        (int(one[1]), int(one[3]), at) for at, text in enumerate(texts) if (one := _DAY_AND_MONTH.match(text))
    ]
    day_first, month_first = ([at for a, b, at in dates if (a, b)[side] > 12] for side in (0, 1))
    if day_first and month_first:
        raise InputError(
            f"{cell(day_first[0])} has the day first, and {cell(month_first[0])} the month. Write all the "
            "dates one way."
        )
    if day_first or month_first:
        return bool(day_first)
    if usual is None and (unclear := [at for a, b, at in dates if a != b]):
        raise InputError(
            f"{cell(unclear[0])} could have the day first or the month, and no other date tells. "
            "Set params.day_first to true or false."
        )
    return usual


def _unreadable(cell: str) -> InputError:
    return InputError(
        f"{cell} cannot be read as a time. Write it as in 2024-01-31 or 2024-01-31 14:30, or remove the row "
        "if it holds totals or units. Or check params.time and params.day_first."
    )
