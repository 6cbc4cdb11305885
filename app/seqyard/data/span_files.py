"""Reading texts with spans by character offset, as doccano, spaCy, Prodigy and Label Studio write them."""

import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

import regex

from seqyard.data.conll import TAG_WORDS, TOKEN_WORDS
from seqyard.data.files import NO_CHARACTER
from seqyard.data.reading import chosen_columns, listed, note, note_loss
from seqyard.data.tables.cells import ABSENT, as_list, as_text, flattened, is_blank, is_missing
from seqyard.data.tables.columns import HEADER, Column
from seqyard.data.tables.records import Placed
from seqyard.data.tables.table import Table, folded
from seqyard.errors import InputError
from seqyard.text.words import UNSPACED

SPAN_WORDS = ("spans", "entities", "ents", "annotations", "completions", "label", "labels")
_TEXT_WORDS = ("text", "data", "content", "sentence", "document", "source_text", "source", "body")
_STARTS = ("start_char", "start_offset", "char_start", "start", "begin", "startOffset", "start_index")
_ENDS = ("end_char", "end_offset", "char_end", "end", "endOffset", "end_index")
_LABELS = ("label", "labels", "entity_group", "entity_type", "entity", "tag", "type")
_NOT_SPANS = ("tokens", "predictions", "drafts")  # Other columns with offsets
_NOT_ACCEPTED = ("reject", "ignore")  # Prodigy's answers
_ABOUT_A_ROW = re.compile(r"_.*|(.*_)?(id|at|time)|annotator|answer")
_LISTS_THINGS = re.compile(r"\s*(\[\s*[\[({\]]|\{)")
_IN_WORD = regex.compile(rf"[^\P{{L}}{UNSPACED}\p{{Hangul}}]{{2}}|\d\d|.\p{{M}}")  # The two sides of a place


def _utf16_units(character: str) -> int:
    return 1 + (character > "\uffff")


# What offsets may count, from a character to its size. A browser counts as JavaScript does.
_CHARACTERS, _BYTES = "characters", "bytes"
_COUNTINGS: dict[str, Callable[[str], int]] = {
    _CHARACTERS: lambda _: 1,
    "UTF-16 units": _utf16_units,
    "CRLF as one character": lambda character: character != "\r",
    "UTF-16 units, and CRLF as one": lambda character: _utf16_units(character) * (character != "\r"),
    _BYTES: lambda character: len(character.encode()),
}


class SpannedText(Placed):
    """`(text, spans)`, where a span is `(start, end, label)`."""

    where: str


class _Span(NamedTuple):
    start: int
    end: int
    label: str
    quoted: str | None  # Its text, if the file repeats that


class _Text(NamedTuple):
    number: int
    text: str
    spans: list[_Span]


def span_column(table: Table, target: Column | None) -> Column | None:
    """The column that holds spans, unless the table has none or has a tag for each token too."""
    records = [_record(table, cells) for _, cells in table.head]
    names = list(dict.fromkeys(name for record in records for name in record))
    if target is not None:
        names = [name for at, name in enumerate(names, 1) if folded(target) in (folded(name), str(at))]
    elif records and _has_token_tags(records[0]):
        return None
    names = _usual_first([name for name in names if name not in _NOT_SPANS], SPAN_WORDS)
    filled = (name for name in names if any(_holds_spans(record.get(name)) for record in records))
    empty = (name for name in names if name in SPAN_WORDS and _lists_nothing([r.get(name) for r in records]))
    has_text = any(isinstance(record.get("text"), str) for record in records)
    return next(filled, None) or (next(empty, None) if has_text else None)


def read_spans(table: Table, source: Column | None, target: Column) -> Iterator[SpannedText]:
    """It reads the whole table first, since all of its rows tell what their offsets count."""
    source = _text_column(table, source, target)
    chosen = chosen_columns()
    if "source" not in chosen:
        chosen |= {"source": source, "target": target, HEADER: table.names or [""] * table.width}
        note(f"Columns of {table.path}: source = {source}, target = {target}, as spans by character offset")
    for number, text, spans in _in_characters(table, list(_texts(table, source, target))):
        example = SpannedText.at(table.path, number, text, [span[:3] for span in spans])
        assert isinstance(example, SpannedText)
        example.where = table.where(number)
        yield example


def _record(table: Table, cells: Sequence[Any]) -> dict[Column, Any]:
    """By the columns' names, or else their numbers. An object's keys are columns too, as in `data.text`."""
    named = zip(table.names, cells, strict=False) if table.names else enumerate(cells, 1)
    record: dict[Column, Any] = {}
    for name, cell in named:
        if isinstance(cell, dict) and table.names:
            record.update(flattened(cell, f"{name}.").items())
        elif cell is not ABSENT:
            record[name] = cell
    return record


