"""Reading CoNLL and CoNLL-U: a token and its columns on each line, and a blank line after a sentence."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, groupby, islice
from pathlib import Path

from seqyard.data.files import read_lines
from seqyard.data.reading import chosen_columns, listed, note
from seqyard.data.tables.cells import Layout, Row
from seqyard.data.tables.columns import Column
from seqyard.data.tables.records import Placed
from seqyard.errors import InputError

TOKEN_WORDS = ("tokens", "words", "token", "word", "form", "text", "sentence", "source")
TAG_WORDS = ("tags", "ner_tags", "labels", "tag", "label", "ner", "slots", "upos", "target")
SPAN_TAG = re.compile(r"O|[BIESLUM]([-_].+)?")

_CONLLU = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_NO_WORD = re.compile(r"\d+[-.]\d+")  # The id of a multiword token, or of an empty node
_COMMENT = re.compile(r"# *[\w.:-]+( [\w.:-]+)? ?= |# new(doc|par)\b")
_CHOSEN = "_conll"  # In `ReadLog.columns`: the first file's width, and the places of its tokens and tags
_SENTENCES_COMPARED = 500


def read_conll(path: Path, source: Column | None, target: Column | None, layout: Layout) -> Iterator[Placed]:
    lines = enumerate(read_lines(path, layout.encoding, longest=layout.longest), 1)
    blocks = (
        list(block) for is_filled, block in groupby(lines, lambda line: bool(line[1].strip())) if is_filled
    )
    first = list(islice(blocks, _SENTENCES_COMPARED))
    plain = [line for block in first for _, line in block if not line.startswith(("#", "-DOCSTART-"))]
    if not plain:
        return
    separator = layout.separator or (
        "\t" if all("\t" in line.lstrip("\t").rstrip() for line in plain[:3]) else None
    )
    width = len(_cells(next((line for line in plain if line[0] != " "), plain[0]), separator))
    names = _header(_cells(plain[0], separator), layout.header, [source, target])
    head = list(filter(None, (_rows(block, separator, width, names) for block in first)))
    is_numbered = bool(head) and all(_counts_up(rows) for rows in head[:5])
    known = names or (_CONLLU if is_numbered and width == len(_CONLLU) else ())
    token, tag = _places(
        path, [cells for rows in head for _, cells in rows], width, known, is_numbered, source, target
    )
    for rows in chain(head, (_rows(block, separator, width, names) for block in blocks)):
        words = [
            (number, cells) for number, cells in rows if not (is_numbered and _NO_WORD.fullmatch(cells[0]))
        ]
        for number, cells in words:
            if len(cells) != width or not (cells[token] and cells[tag]):
                raise InputError(
                    f"{path}, line {number}: wanted {width} columns with a token and a tag, as on the first "
                    f"lines; found {listed(map(repr, cells))}."
                )
        if words:
            yield Placed.at(path, words[0][0], *([cells[at] for _, cells in words] for at in (token, tag)))


def _cells(line: str, separator: str | None) -> list[str]:
    """Only ASCII's white space parts columns, as another space may be a token or within one."""
    line = line.rstrip(" \t")
    parts = line.split(separator) if separator else re.split(r"[ \t]+", line.lstrip(" \t"))
    return [part.strip(" ") or part[:1] for part in parts]


def _rows(
    block: Sequence[tuple[int, str]], separator: str | None, width: int, names: Sequence[str]
) -> list[Row]:
    """`#` and `#tbt` are tokens too, so a comment has to look like one, or lack a token's columns."""
    rows: list[Row] = []
    for number, line in block:
        cells = _cells(line, separator)
        if separator is None and line[0] == " " and len(cells) == width - 1:  # The token is a space.
            cells = [" ", *cells]
        is_comment = not rows and line[0] == "#" and (len(cells) != width or _COMMENT.match(line))
        if not is_comment and not line.startswith("-DOCSTART-") and [cell.lower() for cell in cells] != names:
            rows.append((number, cells))
    return rows


def _header(cells: Sequence[str], header: bool | None, asked: Sequence[Column | None]) -> list[str]:
    names = [cell.lower() for cell in cells]
    usual = {
        *TOKEN_WORDS,
        *TAG_WORDS,
        "pos",
        *(str(column).lower() for column in asked if isinstance(column, str)),
    }
    return names if header or (header is None and len(usual & set(names)) >= 2) else []


def _counts_up(rows: Sequence[Row]) -> bool:
    ids = [cells[0] for _, cells in rows if not _NO_WORD.fullmatch(cells[0])]
    return len(rows[0][1]) > 2 and any(ids == [str(n + start) for n in range(len(ids))] for start in (0, 1))


def _places(
    path: Path,
    rows: Sequence[Sequence[str]],
    width: int,
    names: Sequence[str],
    is_numbered: bool,
    source: Column | None,
    target: Column | None,
) -> tuple[int, int]:
    """Tags are in the last column that marks spans, or else the last. Tokens are in the first other."""
    if width < 2:
        raise InputError(f"{path}: found one column, and wanted a token and its tag on each line.")
    chosen, columns = chosen_columns(), list(zip(*(row for row in rows if len(row) == width), strict=True))
    if not names and source is target is None and chosen.get(_CHOSEN, [0])[0] == width:
        return chosen[_CHOSEN][1], chosen[_CHOSEN][2]

    def place(role: str, column: Column | None, usual: Sequence[str], otherwise: int) -> int:
        if column is None:
            return next((names.index(name) for name in usual if name in names), otherwise)
        if str(column).lower() in names:
            return names.index(str(column).lower())
        if str(column).isdecimal() and 1 <= int(column) <= width:
            return int(column) - 1
        raise InputError(
            f"{path}: params.{role} is {column!r}, and the columns are "
            f"{listed(names, 12) or f'1 to {width}'}."
        )

    spans = [
        at
        for at, column in enumerate(columns)
        if len(set(column)) > 1 and all(map(SPAN_TAG.fullmatch, column))
    ]
    # After a token's number, further columns of spans hold those that are nested in the first.
    tag = place("target", target, TAG_WORDS, spans[0 if is_numbered else -1] if spans else width - 1)
    token = place("source", source, TOKEN_WORDS, next(at for at in range(is_numbered, width) if at != tag))
    if columns and set(columns[tag]) == {"_"}:
        raise InputError(
            f"{path}: column {tag + 1} holds no tags, only '_'. Choose another with params.target."
        )
    if _CHOSEN not in chosen or chosen[_CHOSEN][0] != width:
        titles = [names[at].upper() if names else f"column {at + 1}" for at in (token, tag)]
        note(f"Columns of {path}: source = {titles[0]}, target = {titles[1]}, of {width}")
    chosen.setdefault(_CHOSEN, [width, token, tag])
    return token, tag
