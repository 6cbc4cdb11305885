"""Reading times as people write them, and laying them on a regular grid."""

import calendar
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, timezone
from typing import Literal, NamedTuple

import numpy as np
from dateutil import parser

from seqyard.data.batch import Array
from seqyard.errors import InputError

Where = Callable[[int], str]  # From a row's index to its place, for a message
DAY = 86_400
_EPOCH = datetime(1970, 1, 1)
_DAY_AND_MONTH = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b")
_QUARTER = re.compile(r"(?=.*\b(\d{4}))(?=.*Q([1-4]))(\d{4}[ -]?Q\d|Q\d[ /-]\d{4})", re.I)
_RUN_TOGETHER = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d)?")  # 20240131, or 202401
_OTHER_FORMATS = ("%Y-%m", "%Y%m", "%b-%y", "%YM%m")  # dateutil would take Jan-24 for a day.
_ROUND_STEPS = np.array(
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, DAY]
)
_LATE = 0.2  # The share of a step by which a reading may miss its time


class Times(NamedTuple):
    values: Array  # Seconds from 1970, in UTC if there are offsets; or plain numbers
    are_dates: bool
    offset: float | None = None  # Of the latest from UTC, in seconds
    day_first: bool | None = None


def parse_times(
    texts: Sequence[str], where: Where, day_first: bool | None, usual: bool | None = None
) -> Times:
    """`usual` is the order of day and month where neither `day_first` nor the dates tell it."""
    distinct = dict.fromkeys(texts)
    if not all(map(_RUN_TOGETHER.fullmatch, distinct)):
        with suppress(ValueError):
            if np.isfinite(numbers := np.array(texts, np.float64)).all():
                return Times(numbers, False)
    if day_first is None:
        day_first = _order(list(distinct), lambda text: where(texts.index(text)), usual)
    parsed = {}
    for text in distinct:
        if (moment := parse_time(text, day_first)) is None:
            raise InputError(
                f"{where(texts.index(text))}: cannot read {text!r} as a time. Write it as in 2024-01-31 or "
                "2024-01-31 14:30, or check params.time and params.day_first."
            )
        parsed[text] = moment
    moments = list(parsed.values())
    # Days stay 24 hours apart across a change to summer time.
    zoned = any(moment.tzinfo for moment in moments) and any(moment.time() != time() for moment in moments)
    if zoned and (bare := next((text for text in parsed if not parsed[text].tzinfo), None)):
        raise InputError(
            f"{where(texts.index(bare))}: {bare!r} has no offset from UTC, and other times have."
        )
    seconds = {text: (one if zoned else one.replace(tzinfo=UTC)).timestamp() for text, one in parsed.items()}
    offset = (max(moments).utcoffset() or timedelta()).total_seconds() if zoned else None
    return Times(np.array([seconds[text] for text in texts]), True, offset, day_first)


def parse_time(text: str, day_first: bool | None = None) -> datetime | None:
    """None unless it is a date with a year."""
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    if found := _QUARTER.fullmatch(text):
        return datetime(int(found[1]), 3 * int(found[2]) - 2, 1)
    parts = _DAY_AND_MONTH.match(text)
    for pattern in () if parts else _OTHER_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(text, pattern)
    with suppress(ValueError, OverflowError), warnings.catch_warnings(action="ignore"):
        # It takes what is missing from the default, and swaps day and month where they do not fit.
        moment = parser.parse(text, default=datetime(4, 1, 1), dayfirst=bool(parts and day_first))
        is_swapped = parts and day_first is not None and moment.day != int(parts[1 if day_first else 3])
        return None if moment.year == 4 or is_swapped else moment
    return None


def _order(texts: Sequence[str], where: Callable[[str], str], usual: bool | None) -> bool | None:
    """Whether the day comes before the month."""
    dates = [(int(found[1]), int(found[3]), text) for text in texts if (found := _DAY_AND_MONTH.match(text))]
    day_first, month_first = (next((text for a, b, text in dates if (a, b)[at] > 12), None) for at in (0, 1))
    if day_first and month_first:
        raise InputError(
            f"{where(day_first)}: {day_first!r} has the day first, and {month_first!r} the month. Write all "
            "the dates one way."
        )
    if day_first or month_first:
        return bool(day_first)
    if usual is None and (unclear := next((text for a, b, text in dates if a != b), None)):
        raise InputError(
            f"{where(unclear)}: {unclear!r} could have the day first or the month, and no other date tells. "
            "Set params.day_first to true or false."
        )
    return usual


