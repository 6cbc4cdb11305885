"""Finding the columns of a table that hold the time, and joining a time that is spread over several."""

import re
from collections.abc import Sequence

from seqyard.data.reading import listed
from seqyard.data.tables.table import folded
from seqyard.data.values.times import are_digit_dates, from_serial, is_date, parse_time
from seqyard.errors import InputError
from seqyard.kinds.forecast.cells import Cells

_TIME_WORDS = (
    "timestamp",
    "datetime",
    "date",
    "ds",
    "time",
    "period",
    "month",
    "week",
    "day",
    "year",
    "step",
    "t",
)
_PART = re.compile(
    r"(iso|epi|mmwr|fiscal|financial|calendar)?"
    r"(?P<part>year|yr|fy|quarter|qtr|month|week|wk|day|hour|hr|minute|weekday)(no|num|number)?"
)
_SHORT = {"yr": "year", "fy": "year", "qtr": "quarter", "wk": "week", "hr": "hour"}
_YEAR_AND_WEEK = re.compile(r"(iso|epi)?(year|yr|yyyy)(week|wk|ww|month|mm|quarter)")
_YEAR_AND_QUARTER = re.compile(r"20\d\d[1-4]")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:\d\d)?( ?[AaPp][Mm])?")


def time_columns(cells: Cells, free: Sequence[str]) -> list[str]:
    """Those of the columns `free` that hold the time."""
    dated = [name for name in free if not cells.holds_numbers(name) and _holds_dates(cells.columns[name])]
    if dated and parse_time(dated[0]):
        raise InputError(f"{cells.where()}: its first row is no header. Add one, or set params.header=false.")
    parts = {part: name for name in reversed(free) if (part := _part(name))}
    dated = [name for name in dated if name != parts.get("year")]  # FY24 may have its quarter beside it.
    dated = dated or [name for name in free if _holds_digit_dates(cells.columns[name])]
    if dated:
        # A plain date comes before a period such as FY24 Q1.
        first = min(
            dated,
            key=lambda name: (
                not parse_time(cells.first(name)),
                (*_TIME_WORDS, folded(name)).index(folded(name)),
            ),
        )
        hours = [name for name in free if _TIME_OF_DAY.fullmatch(cells.first(name))]
        if "hour" in parts and _tells_apart(cells, first, parts["hour"]):
            hours.append(parts["hour"])
        return [first, *(hours[:1] if ":" not in cells.first(first) else [])]
    if "year" in parts and len(names := _calendar_columns(cells, parts)) > 1:
        return names
    named = {folded(name): name for name in free}
    found = [name for name in free if _YEAR_AND_WEEK.fullmatch(_letters(name))]
    found += [named[word] for word in _TIME_WORDS if word in named]
    if found := found or [parts[part] for part in ("quarter", "year") if part in parts]:
        return found[:1]
    raise InputError(
        f"{cells.where()}: no column holds dates among {listed(map(repr, free), 20)}. Name the one that "
        "holds the time, or counts the steps, in params.time."
    )


def repeats_the_time(cells: Cells, name: str) -> bool:
    """Whether it is a column such as `year` or `week`, which nobody wants forecast."""
    part, parts = _part(name), set(map(_part, cells.columns))
    is_whole = all(map(str.isdecimal, filter(None, cells.columns[name])))
    return bool(part) and is_whole and (part != "day" or "month" in parts)


def time_texts(cells: Cells, names: Sequence[str], may_be_dates: bool) -> list[str]:
    """Each row's time as one text, such as 2024-W05 or 2024-1-31 14:00."""
    columns = [cells.columns[name] for name in cells.names(names, "time")]
    # Five digits that all end in 1 to 4 are a year and a quarter.
    if (
        may_be_dates
        and re.search("date|datum", folded(names[0]))
        and not all(map(_YEAR_AND_QUARTER.fullmatch, columns[0]))
    ):
        columns[0] = list(map(from_serial, columns[0]))
    parts = dict(zip(map(_part, names), columns, strict=True))
    if len(names) == 1:
        return columns[0]
    if len(parts) < len(names) or None in parts or "year" not in parts:
        first = columns[0][0]
        if len(names) == 2 and _part(names[1]) == "hour":
            return [f"{day} {hour}{':00' * hour.isdecimal()}" for day, hour in zip(*columns, strict=True)]
        return list(
            map(("-" if first.isdecimal() and len(first) == 4 else " ").join, zip(*columns, strict=True))
        )
    year = next(name for name in names if _part(name) == "year")
    is_fiscal = (
        _letters(year).startswith(("fiscal", "financial", "fy")) or not parts["year"][0][:4].isdecimal()
    )
    for part, letter in (("week", "W"), ("quarter", "Q")):
        if parts.keys() == {"year", part}:
            return [
                f"{'FY' * (is_fiscal and year.isdecimal())}{year} {letter * number.isdecimal()}{number}"
                for year, number in zip(_whole(parts["year"]), _whole(parts[part]), strict=True)
            ]
    order = [part for part in ("year", "month", "day", "hour", "minute") if part in parts]
    if is_fiscal or len(order) < len(parts) or "month" not in parts:
        raise InputError(
            f"{cells.where()}: cannot tell a date from the columns {listed(map(repr, names))}. Add a "
            "column of dates, or name a year with its week or its quarter in params.time."
        )
    form = "{}-{}-{} {}:{:0>2}" if "hour" in parts and "day" in parts else "-".join(["{}"] * len(order))
    return [form.format(*row, 0) for row in zip(*(_whole(parts[part]) for part in order), strict=True)]


def _calendar_columns(cells: Cells, parts: dict[str, str]) -> list[str]:
    """The year, and the finest of its parts that the table has."""
    if {"month", "day"} <= parts.keys():
        wanted = ["month", "day", *(["hour", "minute"] if "hour" in parts else [])]
    elif "week" in parts and (len(set(cells.columns[parts["week"]])) > 6 or "month" not in parts):
        wanted = ["week"] * (len(cells.first(parts["week"])) < 6)  # 202405 has its year already.
    else:
        wanted = ["month" if "month" in parts else "quarter"]
    return [parts[part] for part in ("year", *wanted) if part in parts]


def _holds_dates(column: Sequence[str]) -> bool:
    """One cell is not enough to tell, since an age of 5-14 could be May 2014."""
    texts = list(filter(None, dict.fromkeys(column)))[:20]
    return sum(map(is_date, texts)) > 0.7 * len(texts)


def _holds_digit_dates(column: Sequence[str]) -> bool:
    return len(texts := list(set(column))) > 3 and are_digit_dates(texts)


def _tells_apart(cells: Cells, dates: str, hours: str) -> bool:
    return len(set(cells.joined([dates, hours], "time"))) > 2 * len(set(cells.columns[dates]))


def _whole(texts: Sequence[str]) -> list[str]:
    return [text.removesuffix(".0") for text in texts]


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", folded(name))


def _part(name: str) -> str | None:
    found = _PART.fullmatch(_letters(name))
    return _SHORT.get(found["part"], found["part"]) if found else None
