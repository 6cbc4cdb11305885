"""Reading CSV, TSV and lexicons."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, tee
from pathlib import Path

from seqyard.data.files import read_lines
from seqyard.data.names import suffix_of
from seqyard.data.reading import note, note_loss, refuse_to_guess
from seqyard.data.tables.cells import Grid, Layout, Row, is_number
from seqyard.errors import InputError
from seqyard.spelling import set_option

_LINES_SNIFFED = 200
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs"}
_EXCELS_HINT = re.compile(r'"?sep=(.)"?[,;\t]*', re.I)


def read_delimited(path: Path, layout: Layout, fewest_columns: int) -> Grid:
    lines = read_lines(path, layout.encoding, longest=layout.longest)
    return delimited_grid(str(path), lines, layout, fewest_columns, is_csv=suffix_of(path) == ".csv")


def delimited_grid(
    name: str, lines: Iterator[str], layout: Layout, fewest_columns: int, is_csv: bool
) -> Grid:
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), layout.longest))
    head = list(islice(lines, _LINES_SNIFFED))
    separator = layout.separator
    if head and (hint := _EXCELS_HINT.fullmatch(head[0])):
        separator, head[0] = separator or hint[1], ""
    lines = chain(head, lines)

    if layout.lexicon:
        return Grid(_entries(name, lines, separator), by_hand=False)
    separator = separator or (_sniffed(name, head, fewest_columns) if is_csv else "\t")
    quoting = True if is_csv and layout.quoting is None else layout.quoting
    can_quote = len(separator) == 1 and separator not in '"\r\n'
    if quoting and not can_quote:
        raise InputError(
            f"params.separator should be one character for {name}, and no quote mark or line end; "
            f"found {separator!r}."
        )
    if quoting:
        rows = _quoted(name, lines, separator, spaced=_is_spaced(head, separator))
    elif quoting is None and can_quote:
        rows = _perhaps_quoted(name, lines, separator)
    else:
        rows = _plain(lines, separator)
    return Grid(rows, separator=separator)


def _plain(lines: Iterable[str], separator: str, start: int = 1) -> Iterator[Row]:
    for number, line in enumerate(lines, start):
        cells = line.split(separator)
        if cells[0].strip() or "".join(cells).strip():
            yield number, cells


def _quoted(
    name: str, lines: Iterable[str], separator: str, start: int = 1, spaced: bool = False
) -> Iterator[Row]:
    ended = (f"{line}\n" for line in lines)
    reader = csv.reader(ended, delimiter=separator, strict=True, skipinitialspace=spaced)
    number = start
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield number, cells
            number = start + reader.line_num
    except csv.Error as error:
        cause = "a carriage return stands outside quote marks" if "new-line" in str(error) else error
        raise InputError(
            f"{name}, line {number}: not valid CSV ({cause}). Check its quote marks, "
            "or set params.quoting to false if they are data."
        ) from None


def _perhaps_quoted(name: str, lines: Iterator[str], separator: str) -> Iterator[Row]:
    """Both readings agree up to the first quote mark, so the choice waits until there is one."""
    bare_rows, width = False, 0
    for number, line in enumerate(lines, 1):
        if '"' in line:
            ahead, rest = tee(chain([line], lines))
            quoted = _is_quoted(name, ahead, separator, bare_rows, width)
            del ahead  # Or `tee` would keep every line for it.
            yield from _quoted(name, rest, separator, number) if quoted else _plain(rest, separator, number)
            return
        cells = line.split(separator)
        if cells[0].strip() or "".join(cells).strip():
            bare_rows, width = bare_rows or _has_bare_text(cells), len(cells)
            yield number, cells


def _is_quoted(name: str, lines: Iterator[str], separator: str, bare_rows: bool, width: int) -> bool:
    """Whether a TSV's quote marks are a writer's. A sentence may be a quotation, so that takes proof.

    Every mark must be where a CSV writer would put it. Then the proof is a doubled mark, rows that
    are even only if a cell may hold the separator or a line end, or marks round every text in the file.
    `bare_rows` and `width` tell of the lines before these, which had no marks.
    """
    mark = re.escape(separator)
    cell = re.compile(rf'(?:^|(?<={mark}))(?:"(?:[^"]|"")*+"|[^"{mark}]*+)(?={mark}|\Z)')
    doubled = enclosing = full_rows = False
    plain_widths, quoted_widths = {width} - {0}, {width} - {0}
    wrapped, example = 0, ""
    for line in lines:
        parts, marks = [line], line.count('"')
        while marks % 2 and len(parts) < 10_000 and (more := next(lines, None)) is not None:
            parts.append(more)
            marks += more.count('"')
        record = "\n".join(parts)
        cells = cell.findall(record)
        if separator.join(cells) != record:
            if wrapped > 1 and not bare_rows:
                break
            return False
        insides = [text[1:-1] for text in cells if text.startswith('"')]
        wrapped += len(insides)
        example = example or next((repr(text) for text in cells if text.startswith('"')), "")
        doubled |= any('""' in text for text in insides)
        enclosing |= any(separator in text or "\n" in text for text in insides)
        bare_rows = bare_rows or _has_bare_text(cells)
        full_rows |= bool(insides) and len(cells) > 1
        if record.strip():
            plain_widths.update(part.count(separator) + 1 for part in parts if part.strip())
            quoted_widths.add(len(cells))
    else:
        evener = len(plain_widths) - len(quoted_widths)
        all_wrapped = full_rows and not bare_rows
        if enclosing and evener <= 0:
            return False  # Stray marks that happen to pair up, as in a file of one token a line
        if evener > 0 or doubled or all_wrapped:
            note(f"{name}: its cells are quoted, as in a CSV file")
            return True
    refuse_to_guess(
        f"{name}: quote marks stand round some cells, such as {example[:40]}. "
        "Set params.quoting to true if they only wrap the cells, or to false if they are part of the text."
    )
    return False


def _has_bare_text(cells: list[str]) -> bool:
    """Writers that quote every text leave numbers bare, and a title may have been typed in later."""
    filled = [cell for cell in cells if cell.strip()]
    return len(filled) > 1 and any(cell[0] != '"' and not is_number(cell) for cell in filled)


def _entries(name: str, lines: Iterable[str], separator: str | None) -> Iterator[Row]:
    comments = 0
    for number, line in enumerate(lines, 1):
        if line.startswith(";;;"):  # As in CMUdict
            comments += 1
        elif line.strip():
            yield number, line.strip().split(separator, 1)
    if comments:
        note_loss(f"{name}: lines passed over as comments, for beginning with ;;;: {comments:,}")


def _sniffed(name: str, head: list[str], fewest_columns: int) -> str:
    """The separator that parts the most rows, and of those the one that parts them most evenly."""

    def fit(separator: str) -> tuple[int, int, int]:
        rows = _first_rows(head, separator, _is_spaced(head, separator))
        parted = Counter(len(cells) for cells in rows if len(cells) > 1)
        marks = sum(cell.count('"') for cells in rows for cell in cells)  # A wrong separator leaves more.
        return parted.total(), max(parted.values(), default=0), -marks

    fits = {separator: fit(separator) for separator in _SEPARATORS}
    parted, *_ = best = max(fits.values())
    if not parted or (fewest_columns == 1 and 2 * parted <= len(_first_rows(head, ","))):
        return ","
    first, *others = [separator for separator in fits if fits[separator] == best]
    if others:
        raise InputError(
            f"{name}: both {_SEPARATORS[first]} ({first!r}) and {_SEPARATORS[others[0]]} ({others[0]!r}) "
            f"part its rows into columns. Say which is meant, "
            f"as in {set_option({'params.separator': others[0]})}."
        )
    return first


def _first_rows(head: list[str], separator: str, spaced: bool = False) -> list[list[str]]:
    """The rows, as far as the lines are valid CSV with this separator."""
    rows = []
    with suppress(csv.Error):
        for cells in csv.reader(head, delimiter=separator, strict=True, skipinitialspace=spaced):
            if len(cells) > 1 or "".join(cells).strip():
                rows.append(cells)
    return rows


def _is_spaced(head: list[str], separator: str) -> bool:
    """Whether it was typed as `a, "b, c"`, where the space would otherwise make the quote marks data."""
    parted = [line for line in head if separator in line]
    return (
        separator != " "
        and any(f'{separator} "' in line for line in parted)
        and all(f"{separator} " in line for line in parted)
        and len(_first_rows(head, separator, True)) >= len(_first_rows(head, separator))
    )