@dataclass(frozen=True)
class Clock:
    """Position n is `origin + n * step`, in the `unit`. Weekdays leave out Saturday and Sunday."""

    unit: Literal["number", "second", "weekday", "month"]
    step: float = 1
    origin: float = 0
    day: int = 1  # Of the month, where the unit is that. 31 is any month's last.

    @classmethod
    def of(cls, times: Times, series: Array) -> "Clock":
        """The grid that most rows follow. `series` `[N]` tells which rows belong together."""
        clock, gaps = cls("second" if times.are_dates else "number"), _gaps(times.values, series)
        if not len(gaps):
            raise InputError("no series has two times, so there is nothing to learn from. Check params.time.")
        days, usual = (times.values // DAY).astype("datetime64[D]"), _commonest(gaps) / DAY
        if times.are_dates and usual > 27 and (gaps % (28 * DAY)).any():
            is_last = ((days + 1).astype("datetime64[M]") != days.astype("datetime64[M]")).all()
            day = int(_commonest((days - days.astype("datetime64[M]")).astype(int))) + 1
            clock = cls("month", day=31 if is_last else day)
        elif times.are_dates and usual == 1 and len(gaps) > 5 and np.is_busday(days).all():
            clock = cls("weekday")
        ticks = clock._ticks(times.values)
        gaps = _gaps(ticks, series)
        steps = [_commonest(gaps), *([gaps.min()] if np.mean(gaps == gaps.min()) > 0.05 else [])]
        if clock.unit == "second" and np.mean(gaps == steps[0]) < 0.9:  # A logger may drift by seconds.
            steps.insert(0, _ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / np.median(gaps))).argmin()])
            steps = steps[not 0.98 < steps[0] / np.median(gaps) < 1.02 :]
        clocks = [cls(clock.unit, float(step), float(ticks.min()), clock.day) for step in steps]
        return next((one for one in clocks if not one._strays(times.values).any()), clocks[0])

    def positions(self, times: Times, texts: Sequence[str], where: Where) -> Array:
        if times.are_dates == (self.unit == "number"):
            wanted = "numbers" if times.are_dates else "dates"
            raise InputError(f"{where(0)}: found the time {texts[0]!r}, and the training data had {wanted}.")
        if len(strays := np.flatnonzero(self._strays(times.values))):
            raise InputError(
                f"{where(strays[0])}: the rows are {self} apart from {self.written(0)} on, and "
                f"{texts[strays[0]]!r} falls between two. Rows like it: {len(strays):,}. Resample "
                "them evenly."
            )
        return np.rint((self._ticks(times.values) - self.origin) / self.step).astype(np.int64)

    def written(self, position: int, offset: float | None = None) -> str | float:
        """In ISO 8601, with no time of day where that is always midnight."""
        tick = self.origin + int(position) * self.step
        if self.unit == "number":
            return int(tick) if tick % 1 == 0 else float(f"{tick:.12g}")
        if self.unit == "weekday":
            return str(np.busday_offset(_EPOCH.date(), round(tick)))
        if self.unit == "month":
            year, month = divmod(round(tick) + 12 * _EPOCH.year, 12)
            return f"{year:04}-{month + 1:02}-{min(self.day, calendar.monthrange(year, month + 1)[1]):02}"
        moment = _EPOCH + timedelta(seconds=tick)
        if offset is not None:
            return moment.replace(tzinfo=UTC).astimezone(timezone(timedelta(seconds=offset))).isoformat(" ")
        return (
            moment.date().isoformat() if self.step % DAY == self.origin % DAY == 0 else moment.isoformat(" ")
        )

    def periods(self) -> dict[str, float]:
        """How many steps make up an hour, a day, a week and a year, as far as each is two or more."""
        lengths = {
            "number": {},
            "second": {"hour": 3600, "day": DAY, "week": 7 * DAY, "year": 365.25 * DAY},
            "weekday": {"day": 1, "week": 5, "year": 365.25 * 5 / 7},
            "month": {"year": 12},
        }[self.unit]
        return {name: length / self.step for name, length in lengths.items() if length >= 2 * self.step}  # type: ignore[attr-defined]

    def _ticks(self, values: Array) -> Array:
        if self.unit in ("number", "second"):
            return values
        days = (values // DAY).astype("datetime64[D]")
        if self.unit == "month":
            return days.astype("datetime64[M]").astype(np.float64)
        return np.asarray(np.busday_count(_EPOCH.date(), days) - 0.5 * ~np.is_busday(days))

    def _strays(self, values: Array) -> Array:
        steps = (self._ticks(values) - self.origin) / self.step
        return np.asarray(np.abs(steps - np.rint(steps)) > (_LATE if self.unit != "month" else 0))

    def __str__(self) -> str:
        sizes = {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60} if self.unit == "second" else {}
        unit, size = next(((name, n) for name, n in sizes.items() if self.step % n == 0), (self.unit, 1))
        return f"{self.step / size:g}" + ("" if unit == "number" else f" {unit}{'s' * (self.step != size)}")


def _gaps(values: Array, series: Array) -> Array:
    order = np.lexsort((values, series))
    gaps = np.diff(values[order])[np.diff(series[order]) == 0].round(6)
    return np.asarray(gaps[gaps > 0])


def _commonest(values: Array) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])
