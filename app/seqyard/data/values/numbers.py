"""Reading numbers as people write them: 1,234.5, 1.234,5 €, CHF 1'234.50, 12,34,567, (300) or 12%.

A cell such as 1.350 has two readings, so the decimal mark is decided from its whole column.
"""

import math
import re
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import filterfalse
from typing import Literal, NamedTuple

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.values import Where
from seqyard.errors import InputError

Mark = Literal[".", ","]

_MARKS: tuple[Mark, Mark] = (".", ",")
_NO_VALUE = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
_PLAIN = str.maketrans(
    dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}\N{FULLWIDTH HYPHEN-MINUS}", "-")
    | dict.fromkeys("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{FIGURE SPACE}", " ")
    | dict.fromkeys("'\N{RIGHT SINGLE QUOTATION MARK}\N{MODIFIER LETTER APOSTROPHE}", " ")
    | dict.fromkeys("\N{LEFT-TO-RIGHT MARK}\N{RIGHT-TO-LEFT MARK}\N{ARABIC LETTER MARK}", "")
)
_CURRENCY = (
    r"(?:US|CA|AU|NZ|HK|MX|NT|[ACRS])?\$|[£¥￥円元฿\u20a0-\u20c0]|kr\.?|Rs\.?|Rp|Fr\.|zł|Kč|Ft|lei"
    "|USD|EUR|GBP|JPY|CNY|INR|CHF|CAD|AUD|NZD|HKD|SGD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|KRW|RUB|TRY"
)
_UNIT = re.compile(rf"(?<!\d)(%|{_CURRENCY})|(%|{_CURRENCY})(?!\d)")
_SIGNED = re.compile(r"\((?P<bracketed>[^()]+)\)|(?P<trailed>[\d., ]*\d) ?-|(?P<sign>[-+]?) *(?P<rest>.+)")
_DIGITS = {
    mark: re.compile(
        rf"(?=\{mark}?\d)(\d*"
        rf"|[1-9]\d{{0,2}}(?P<group>[{other} ])(\d{{3}}(?P=group))*\d{{3}}"
        rf"|[1-9]\d?(?P<lakh>[{other} ])(\d\d(?P=lakh))+\d{{3}})"  # India writes 12,34,567.
        rf"(\{mark}(\d*|--?|\d{{3}}( \d{{3}})* \d{{1,3}}))?([eE][-+]?\d+)?"  # 12,- is 12,00.
    )
    for mark, other in (".,", ",.")
}
_TWO_READINGS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_POINT_UNITS = ("$", "US$", "USD", "£", "GBP", "¥", "￥", "₹", "INR")  # Written before an amount
_MANY = 30  # Distinct values. Rounding leaves one in ten with fewer decimals, so by then one would show.


class Numeral(str):
    """A number that its file stores as one, as JSON, Parquet and workbooks do. It is never ambiguous."""


class _Cell(NamedTuple):
    text: str
    with_point: float | None  # Its value if the point is the decimal mark
    with_comma: float | None

    @classmethod
    def of(cls, text: str) -> "_Cell":
        return cls(text, read_number(text, "."), read_number(text, ","))


def read_number(text: str, decimal: Mark = ".") -> float | None:
    """NaN for a missing value, and None for what is no finite number. 12% is 12."""
    decimal = "." if isinstance(text, Numeral) else decimal
    text = _UNIT.sub("", text.translate(_PLAIN), count=1).strip() if any(map(str.isdigit, text)) else text
    if text.translate(_PLAIN).strip().lower() in _NO_VALUE:
        return math.nan
    if not (signed := _SIGNED.fullmatch(text)):
        return None
    digits = (signed["bracketed"] or signed["trailed"] or signed["rest"]).strip()
    if not _DIGITS[decimal].fullmatch(digits):
        return None
    value = float(re.sub(rf"[^\deE+\-{decimal}]", "", digits.rstrip("-")).replace(",", "."))
    if not math.isfinite(value):
        return None
    return value if signed["sign"] in ("", "+") else -value


def is_number(text: str) -> bool:
    """With either decimal mark. A missing value is not a number."""
    return any((value := read_number(text, mark)) is not None and not math.isnan(value) for mark in _MARKS)


def is_missing_number(text: str) -> bool:
    return (value := read_number(text)) is not None and math.isnan(value)


def certain_mark(texts: Sequence[str]) -> Mark | None:
    """The decimal mark of the first cell that can be read with only one, such as 1,5 or 1.234.567."""
    for cell in map(_Cell.of, filterfalse(_TWO_READINGS.fullmatch, _with_marks(texts))):
        if (cell.with_point is None) != (cell.with_comma is None):
            return "," if cell.with_point is None else "."
    return None


