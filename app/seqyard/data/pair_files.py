"""Reading `(source, target)` pairs from tables or from parallel files."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, zip_longest
from pathlib import Path

from seqyard.data.chat_files import chat_pairs, open_chats
from seqyard.data.files import read_lines
from seqyard.data.names import is_table, join_shards, suffix_of, unpacked
from seqyard.data.reading import chosen_columns, listed, refuse_to_guess
from seqyard.data.split_names import splits_in_name
from seqyard.data.tables.cells import LONGEST_TABLE_LINE, Layout
from seqyard.data.tables.columns import Choice, Request
from seqyard.data.tables.records import Paths, Placed, as_files, spaced, tables_of, values_of
from seqyard.data.tables.table import SOURCE_WORDS, TARGET_WORDS
from seqyard.errors import InputError
from seqyard.spelling import option, set_option, split_option

JOINER = "_joiner"  # In `ReadLog.columns`: what stands between the columns of a source


def read_pairs(
    paths: Paths,
    source: Choice = None,
    target: Choice = None,
    *,
    header: bool | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    quoting: bool | None = None,
    lexicon: bool = False,
    sheet: int | str | None = None,
    joiner: str = " ",
    features: Choice = None,
) -> Iterator[Placed]:
    """The pairs in tables of any format that `read_table` reads, or in files whose lines are parallel.

    `source` and `target` choose a table's columns, by name or by number from 1, or parallel files,
    by a word in their names such as `de`. A list of columns is joined by `joiner`. In a `lexicon`,
    a line's first word is the source, and the rest the target. With the column or columns of a table's
    `features`, each pair has those as a third text. Of a chat, the source is the list of messages before the
    last answer, which is the target.
    """
    files = as_files(paths)
    if not files:
        raise InputError(f"there are no pairs to read. Give a file or a folder with {option('data')}.")
    layout = Layout(header, separator, encoding, quoting, lexicon, sheet)
    wholes = join_shards(files)
    if _are_tables(files, wholes, layout):
        if features is None and (first := open_chats(files[0], layout, source, target)):
            return chain(
                chat_pairs(*first), *(_more_chats(file, layout, source, target) for file in files[1:])
            )
        return _from_tables(files, source, target, layout, joiner, features)
    if features is not None:
        raise InputError(
            f"params.features names a table's column, and these files are parallel: {listed(files)}."
        )
    if len(wholes) == 1:  # Such as train.1 and train.2
        wholes = {file: [file] for file in files}
    by_name = {unpacked(whole): shards for whole, shards in wholes.items()}
    sources, targets = (by_name[side] for side in _sides([unpacked(w) for w in wholes], source, target))
    if len(sources) != len(targets):
        raise InputError(
            f"the sources are in {listed(sources)} and the targets in {listed(targets)}. "
            "Parallel files need the same number of shards on each side."
        )
    return (pair for shards in zip(sources, targets, strict=True) for pair in _parallel(*shards, encoding))


def joined(values: Iterable[str | None], joiner: str) -> str:
    return joiner.join(value.strip() for value in values if value and value.strip())


def _are_tables(files: list[Path], wholes: dict[Path, list[Path]], layout: Layout) -> bool:
    """Whether `files` follow one another, rather than stand side by side."""
    if len(files) == 1 or layout.lexicon:
        return True
    if all(map(is_table, files)):
        # Not if they are one table twice, as train.csv and train.tsv are.
        return len({unpacked(whole).with_suffix("") for whole in wholes}) == len(wholes)
    # Other files have to be shards, or alike and in a split's folder or a glob; and they need columns.
    alike = len(set(map(suffix_of, files))) == 1 and not any(map(splits_in_name, files))
    firsts = (next((line for line in _lines(file, layout.encoding) if line.strip()), None) for file in files)
    return (len(wholes) == 1 or alike) and all((layout.separator or "\t") in line for line in firsts if line)


def _more_chats(file: Path, layout: Layout, source: Choice, target: Choice) -> Iterator[Placed]:
    """A file that follows one of chats may have plain pairs."""
    found = open_chats(file, layout, source, target)
    yield from chat_pairs(*found) if found else _from_tables([file], source, target, layout, " ", None)


def _from_tables(
    files: list[Path], source: Choice, target: Choice, layout: Layout, joiner: str, features: Choice
) -> Iterator[Placed]:
    more = {} if features is None else {"features": features}
    request = Request(
        {"source": source, "target": target, **more},
        {"source": SOURCE_WORDS, "target": TARGET_WORDS},
        joins=True,
        if_narrow="If each line is a word, a space and the rest, as in a pronouncing dictionary, add "
        f"{set_option({'params.lexicon': True})}.",
    )
    for table, places in tables_of(files, layout, request, "a pair"):
        file, cut, flat = table.path, len(places["source"]), places["source"] + places["target"]
        if cut > 1:
            chosen_columns().setdefault(JOINER, joiner)
        end, flat = len(flat), flat + places.get("features", [])
        for number, values in values_of(
            table, flat, required=(slice(cut), slice(cut, end)), lists=bool(more)
        ):
            if len(values) > 2:
                cells = list(map(spaced, values))
                values = [joined(cells[:cut], joiner), joined(cells[cut:end], joiner)]
                values += [joined(cells[end:], ";")] if more else []
            yield Placed.at(file, number, *values)


def _sides(files: list[Path], source: Choice, target: Choice) -> tuple[Path, Path]:
    """Which of `files` holds the sources, and which the targets."""
    names = listed(files)
    unclear = InputError(
        f"there are {len(files)} candidates for one split: {names}. Choose a table with "
        f"{split_option('SPLIT')}, or two parallel files by a word in their names, as in "
        f"{set_option({'params.source': 'de', 'params.target': 'en'})}."
    )
    words = {file: set(re.findall(r"[^\W_]+", file.name.lower())) for file in files}
    common = set.intersection(*words.values())

    def pick(side: str, word: Choice, usual: tuple[str, ...]) -> Path | None:
        wanted = set(usual) if word is None else {str(word).lower()}
        found = [f for f in files if f.suffix[1:].lower() in wanted] or [
            f for f in files if (words[f] - common) & wanted
        ]
        if word is not None and len(found) != 1:
            raise InputError(
                f"params.{side} is {word!r}, which should be in the name of just one of: {names}."
            )
        return found[0] if len(found) == 1 else None

    if any(map(is_table, files)):
        raise unclear
    left, right = pick("source", source, SOURCE_WORDS), pick("target", target, TARGET_WORDS)
    others = [file for file in files if file not in (left, right)]
    if (None in (left, right) and len(files) > 2) or (left and left == right):
        raise unclear
    if not left and not right:
        if files[0].stem != files[1].stem:
            raise unclear
        first, second = sorted(file.suffix[1:] for file in files)
        others.sort(key=lambda file: file.suffix)
        refuse_to_guess(
            f"the names {names} do not tell which file is the source. "
            f"Add {set_option({'params.source': first})} or {set_option({'params.source': second})}."
        )
    return left or others.pop(0), right or others.pop(0)


def _parallel(source: Path, target: Path, encoding: str) -> Iterator[Placed]:
    file = str(source)
    for number, (left, right) in enumerate(
        zip_longest(_lines(source, encoding), _lines(target, encoding)), 1
    ):
        if left is not None and right is not None:
            yield Placed.at(file, number, left, right)
        elif (left or right or "").strip():  # Blank lines at the end of one file shift nothing.
            counts = [sum(1 for _ in _lines(path, encoding)) for path in (source, target)]
            raise InputError(
                f"{source} has {counts[0]} lines and {target} has {counts[1]}, "
                f"so line {min(counts) + 1} has no partner. Parallel files need one line each for every pair."
            )


def _lines(path: Path, encoding: str) -> Iterator[str]:
    return read_lines(path, encoding, longest=LONGEST_TABLE_LINE)
