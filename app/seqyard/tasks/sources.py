"""Telling which of the `--data` paths belongs to which split."""

import re
from collections.abc import Iterable
from pathlib import Path

from seqyard.errors import InputError

_SPLIT_OF_WORD = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def find_sources(data: Iterable[str], unnamed: str | None = None) -> dict[str, list[str]]:
    """The absolute paths of each split, from folders, files and `SPLIT=FILE` entries.

    A file whose name tells no split belongs to `unnamed`, if that is given. A split has several
    files only if each is given as `SPLIT=FILE`, and such an entry overrides what names suggest.
    """
    stated: dict[str, list[Path]] = {}
    guessed: dict[str, list[Path]] = {}
    for entry in data:
        word, equals, rest = entry.partition("=")
        if equals and word in _SPLIT_OF_WORD:
            stated.setdefault(_SPLIT_OF_WORD[word], []).append(_existing(rest))
            continue
        path = _existing(entry)
        if path.is_dir():
            files = [file for file in sorted(path.glob("[!.]*")) if file.is_file()]
            pairs = [(split, file) for file in files for split in _splits_in_name(file)]
            if not pairs:
                raise InputError(
                    f"--data {entry}: no file in it has train, valid, val, dev or test in its name. "
                    "Name each file's split, as in --data train=FILE --data valid=FILE."
                )
        else:
            pairs = [(split, path) for split in _splits_in_name(path) or filter(None, [unnamed])]
            if not pairs:
                raise InputError(f"--data {entry}: its name tells no split. Write --data train={entry}.")
        for split, file in pairs:
            if file not in guessed.setdefault(split, []):
                guessed[split].append(file)

    claimed = {file for files in stated.values() for file in files}
    guessed = {s: [f for f in files if f not in claimed] for s, files in guessed.items() if s not in stated}
    _refuse_ambiguity(guessed)
    return {split: [str(file) for file in files] for split, files in (guessed | stated).items() if files}


def as_entries(sources: dict[str, list[str]]) -> tuple[str, ...]:
    """`--data` entries that give these sources again, from any working folder."""
    return tuple(f"{split}={path}" for split, paths in sources.items() for path in paths)


def entries_for(split: str, entries: Iterable[str]) -> list[str]:
    """Those of `as_entries` that one split needs, so that the other splits' files may be gone."""
    return [entry for entry in entries if entry.startswith(f"{split}=")]


def _refuse_ambiguity(guessed: dict[str, list[Path]]) -> None:
    for split, files in guessed.items():
        if len(files) > 1:
            raise InputError(
                f"there are {len(files)} candidates for the {split} split: {', '.join(map(str, files))}. "
                f"Choose with --data {split}=FILE."
            )
        if files and len(splits := _splits_in_name(files[0])) > 1:
            raise InputError(
                f"{files[0]} could be the {' or the '.join(splits)} split. Say which: --data {split}=FILE."
            )


def _existing(text: str) -> Path:
    path = Path(text).expanduser().absolute()
    if not text or not path.exists():
        raise InputError(f"the data file or folder {path} does not exist. Give its place with --data.")
    return path


def _splits_in_name(file: Path) -> list[str]:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", file.name)
    return sorted({_SPLIT_OF_WORD[word.lower()] for word in words if word.lower() in _SPLIT_OF_WORD})
