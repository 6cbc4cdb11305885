"""fastText's format: a text on each line, with words such as `__label__baking` for its labels."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from seqyard.data.files import read_lines
from seqyard.data.names import is_table, suffix_of
from seqyard.data.reading import note_loss
from seqyard.data.tables.cells import LONGEST_TABLE_LINE
from seqyard.data.tables.records import Placed

FASTTEXT = "_fasttext"  # In `ReadLog.columns` if a file had this format
LABEL_WORD = r"(?:^|\s)__label__\S+"  # Valid for RE2 too, since a SavedModel uses it
_LABEL = re.compile(
    r"(?<!\S)__label__(\S+?)(?:\s*,)?(?!\S)"
)  # fastText's own examples have a comma after it.
_LINES_LOOKED_AT = 20


def is_fasttext(file: Path, encoding: str) -> bool:
    """A table may hold such labels too. It has a header, or a separator within what would be the label."""
    if is_table(file) and suffix_of(file) not in (".csv", ".tsv"):
        return False
    lines = list(islice(filter(str.strip, _lines(file, encoding)), _LINES_LOOKED_AT))
    labelled = [bool((found := _LABEL.search(line)) and not re.search("[,;]", found[1])) for line in lines]
    return 2 * sum(labelled) > len(lines) and (labelled[0] or not re.search("[\t,;]", lines[0]))


def read_fasttext(file: Path, encoding: str) -> Iterator[Placed]:
    unlabelled = []
    for number, line in enumerate(_lines(file, encoding), 1):
        if labels := _LABEL.findall(line):
            yield Placed.at(file, number, _LABEL.sub("", line).strip(), list(dict.fromkeys(labels)))
        elif line.strip():
            unlabelled.append(number)
    if unlabelled:
        note_loss(
            f"{file}: lines left out for no label: {len(unlabelled):,}, the first at line {unlabelled[0]}"
        )


def _lines(file: Path, encoding: str) -> Iterator[str]:
    return read_lines(file, encoding, longest=LONGEST_TABLE_LINE)