def _usual_first(names: Sequence[Column], usual: Sequence[str]) -> list[Column]:
    return sorted(names, key=lambda name: [*usual, _last_key(name)].index(_last_key(name)))


def _last_key(name: Column) -> str:
    return folded(name).rpartition(".")[2]


def _has_token_tags(record: Mapping[Column, Any]) -> bool:
    def counts(usual: Sequence[str]) -> set[int]:
        cells = (cell for name, cell in record.items() if folded(name) in usual and not _holds_spans(cell))
        return {
            len(as_text(cell).split() if as_list(cell) is None else as_list(cell) or ()) for cell in cells
        }

    return bool((counts(TOKEN_WORDS) & counts(TAG_WORDS)) - {0, 1})


def _text_column(table: Table, source: Column | None, target: Column) -> Column:
    first = _record(table, table.head[0][1])
    if source is not None:
        names = [name for at, name in enumerate(first, 1) if folded(source) in (folded(name), str(at))]
    else:
        names = [name for name, cell in first.items() if type(cell) is str and name != target]
        names = [name for name in names if str(name).startswith("data.")] or names  # Label Studio's
        usual = [name for name in _usual_first(names, _TEXT_WORDS) if _last_key(name) in _TEXT_WORDS]
        names = usual[:1] or [name for name in names if not _ABOUT_A_ROW.fullmatch(_last_key(name))]
    if len(names) != 1:
        raise InputError(
            f"{table.where()}: the spans are under '{target}', and the columns are "
            f"{listed(map(repr, first), 12)}. Name the one that holds the text in params.source."
        )
    return names[0]


def _texts(table: Table, source: Column, target: Column) -> Iterator[_Text]:
    left_out: dict[str, list[int]] = {}
    for number, cells in table.rows:
        record = _record(table, cells)
        text, items = record.get(source), _items(record.get(target))
        if items is None:
            raise InputError(f"{table.where(number)}: wanted a list of spans; found {record[target]!r:.60}.")
        is_label_studio = str(source).startswith("data.") and target in ("annotations", "completions")
        if record.get("answer") in _NOT_ACCEPTED:
            left_out.setdefault("being rejected or ignored", []).append(number)
        elif is_label_studio and _annotation(items) is None:
            left_out.setdefault("having no annotation", []).append(number)
        elif is_missing(text) and not items:
            left_out.setdefault("having no text", []).append(number)
        elif not isinstance(text, str) or NO_CHARACTER.search(text):
            raise InputError(f"{table.where(number)}: wanted text under '{source}'; found {text!a:.60}.")
        else:
            try:
                yield _Text(number, str(text), _spans(items))
            except ValueError as error:
                raise InputError(f"{table.where(number)}: {error}") from None
    for cause, numbers in left_out.items():
        first = f"{table.grid.unit} {numbers[0]}"
        note_loss(f"{table.path}: rows left out for {cause}: {len(numbers):,}, the first at {first}")


def _items(cell: Any) -> list[Any] | None:
    """What a cell lists, also if it is written as JSON or Python, or wrapped in spaCy's `entities`."""
    if is_blank(cell) or is_missing(cell):
        return []
    if isinstance(cell, str) and _LISTS_THINGS.match(cell):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError):
                return _items(parse(cell))
    if isinstance(cell, dict):
        return _items(cell["entities"]) if "entities" in cell else None
    return list(cell) if isinstance(cell, list | tuple) else None


def _lists_nothing(cells: Sequence[Any]) -> bool:
    return all(_items(cell) == [] for cell in cells) and not all(map(is_blank, cells))


def _holds_spans(cell: Any) -> bool:
    with suppress(ValueError):
        return bool(_spans((_items(cell) or [])[:1]))
    return False


def _annotation(items: Sequence[Any]) -> Mapping[str, Any] | None:
    """Of a Label Studio task's annotations, the ground truth or else the last. A skipped one is none."""
    done = [one for one in items if isinstance(one, dict) and not one.get("was_cancelled")]
    return max(reversed(done), key=lambda one: bool(one.get("ground_truth")), default=None)


