"""Reading labels as people write them: Billing and billing, 1 and 1.0, a|b, {a, b} or [0, 1, 0]."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from numbers import Real

from seqyard.data.reading import has_first_rules
from seqyard.data.values.numbers import Numeral, is_missing_number, is_number

Given = str | tuple[str, ...]  # A cell's text, or the items of a list in their order

_PLAIN = str.maketrans(
    dict.fromkeys("\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}\N{SOFT HYPHEN}", "")
    | {"\N{RIGHT SINGLE QUOTATION MARK}": "'", "\N{EN DASH}": "-", "\N{MINUS SIGN}": "-"}
)
_FULL_STOP = re.compile(r"(?<=[^\W\d])\.$")
_WHOLE = re.compile(r"\+?(-?\d+)(\.0*)?")
_FLAGS = {"1": True, "true": True, "0": False, "false": False}
_NO_NUMBER = {"na", "n/a", "nan", "null", "?", "<na>"}
_SHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)")
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|\((.*)\)|set\(()\)")
_ITEM = re.compile(r"""\s*+(?:'([^']*+)'|"([^"]*+)"|([^,]++))""")

_SEPARATORS = (",", "|", ";", "#")
_WEAK_SEPARATORS = ("/", "+", "&", " ")  # Names often hold these, as "very good" and "R&D" do.


def as_label(value: object) -> str:
    """Its text, with single spaces. A missing value is empty, and a stored number stays a `Numeral`."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())
    return Numeral(text) if isinstance(value, Numeral | Real) else text


def label_key(label: str) -> str:
    """What the spellings of one label share.

    Case, spacing, the width of letters and a last full stop do not count. 1.0 is 1, but 01 is a code.
    """
    text = as_label(unicodedata.normalize("NFKC", label).translate(_PLAIN)).casefold()
    text = _FULL_STOP.sub("", text)
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def commonest_spellings(labels: Iterable[str]) -> dict[str, str]:
    """From each label as it is spelt to that label's commonest spelling."""
    counts = Counter(labels)
    best: dict[str, str] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        best.setdefault(label_key(label), label)
    return {label: best[label_key(label)] for label in counts}


def missing_labels(labels: Collection[str]) -> list[str]:
    """Those that stand for no value. NA does among numbers, but among words it may be North America."""
    errors = {label for label in labels if _SHEET_ERROR.fullmatch(label)}
    others = {label for label in labels if label not in errors and label_key(label) not in _FLAGS}
    words = {label for label in others if not is_number(label)}
    return sorted(errors | words if set(map(label_key, words)) <= _NO_NUMBER else errors)


def as_flags(given: Given) -> list[bool] | None:
    """The yes or no at each place of `[0, 1, 0]`, `0 1 0` or `[False, True]`. None for any other cell."""
    if isinstance(given, str):
        if is_number(given):  # Such as 0,1
            return None
        given = tuple(re.findall(r"[^\s,;|()\[\]{}]+", given))
    keys = list(map(label_key, given))
    return [_FLAGS[key] for key in keys] if keys and all(key in _FLAGS for key in keys) else None


def multi_hot_length(cells: Iterable[Given]) -> int | None:
    """The number of places, if the cells hold a 0 or a 1 for each label, and are not lists of ids."""
    lengths, repeats = Counter[int](), False
    for cell in filter(None, cells):
        if (flags := as_flags(cell)) is None:
            return None
        lengths[len(flags)] += 1
        repeats = repeats or len(set(flags)) < len(flags)  # A list of ids names none twice.
    length = max(lengths, key=lengths.__getitem__, default=0)
    return length if length > 1 and (repeats or len(lengths) == 1) else None


def bracketed_items(cell: str) -> list[str] | None:
    """The items of `[a, b]`, `('a', 'b')` or `{a,b}`. None for any other cell."""
    if not (found := _BRACKETED.fullmatch(cell)):
        return None
    items = ("".join(item).strip() for item in _ITEM.findall("".join(found.groups(""))))
    return list(filter(None, items))


def split_labels(cell: str, separator: str, may_end_labels: bool = False) -> list[str]:
    """If the separator `may_end_labels`, `C##Java` is `C#` and `Java`, and `C#` is whole."""
    if _SHEET_ERROR.fullmatch(cell) and not has_first_rules():
        return [cell]
    mark = re.escape(separator)
    parts = re.split(rf"{mark}(?!{mark}|$)", cell) if may_end_labels else cell.split(separator)
    return [part.strip() for part in parts if part.strip()]


def ends_labels(separator: str, cells: Collection[str]) -> bool:
    """Whether the separator is also the end of some labels, as in `C#` and `C++`."""
    return separator in ("#", "+") and len({cell.endswith(separator) for cell in cells if cell}) == 2


def separator_in(cells: Sequence[str], weak: bool = True) -> str | None:
    """The mark between several labels in a cell. The proof is that the parts also occur alone.

    Most of them must. For a `weak` mark, which is also common within names, all must.
    """
    distinct = set(cells) - {""}
    if all(is_number(cell) or is_missing_number(cell) for cell in distinct):
        return None  # A comma or a space is then part of a number.
    for mark in (*_SEPARATORS, *(_WEAK_SEPARATORS if weak else ())):
        may_end = ends_labels(mark, distinct)
        split = [list(map(label_key, split_labels(cell, mark, may_end))) for cell in distinct]
        alone = {labels[0] for labels in split if len(labels) == 1}
        joined = [labels for labels in split if len(labels) > 1]
        parts = {label for labels in joined for label in labels}
        if mark in _SEPARATORS and 2 * len(parts & alone) > len(parts):
            return mark
        if mark in _WEAK_SEPARATORS and len(joined) > 1 and parts <= alone:
            return mark
    return None
