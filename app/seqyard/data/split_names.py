"""Which split a name tells, and when it only seems to."""

import re
from collections.abc import Sequence
from pathlib import Path

from seqyard.data.names import is_about_data, is_table, suffix_of, unpacked

EVAL = "eval"  # Not a split: it is validation where there is no other.
SPLIT_OF_WORD = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["eval", "evaluation"], EVAL),
}
_PLAIN_TEXT = ("", ".txt", ".text", ".tokens", ".raw")
_ARRAYS = (".npy", ".npz", ".h5", ".tfrecord", ".tfrecords")
_BESIDE_TEXTS = ("vocab", "requirements")
_FILLERS = {"set", "data", "split", "part", "shard", "of"}
_TITLE_WORDS = {"the", "a", "an", "of", "on", "to", "and", "from", "for", "with", "at", "by"}


def splits_in_name(path: Path) -> list[str]:
    """Every split whose word is in the name."""
    splits = {SPLIT_OF_WORD[word] for word in _words(path.name) if word in SPLIT_OF_WORD}
    return sorted(splits - {EVAL} or splits)


def is_bare(path: Path) -> bool:
    """Whether the name says a split and nothing else, as `test`, `dev-set` and `train-01.txt` do."""
    is_chapter = path.name[:1].isdigit()
    return len(splits_in_name(path)) == 1 and not is_chapter and not set(_other_words(path)) - _FILLERS


def is_plain_text(path: Path) -> bool:
    return suffix_of(path) in _PLAIN_TEXT


def is_data(path: Path) -> bool:
    """Whether the suffix is one that data has, and source code has not."""
    return is_plain_text(path) or is_table(path) or suffix_of(path) in _ARRAYS


def reads_as_title(path: Path) -> bool:
    """As `the-last-train.txt` and `A Test of Courage.txt` do."""
    words = _other_words(path)
    return not is_bare(path) and ("the" in words or (len(words) > 1 and bool(_TITLE_WORDS & set(words))))


def says_validation(path: Path) -> bool:
    """As `my_valid.txt` does. Titles seldom end in such a word."""
    return any(SPLIT_OF_WORD.get(word) == "valid" for word in _words(unpacked(path).stem)[-1:])


def files_naming_splits(files: Sequence[Path]) -> list[Path]:
    """Of texts that lie together, those that are named for a split, unlike `night-train.txt` among books."""
    data = [file for file in files if is_data(file) and not is_about_data(file)]
    data = [file for file in data if not file.name.startswith(_BESIDE_TEXTS)]
    splits_of_stem: dict[tuple[str, ...], set[tuple[str, ...]]] = {}
    for file in data:
        splits_of_stem.setdefault(_other_words(file), set()).add(tuple(splits_in_name(file)))
    among_books = any(not splits_in_name(file) for file in data)

    def names_a_split(file: Path) -> bool:
        has_twin = len(splits_of_stem[_other_words(file)]) > 1  # As wiki_train.txt has in wiki_test.txt
        dotted = any(part in SPLIT_OF_WORD for part in file.name.lower().split(".")[1:])  # ptb.train.txt
        if is_bare(file) or has_twin or dotted:
            return True
        return says_validation(file) or not (among_books or reads_as_title(file))

    return [file for file in data if splits_in_name(file) and names_a_split(file)]


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\x00-\x7f]+", name)]


def _other_words(path: Path) -> tuple[str, ...]:
    """The words of a name, less those of splits, shards and formats."""
    name = re.sub(r"\d+-of-\d+(-[0-9a-f]{8,})?", "", unpacked(path).name)
    suffix = suffix_of(path)[1:] if is_data(path) else None
    return tuple(word for word in _words(name) if word not in SPLIT_OF_WORD and word != suffix)