def _spans(items: Sequence[Any]) -> list[_Span]:
    if items and isinstance(items[0], dict) and "result" in items[0]:
        items = (_annotation(items) or {}).get("result") or []
    spans = []
    for item in items:
        if isinstance(item, dict) and (
            "from_name" in item or "from_id" in item
        ):  # One of Label Studio's results
            item = item.get("value") if item.get("type") == "labels" else None
        if item is not None and not (isinstance(item, dict) and item.get("answer") in _NOT_ACCEPTED):
            spans += _spans_of(item)
    return spans


def _spans_of(item: Any) -> list[_Span]:
    """One for each label, of which Label Studio has a list."""
    start = end = labels = quoted = None
    if isinstance(item, dict):
        start, end, labels = (
            next((item[k] for k in keys if k in item), None) for keys in (_STARTS, _ENDS, _LABELS)
        )
        quoted = item["text"] if isinstance(item.get("text"), str) else None
    elif isinstance(item, list | tuple) and len(item) == 3:
        start, end, labels = item
    names = [as_text(label) for label in (labels if isinstance(labels, list) else [labels])]
    offsets = [re.fullmatch(r"(-?\d{1,12})(\.0)?", str(offset)) for offset in (start, end)]
    if not (offsets[0] and offsets[1] and all(map(str.strip, names))):
        raise ValueError(f"wanted a span with its start, its end and its label; found {item!r:.80}.")
    return [_Span(int(offsets[0][1]), int(offsets[1][1]), name, quoted) for name in names]


def _in_characters(table: Table, texts: Sequence[_Text]) -> Iterator[_Text]:
    """Each text gets the counting under which its spans fit best, or if several do, the whole table's."""
    readings = [_readings(one) for one in texts]
    certain = (one for one, own in zip(texts, readings, strict=True) if _is_certain(own))
    seen = {one.text[span.start : span.end].strip() for one in certain for span in one.spans}
    fits = [{name: _fit(one, seen) for name, one in own.items()} for own in readings]
    totals = {name: sum(sum(fit[name]) for fit in fits) for name in _COUNTINGS}
    usual, used = max(totals, key=totals.__getitem__), Counter[str]()
    for given, own, fit in zip(texts, readings, fits, strict=True):
        possible = (name for name in _COUNTINGS if name != _BYTES or name == usual)
        name = max(possible, key=lambda name: (fit[name][0], name == usual))
        used[name] += own[name] != given
        for span, as_given in zip(own[name].spans, given.spans, strict=True):
            if fault := _fault(given.text, span):
                raise InputError(
                    f"{table.where(given.number)}: the span {span.label} from {as_given.start} to "
                    f"{as_given.end} {fault}. Has the text been changed since it was labelled?"
                )
        yield own[name]
    for name, count in (+used).items():
        note(f"{table.path}: texts whose offsets count {name}: {count:,}")


def _readings(given: _Text) -> dict[str, _Text]:
    """For each counting, with offsets in characters. One that is within a character is -1."""
    if not given.spans or (given.text.isascii() and "\r" not in given.text):
        return dict.fromkeys(_COUNTINGS, given)
    readings = {}
    for name, size in _COUNTINGS.items():
        counts = list(accumulate(map(size, given.text), initial=0))
        places = {counts[at]: at for at in reversed(range(len(counts)))}
        spans = [s._replace(start=places.get(s.start, -1), end=places.get(s.end, -1)) for s in given.spans]
        readings[name] = given._replace(spans=spans)
    return readings


def _is_certain(readings: Mapping[str, _Text]) -> bool:
    """Whether the countings that tools use all agree."""
    return all(one == readings[_CHARACTERS] for name, one in readings.items() if name != _BYTES)


def _fit(reading: _Text, seen: set[str]) -> tuple[int, int]:
    """How many spans may be right, and how many are a text that is a span elsewhere."""
    text = reading.text
    sound = [span for span in reading.spans if not _fault(text, span)]
    whole = sum(not (_is_in_word(text, span.start) or _is_in_word(text, span.end)) for span in sound)
    return len(sound) + whole, sum(text[span.start : span.end] in seen for span in sound)


def _is_in_word(text: str, at: int) -> bool:
    return at > 0 and bool(_IN_WORD.match(text, at - 1))


def _fault(text: str, span: _Span) -> str | None:
    if not 0 <= span.start <= span.end <= len(text):
        return f"does not lie within the text's {len(text):,} characters"
    found = text[span.start : span.end]
    # Label Studio writes a line break as a backslash and an n.
    if (
        span.quoted is not None
        and len({"".join(one.replace("\\n", "").split()) for one in (found, span.quoted)}) > 1
    ):
        return f"is {found[:40]!r}, and the file says that it is {span.quoted[:40]!r}"
    return None
