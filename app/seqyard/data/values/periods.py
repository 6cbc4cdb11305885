"""Reading weeks, quarters, half-years and fiscal years, such as 2024-W05, Q1 FY24 and 2023-24."""

import re
from collections.abc import Sequence
from datetime import date, timedelta
from typing import NamedTuple

from seqyard.data.values import Where
from seqyard.data.values.short_years import full_years
from seqyard.errors import InputError

_PART = re.compile(
    r"^(?P<before>[1-4])(?P<letter>[QH])(?=.*\d\d)"
    r"|(?<![A-Z])(?P<word>Q|QTR|QUARTER|H|S|W|WK|WEEK|KW|CW)\.? ?(?P<after>\d\d?)(?!\d)"
)
_YEAR = re.compile(r"(?P<fiscal>FY ?)?'?(?P<year>\d{4}|\d\d)([-/\N{EN DASH}](?P<next>\d{4}|\d\d))?")
_YEAR_AND_NUMBER = re.compile(r"(\d{4})[-/_ ](\d\d?)")
_UNITS = {"QTR": "Q", "QUARTER": "Q", "S": "H", "WK": "W", "WEEK": "W", "KW": "W", "CW": "W"}
_MONTHS = {"Q": 3, "H": 6, "": 12}
# Week 1 holds the fourth day of a month. Each numbering has that month, and the weekday on which weeks begin.
_WEEKS = {"iso": (1, 0), "us": (1, 6), "retail": (2, 6)}


class Periods(NamedTuple):
    days: list[date]  # The first of each
    weeks: str | None  # How they are numbered, if the periods are weeks
    label: str | None  # A format for `period_label`, where the first days are not the real ones


class _Period(NamedTuple):
    year: int
    unit: str  # Q, H, W, or empty for a whole year
    number: int
    year_label: str


def is_period(text: str) -> bool:
    return _period(text) is not None


def read_periods(texts: Sequence[str], cell: Where, weeks: str | None, near: int | None) -> Periods | None:
    """None unless most of the distinct `texts` are periods. `weeks` and the year `near` are training's."""
    found = list(map(_period, texts))
    if 2 * found.count(None) >= len(found):
        found = _unmarked_weeks(texts, weeks is not None)
    periods = [one for one in found if one]
    if 2 * len(periods) <= len(texts) or (
        len(texts) == 1 and _YEAR_AND_NUMBER.fullmatch(texts[0]) and not weeks
    ):
        return None
    unit, year_label = periods[0].unit, periods[0].year_label
    for at, one in enumerate(found):
        if not one or one.unit != unit or not (unit == "W" or 1 <= one.number <= 12 // _MONTHS[unit]):
            raise InputError(
                f"{cell(at)} is not a period like the others in its column. Correct or remove it."
            )
    years = full_years([one.year for one in periods], cell, near)
    numbers = [one.number for one in periods]
    label = year_label + {"": "", "W": "-W{week:02}", "Q": " Q{quarter}", "H": " H{half}"}[unit]
    if unit != "W":
        days = [date(year, 1 + (n - 1) * _MONTHS[unit], 1) for year, n in zip(years, numbers, strict=True)]
        return Periods(days, None, None if year_label == "{year}" else label)
    weeks = _numbering(years, numbers, cell, weeks)
    days = [_first_week(year, weeks) + timedelta(weeks=n - 1) for year, n in zip(years, numbers, strict=True)]
    return Periods(days, weeks, None if (year_label, weeks) == ("{year}", "iso") else label)


def period_label(day: date, label: str, weeks: str | None) -> str:
    year, week = day.year, 0
    if weeks:
        year = next(one for one in (year + 1, year, year - 1) if _first_week(one, weeks) <= day)
        week = (day - _first_week(year, weeks)).days // 7 + 1
    quarter, half = (day.month + 2) // 3, (day.month + 5) // 6
    return label.format(year=year, next=(year + 1) % 100, week=week, quarter=quarter, half=half)


def _period(text: str) -> _Period | None:
    text, unit, number = text.upper(), "", 1
    if part := _PART.search(text):
        unit, number = part["letter"] or part["word"], int(part["before"] or part["after"])
        text = (text[: part.start()] + text[part.end() :]).strip(" ,./_:-")
    if not (year := _YEAR.fullmatch(text)) or not (unit or year["fiscal"] or year["next"]):
        return None
    if year["next"] and (int(year["next"]) - int(year["year"])) % 100 != 1:
        return None
    label = "FY" * bool(year["fiscal"]) + "{year}" + "-{next:02}" * bool(year["next"])
    return _Period(int(year["year"]), _UNITS.get(unit, unit), number, label)


def _unmarked_weeks(texts: Sequence[str], are_expected: bool) -> list[_Period | None]:
    """2024-05 is a week if several of its column's numbers are too large for months."""
    found = list(map(_YEAR_AND_NUMBER.fullmatch, texts))
    if not are_expected and len({one[2] for one in found if one and int(one[2]) > 12}) < 3:
        return []
    return [_Period(int(one[1]), "W", int(one[2]), "{year}") if one else None for one in found]


def _first_week(year: int, weeks: str) -> date:
    month, weekday = _WEEKS[weeks]
    fourth = date(min(max(year, 2), 9999), month, 4)
    return fourth - timedelta((fourth.weekday() - weekday) % 7)


def _numbering(years: Sequence[int], numbers: Sequence[int], cell: Where, usual: str | None) -> str:
    """The first numbering in which all the weeks exist. They differ in which years have a week 53."""

    def lacking(weeks: str) -> list[int]:
        counts = {
            year: (_first_week(year + 1, weeks) - _first_week(year, weeks)).days // 7 for year in set(years)
        }
        return [at for at, year in enumerate(years) if not 1 <= numbers[at] <= max(52, counts[year])]

    # Retail years begin a month later, so a table cannot change to or from them.
    choices = list(_WEEKS) if usual is None else [usual] if usual == "retail" else [usual, "iso", "us"]
    if weeks := next((one for one in choices if not lacking(one)), None):
        return weeks
    at = lacking(choices[0])[0]
    raise InputError(
        f"{cell(at)} is week {numbers[at]}, which {years[at]} does not have. If the weeks are cut short at "
        "the new year, join the two parts. Or give each week's first day as its time."
    )
