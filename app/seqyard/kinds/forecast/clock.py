"""The regular grid of times on which a table's rows lie."""

import calendar
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, date, timedelta, timezone
from typing import Any, Literal

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.values import Where
from seqyard.data.values.periods import period_label
from seqyard.data.values.times import DAY, EPOCH, Times, TimeStyle
from seqyard.errors import InputError
from seqyard.kinds.forecast.closures import closed_slots

YEAR = 365.25 * DAY
_ROUND_STEPS = np.array(
    [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, DAY]
)
_LATE = 0.2  # The share of a step by which a reading may miss its time
_FURTHEST = 2**31 - 2**20  # A model takes positions as int32, and counts on from them.
_SPARSEST = 50  # Steps for each row, beyond which no closure is looked for
_PLAIN = TimeStyle()


@dataclass(frozen=True)
class Clock:
    """Step n is at `origin + n * step`, in the `unit`. Weekdays leave out Saturday and Sunday.

    A position counts the steps, less those that are closed, such as Sundays or nights.
    """

    unit: Literal["number", "second", "weekday", "month"]
    step: float = 1
    origin: float = 0
    day: int = 1  # Of the month, where the unit is that. 31 is any month's last.
    open: Sequence[int] = ()  # Which steps of the first `cycle` occur, if not all do. They are in local time.

    @classmethod
    def of(cls, times: Times, series: Array, has_value: Array) -> "Clock":
        """The grid that most rows follow. `series` `[N]` tells which rows belong together."""
        clock = cls.through(times.values, series, times.style.are_dates)
        local = clock if times.style.offset is None else cls.through(times.local, series, True)
        if local.cycle > 1 and not local._strays(times.local).any():
            steps = local._steps(times.local[has_value])
            if len(steps) and np.ptp(steps) < _SPARSEST * len(steps):
                closed = closed_slots(steps, local.cycle, local.steps_a_day)
                local = replace(local, open=np.flatnonzero(~closed).tolist() if closed.any() else ())
        is_daily = (clock.unit, clock.step) == ("second", DAY) and len(gaps_of(times.values, series)) > 5
        if is_daily and len(local.open) in (0, 5) and np.is_busday(_days(times.values)).all():
            return cls("weekday", 1.0, float(cls("weekday")._ticks(times.values).min()))
        return local if local.open else clock

    @classmethod
    def through(cls, values: Array, series: Array, are_dates: bool) -> "Clock":
        """A grid with no closures."""
        clock, gaps = cls("second" if are_dates else "number"), gaps_of(values, series)
        if not len(gaps):
            raise InputError("no series has two times, so there is nothing to learn from. Check params.time.")
        if are_dates and _commonest(gaps) > 27 * DAY and (gaps % (28 * DAY)).any():
            days = _days(values)
            is_last = ((days + 1).astype("datetime64[M]") != days.astype("datetime64[M]")).all()
            day = int(_commonest((days - days.astype("datetime64[M]")).astype(int))) + 1
            clock = cls("month", day=31 if is_last else day)
        ticks = clock._ticks(values)
        gaps = gaps_of(ticks, series)
        steps = [_commonest(gaps), *([gaps.min()] if np.mean(gaps == gaps.min()) > 0.05 else [])]
        if clock.unit == "second" and np.mean(gaps == steps[0]) < 0.9:  # A logger may drift by seconds.
            steps.insert(0, _ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / np.median(gaps))).argmin()])
            steps = steps[not 0.98 < steps[0] / np.median(gaps) < 1.02 :]
            if steps[0] < 7 * DAY and not (gaps % DAY).any():  # Such as Mondays and Thursdays
                steps.append(DAY)
        clocks = [cls(clock.unit, float(step), float(ticks.min()), clock.day) for step in steps]
        return next((one for one in clocks if not one._strays(values).any()), clocks[0])

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "open" or value}

    @property
    def cycle(self) -> int:
        """The steps after which closures repeat: those of a week, or of a year of months; or else 1."""
        if self.unit == "second":
            return round(7 * DAY / self.step) if self.step >= 60 and DAY % self.step == 0 else 1
        length = {"month": 12, "weekday": 5, "number": 1}[self.unit]
        return round(length / self.step) if self.unit != "number" and length % self.step == 0 else 1

    @property
    def cycle_name(self) -> str:
        return "year" if self.unit == "month" else "week"

    @property
    def slots(self) -> int:
        """The positions in a cycle."""
        return len(self.open) or self.cycle

    @property
    def steps_a_day(self) -> int:
        return self.cycle // 7 if self.unit == "second" and self.cycle > 1 else 1

    @property
    def length(self) -> float:
        """About how long a step is, in seconds or as a plain number."""
        return self.step * {"weekday": DAY, "month": YEAR / 12}.get(self.unit, 1)

    @property
    def shortest_gap(self) -> int:
        """The steps between the nearest two positions."""
        return int(np.diff(self.open, append=self.open[0] + self.cycle).min()) if self.open else 1

    def positions(self, times: Times, cell: Where) -> tuple[Array, Array]:
        """Each time's position, and whether it is closed. `cell` gives a row's place and its time."""
        values = times.local if self.open else times.values
        if len(strays := np.flatnonzero(self._strays(values))):
            raise InputError(
                f"{cell(strays[0])} falls between two steps: the rows are {self} apart from "
                f"{self.written(0)} on. Rows like it: {len(strays):,}. Resample them evenly."
            )
        if len(far := np.flatnonzero(np.abs(self._ticks(values) - self.origin) / self.step > _FURTHEST)):
            raise InputError(
                f"{cell(far[0])} is over {_FURTHEST:,} steps of {self} from {self.written(0)}. Check it."
            )
        steps = self._steps(values)
        if not self.open:
            return steps, np.zeros(len(steps), bool)
        cycles, slots = np.divmod(steps, self.cycle)
        return cycles * len(self.open) + np.searchsorted(self.open, slots), ~np.isin(slots, self.open)

    def position_near(self, seconds: float) -> int:
        """One that is within a cycle of that time."""
        steps = (float(self._ticks(np.array([seconds]))[0]) - self.origin) / self.step
        return round(steps * self.slots / self.cycle)

    def steps_at(self, positions: Array) -> Array:
        """The steps from the origin, closed ones included."""
        if not self.open:
            return positions
        cycles, ranks = np.divmod(positions, len(self.open))
        return np.asarray(cycles * self.cycle + np.take(self.open, ranks))

    def written(self, position: int, style: TimeStyle = _PLAIN) -> str | float:
        """In ISO 8601, with no time of day if that is always midnight; or with the `style`'s label."""
        tick = self.origin + int(self.steps_at(np.int64(position))) * self.step  # type: ignore[arg-type]
        if self.unit == "number":
            return int(tick) if tick % 1 == 0 else float(f"{tick:.12g}")
        try:
            text = self._iso(tick, style.offset)
        except (OverflowError, ValueError):
            raise InputError(
                "the forecast would run past the year 9999, which is the last that a date can have. Check "
                "the table's latest time: 9999-12-31 often stands for an unknown date."
            ) from None
        return period_label(date.fromisoformat(text), style.label, style.weeks) if style.label else text

    def periods(self) -> dict[str, float]:
        """How many positions make up an hour, a day, a week and a year, as far as each is two or more."""
        if self.open and self.unit == "month":
            counts = {"year": float(len(self.open))}
        elif self.open:
            hours, days = np.unique(np.array(self.open) % self.steps_a_day, return_counts=True)
            counts = {"day": len(hours)} if days.min() == days.max() else {}
            counts |= {"week": len(self.open), "year": len(self.open) * 365.25 / 7}
        else:
            lengths: dict[str, dict[str, float]] = {
                "number": {},
                "second": {"hour": 3600, "day": DAY, "week": 7 * DAY, "year": YEAR},
                "weekday": {"day": 1, "week": 5, "year": 365.25 * 5 / 7},
                "month": {"year": 12},
            }
            counts = {name: length / self.step for name, length in lengths[self.unit].items()}
        return {name: float(count) for name, count in counts.items() if count >= 2}

    def _iso(self, tick: float, offset: float | None) -> str:
        if self.unit == "weekday":
            return str(date.fromisoformat(str(np.busday_offset(EPOCH.date(), round(tick)))))
        if self.unit == "month":
            year, month = divmod(round(tick) + 12 * EPOCH.year, 12)
            return str(date(year, month + 1, min(self.day, calendar.monthrange(year, month + 1)[1])))
        moment = EPOCH + timedelta(seconds=tick)
        if offset is not None:
            zone = timezone(timedelta(seconds=offset))
            return moment.replace(tzinfo=zone if self.open else UTC).astimezone(zone).isoformat(" ")
        return str(moment.date() if self.step % DAY == self.origin % DAY == 0 else moment)

    def _ticks(self, values: Array) -> Array:
        if self.unit in ("number", "second"):
            return values
        days = _days(values)
        if self.unit == "month":
            return days.astype("datetime64[M]").astype(np.float64)
        return np.asarray(np.busday_count(EPOCH.date(), days) - 0.5 * ~np.is_busday(days))

    def _steps(self, values: Array) -> Array:
        return np.asarray(np.rint((self._ticks(values) - self.origin) / self.step), np.int64)

    def _strays(self, values: Array) -> Array:
        steps = (self._ticks(values) - self.origin) / self.step
        return np.asarray(np.abs(steps - np.rint(steps)) > (_LATE if self.unit != "month" else 0))

    def __str__(self) -> str:
        sizes = {"week": 7 * DAY, "day": DAY, "hour": 3600, "minute": 60} if self.unit == "second" else {}
        unit, size = next(((name, n) for name, n in sizes.items() if self.step % n == 0), (self.unit, 1))
        return f"{self.step / size:g}" + ("" if unit == "number" else f" {unit}{'s' * (self.step != size)}")


def gaps_of(values: Array, series: Array) -> Array:
    """Between each time and the next one of its series."""
    order = np.lexsort((values, series))
    gaps = np.diff(values[order])[np.diff(series[order]) == 0].round(6)
    return np.asarray(gaps[gaps > 0])


def _days(seconds: Array) -> Array:
    return np.asarray((seconds // DAY).astype("datetime64[D]"))


def _commonest(values: Array) -> float:
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[counts.argmax()])
