"""Telling which of the `--data` paths belongs to which split."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from seqyard.errors import InputError

Files = Literal["one", "several", "folder"]

_SPLIT_OF_WORD = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_PLAIN_TEXT = ("", ".txt", ".text", ".tokens", ".raw")
_NOT_DATA = ("readme", "license", "licence")


def find_sources(
    data: Iterable[str], unnamed: str | None = None, files: Files = "one"
) -> dict[str, list[str]]:
    """The absolute paths of each split, from folders, files and `SPLIT=FILE` entries.

    Args:
        unnamed: the split of a file, or of a folder's files, whose names tell none.
        files: with `one`, two candidates for a split are an error, unless each is given as `SPLIT=FILE`;
            with `several`, the task chooses among them. With `folder`, a folder that holds no plain-text
            file named for training is itself a source, so that `train.py` is not taken for a split.
    """
    stated: dict[str, list[Path]] = {}
    guessed: dict[str, list[Path]] = {}
    for entry in data:
        word, equals, rest = entry.partition("=")
        if equals and word in _SPLIT_OF_WORD:
            stated.setdefault(_SPLIT_OF_WORD[word], []).append(_existing(rest))
            continue
        for split, path in _candidates(entry, unnamed, files):
            if path not in guessed.setdefault(split, []):
                guessed[split].append(path)

    claimed = {path for paths in stated.values() for path in paths}
    guessed = {s: [p for p in paths if p not in claimed] for s, paths in guessed.items() if s not in stated}
    for split, paths in guessed.items():
        _refuse_ambiguity(split, paths, files)
    return {split: [str(path) for path in paths] for split, paths in (guessed | stated).items() if paths}


def as_entries(sources: dict[str, list[str]]) -> tuple[str, ...]:
    """`--data` entries that give these sources again, from any working folder."""
    return tuple(f"{split}={path}" for split, paths in sources.items() for path in paths)


def entries_for(split: str, entries: Iterable[str]) -> list[str]:
    """Those of `as_entries` that one split needs, so that the other splits' files may be gone."""
    return [entry for entry in entries if entry.startswith(f"{split}=")]


def sources_to_score(split: str, data: list[str], files: Files) -> dict[str, list[str]]:
    """`find_sources` for `evaluate`, where files that make up one split are scored whatever their names."""
    found = find_sources(data, split, files)
    if len(found) == 1 and all(Path(entry).expanduser().is_file() for entry in data):
        return {split: next(iter(found.values()))}
    return found


def _candidates(entry: str, unnamed: str | None, files: Files) -> list[tuple[str, Path]]:
    path = _existing(entry)
    inside = [file for file in sorted(path.glob("[!.]*")) if file.is_file()] if path.is_dir() else [path]
    named = [(split, file) for file in inside for split in _splits_in_name(file, files)]
    if (
        files == "folder"
        and path.is_dir()
        and unnamed
        and not {"train", unnamed} & {split for split, _ in named}
    ):
        return [(unnamed, path)]
    if named:
        return named
    inside = [file for file in inside if file == path or file.stem.lower() not in _NOT_DATA]
    if unnamed and inside:
        return [(unnamed, file) for file in inside]
    if path.is_dir():
        raise InputError(
            f"--data {entry}: no file in it has train, valid, val, dev or test in its name. "
            "Name each file's split, as in --data train=FILE --data valid=FILE."
        )
    raise InputError(f"--data {entry}: its name tells no split. Write --data train={entry}.")


def _refuse_ambiguity(split: str, paths: list[Path], files: Files) -> None:
    named = [path for path in paths if _splits_in_name(path, files)]
    if len({"one": paths, "several": [], "folder": named}[files]) > 1:
        raise InputError(
            f"there are {len(paths)} candidates for the {split} split: {', '.join(map(str, paths))}. "
            f"Choose with --data {split}=FILE."
        )
    for path in named:
        if len(splits := _splits_in_name(path, files)) > 1:
            raise InputError(
                f"{path} could be the {' or the '.join(splits)} split. Say which: --data {split}=FILE."
            )


def _existing(text: str) -> Path:
    path = Path(text).expanduser().absolute()
    if not text or not path.exists():
        raise InputError(f"the data file or folder {path} does not exist. Give its place with --data.")
    return path


def _splits_in_name(file: Path, files: Files) -> list[str]:
    if file.is_dir() or (files == "folder" and file.suffix.lower() not in _PLAIN_TEXT):
        return []
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", file.name)
    return sorted({_SPLIT_OF_WORD[word.lower()] for word in words if word.lower() in _SPLIT_OF_WORD})