def decimal_mark(
    texts: Sequence[str],
    where: Where,
    *,
    usual: Mark | None = None,
    sizes: Array | float | None = None,
    comma_likely: bool = False,
) -> Mark | None:
    """A column's decimal mark, or None if it makes no difference. Raises where the column does not tell.

    Args:
        usual: the mark of the table's other columns, or of the training data.
        sizes: about how large the training data's values were, for the column or for each cell.
        comma_likely: whether the file looks continental, as one with semicolons or 31.01.2024 does.
    """
    if (mark := certain_mark(texts)) or not any(_with_marks(texts)):
        return mark
    cells = [
        cell for cell in map(_Cell.of, set(texts)) if None not in cell and not is_missing_number(cell.text)
    ]
    unclear = {cell.text: cell[1:] for cell in cells if cell.with_point != cell.with_comma}
    if not unclear:
        return None
    rows = [row for row, text in enumerate(texts) if text in unclear]
    first = texts[rows[0]]
    shown: Mark = "." if "." in first else ","
    if other := next((text for text in unclear if shown not in text), None):
        raise _unclear(where(rows[0]), first, f", and the column also has {other!r}")
    fractions = np.abs(np.array([read_number(text, shown) for text in unclear], np.float64))
    plain = np.abs(np.array([cell.with_point for cell in cells if cell.text not in unclear], np.float64))
    by_column: Mark | None = ("," if shown == "." else ".") if _are_thousands(fractions, plain) else None
    by_size = None
    if sizes is not None:
        readings = np.array([unclear[texts[row]] for row in rows])  # [N, 2]
        by_size = _mark_by_size(readings, np.broadcast_to(sizes, len(texts))[rows])
    if by_column and by_size and by_column != by_size:
        raise _unclear(where(rows[0]), first)
    if mark := by_column or by_size:
        return mark
    if first.lstrip("-+( ").startswith(_POINT_UNITS) and shown == ",":
        return "."
    if usual:
        return usual
    if shown == "." and not comma_likely and "€" not in first and _are_fractions(fractions, plain):
        return "."
    raise _unclear(where(rows[0]), first)


def read_numbers(texts: Sequence[str], where: Where, decimal: Mark | None) -> Array:
    """`[N]`, with NaN where a value is missing."""
    if decimal != ",":
        with suppress(ValueError):
            values = np.array([text or "nan" for text in texts], np.float64)
            if not np.isinf(values).any():
                return values
    numbers = [read_number(text, decimal or ".") for text in texts]
    if None in numbers:
        text = texts[row := numbers.index(None)]
        if is_number(text):
            raise InputError(
                f"{where(row)}: {text!r} does not fit its column, whose decimal mark is {decimal or '.'!r}. "
                "Write all the numbers one way."
            )
        raise InputError(
            f"{where(row)}: wanted a number; found {text!r}. Leave a cell empty where there is no value."
        )
    return np.array(numbers, np.float64)


def require_one_unit(texts: Sequence[str], where: Where, groups: Sequence[Hashable] | None = None) -> None:
    """Raises for two currencies, or for 12% beside 0.12, among the cells of one of the `groups`."""
    if not _UNIT.search("\n".join(set(texts))):
        return
    firsts: dict[Hashable, dict[str, str]] = {}  # For each group, the first cell of each unit
    for row, text in enumerate(texts):
        unit = found[0] if (found := _UNIT.search(text)) else ""
        if not unit and not 0 < abs(read_number(text) or read_number(text, ",") or 0) <= 1:
            continue
        units = firsts.setdefault(None if groups is None else groups[row], {})
        units.setdefault(unit, text)
        if rivals := [units[one] for one in units if one != unit and ((one and unit) or one + unit == "%")]:
            raise InputError(
                f"{where(row)}: {text!r} and {rivals[0]!r} are in different units. Write the column in one."
            )


def _with_marks(texts: Sequence[str]) -> Iterator[str]:
    return (text for text in texts if ("." in text or "," in text) and not isinstance(text, Numeral))


def _mark_by_size(readings: Array, sizes: Array) -> Mark | None:
    """The two `readings` `[N, 2]` are 1,000 times apart, so at most one is within 10 times of `sizes`."""
    if not (known := sizes > 0).any():
        return None
    distances = np.median(np.abs(np.log10(np.abs(readings[known]) / sizes[known, None])), axis=0)
    return _MARKS[distances.argmin()] if distances.min() < 1 else None


def _are_thousands(fractions: Array, plain: Array) -> bool:
    """Whether the cells with a mark, here read as `fractions`, carry on where the `plain` ones end."""
    plain = plain[plain > 0]
    # Spanish and Polish leave four digits ungrouped.
    if not len(plain) or plain.max() >= (10_000 if fractions.min() >= 10 else 1000):
        return False
    is_nearer = np.median(plain) > math.sqrt(1000) * np.median(fractions)
    return bool(is_nearer or (min(len(plain), len(fractions)) >= _MANY and plain.max() >= 500))


def _are_fractions(fractions: Array, plain: Array) -> bool:
    """Programs write three decimals in every cell, or else leave out every trailing zero."""
    if not len(plain):
        return True
    has_trailing_zero = (np.rint(1000 * fractions) % 10 == 0).any()
    return bool(not has_trailing_zero and len(fractions) < _MANY and plain.max() <= 10 * fractions.max())


def _unclear(place: str, text: str, more: str = "") -> InputError:
    return InputError(
        f"{place}: {text!r} could be {read_number(text, '.'):g} or {read_number(text, ','):g}{more}. "
        "Set params.decimal to the decimal mark, '.' or ',', or write the numbers without thousands marks."
    )
