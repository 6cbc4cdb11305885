"""Finding the year in dates such as 1/28/62, 15-01-01 and Jan-59, and giving it its century."""

import re
from collections.abc import Sequence
from datetime import date
from itertools import pairwise

import numpy as np

from seqyard.data.values import Where
from seqyard.errors import InputError

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_THREE_NUMBERS = re.compile(r"(\d\d?)([./-]) ?(\d\d?)\2 ?(\d\d)(?![\d:])")
_YEAR_LAST = re.compile(
    rf"(?P<start>\d\d?(?:st|nd|rd|th)?[ ./-]*{_MONTH}[ ,/'-]*|{_MONTH}[ /-]?\d\d?(?:st|nd|rd|th)?[ ,/'-]+)"
    r"(?P<year>\d\d)(?P<rest>([ ,T]+\d\d?(:| ?[ap]m).*)?)",
    re.I,
)
_MONTH_AND_YEAR = re.compile(rf"({_MONTH}|0?[1-9](?=[/-])|1[0-2](?=[/-]))[ /'-]*(\d\d)", re.I)
_YEARS_AHEAD = 2  # A table may go on into the future, with its covariates or its fiscal years.


def full_years(years: Sequence[int], cell: Where, near: int | None) -> list[int]:
    """Two-digit `years` in the shortest span that holds them. Other years stay as they are.

    The span ends within 50 years of `near`, or without that, as late as it can while being in the past.
    """
    if not (short := sorted({year for year in years if year < 100})):
        return list(years)
    gaps = np.diff(short, append=short[0] + 100)
    if (gaps == gaps.max()).sum() > 1:
        raise InputError(
            f"{cell(years.index(short[0]))} could be in either of two centuries. Write the years with "
            "four digits."
        )
    last = short[gaps.argmax()]
    near = max((year for year in years if year >= 100), default=near)
    limit = date.today().year + _YEARS_AHEAD if near is None else near + 50
    end = limit - (limit - last) % 100
    return [year if year >= 100 else end - (last - year) % 100 for year in years]


def is_year_first(
    texts: Sequence[str], cell: Where, day_first: bool | None, usual: bool | None
) -> bool | None:
    """Whether 15-01-02 is in 2015. None if no date is of that form. `texts` are in the file's order."""
    found = {at: match for at, text in enumerate(texts) if (match := _THREE_NUMBERS.match(text))}
    if not found:
        return None
    triples = list(dict.fromkeys((int(one[1]), int(one[3]), int(one[4])) for one in found.values()))
    at, example = next(iter(found.items()))
    first = None if day_first or len(example[1]) == 1 else _days(triples)
    orders = [[(c, b, a) for a, b, c in triples], [(c, a, b) for a, b, c in triples]]
    lasts = [days for days in map(_days, orders[day_first is False :]) if days is not None]
    if first is None or not lasts:
        return first is not None
    disorder, evenness = _disorder(first), _evenness(first)
    last_disorder, last_evenness = min(map(_disorder, lasts)), max(map(_evenness, lasts))
    if max(evenness, last_evenness) > max(0.6, 2 * min(evenness, last_evenness)):
        return evenness > last_evenness
    # Day-first dates that were sorted as text are in order if their days are taken for years.
    may_be_days = len(starts := {triple[0] for triple in triples}) > 20 and max(starts) <= 31
    if last_disorder < min(0.1, disorder / 2) or (disorder < min(0.1, last_disorder / 2) and not may_be_days):
        return disorder < last_disorder
    if usual is None and day_first is None and example[2] == "-":
        raise InputError(
            f"{cell(at)} could have the year first or last, and the other dates do not tell. Write the years "
            "with four digits, or set params.day_first to true if the day comes first."
        )
    return bool(usual)


def with_centuries(texts: Sequence[str], cell: Where, year_first: bool | None, near: int | None) -> list[str]:
    """`texts`, with every two-digit year written in full."""
    _require_years(texts, cell)
    found = {at: parts for at, text in enumerate(texts) if (parts := _around_year(text, year_first))}
    rows, written = list(found), list(texts)
    years = full_years([year for _, year, _ in found.values()], lambda at: cell(rows[at]), near)
    for (at, (before, _, after)), year in zip(found.items(), years, strict=True):
        written[at] = f"{before}{year}{after}"
    return written


def _around_year(text: str, year_first: bool | None) -> tuple[str, int, str] | None:
    """A two-digit year, with what is to stand before and after it."""
    if found := _THREE_NUMBERS.match(text):
        if year_first:
            return "", int(found[1]), f"-{found[3]:0>2}-{found[4]}{text[found.end() :]}"
        return text[: found.start(4)], int(found[4]), text[found.end() :]
    if found := _YEAR_LAST.fullmatch(text):
        return found["start"].replace("'", " "), int(found["year"]), found["rest"]
    if found := _MONTH_AND_YEAR.fullmatch(text):
        return (
            ("", int(found[2]), f"-{found[1]:0>2}")
            if found[1].isdigit()
            else (f"{found[1]} ", int(found[2]), "")
        )
    return None


def _require_years(texts: Sequence[str], cell: Where) -> None:
    """Jan-24 followed by Jan-25 and Jan-26, and later by Feb-01, has a day where the year should be."""
    found = [match for text in texts if (match := _MONTH_AND_YEAR.fullmatch(text))]
    same_month = sum(a[1] == b[1] for a, b in pairwise(found))
    if len(found) < len(texts) or len({one[1] for one in found}) == 1 or 2 * same_month <= len(found):
        return
    if all(1 <= int(one[2]) <= 31 for one in found):
        raise InputError(f"{cell(0)} seems to be a month and a day. Write the year too, with four digits.")


def _days(dates: Sequence[tuple[int, int, int]]) -> list[int] | None:
    """The day numbers of (two-digit year, month, day), or None if one is no date."""
    years = sorted({year for year, _, _ in dates})
    last = years[np.diff(years, append=years[0] + 100).argmax()]
    try:
        return [date(2000 + last - (last - year) % 100, month, day).toordinal() for year, month, day in dates]
    except ValueError:
        return None


def _disorder(days: Sequence[int]) -> float:
    """The share of the rows that go against the others' direction."""
    forward = int((np.diff(days) > 0).sum())
    return min(forward, len(days) - 1 - forward) / len(days)


def _evenness(days: Sequence[int]) -> float:
    """About 1 for evenly spaced days, and near 0 for clusters with long gaps between them."""
    gaps = np.diff(np.sort(days))
    return min(1, float(np.median(gaps) / gaps.mean())) if len(gaps) else 1
