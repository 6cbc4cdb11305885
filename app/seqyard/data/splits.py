"""Telling which of the `--data` paths belongs to which split."""

import glob
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from seqyard.data.class_folders import holds_classes, split_folders
from seqyard.data.names import (
    files_under,
    in_order,
    is_about_data,
    is_partition,
    is_table,
    join_shards,
    stated_shards,
    suffix_of,
)
from seqyard.data.reading import ROWS_PREFIX, listed
from seqyard.data.split_names import (
    EVAL,
    SPLIT_OF_WORD,
    files_naming_splits,
    is_bare,
    is_data,
    is_plain_text,
    reads_as_title,
    splits_in_name,
)
from seqyard.errors import InputError
from seqyard.spelling import option, split_option

Files = Literal["one", "parallel", "several", "folder", "classes"]
_Named = dict[Path, list[str]]  # The splits that each path is named for

_SPLITS = ("train", "valid", "test")
_PROSE = (".md", ".rst")


class Sources(dict[str, list[str]]):
    """The absolute paths of each split, and what was found beside them."""

    def __init__(self, paths: Iterable[tuple[str, list[str]]] = ()) -> None:
        super().__init__(paths)
        self.passed_over: dict[Path, str] = {}  # With the reason
        self.remarks: list[str] = []

    def notes(self) -> list[str]:
        """Lines for the terminal: which files went to which split, and which were passed over.

        Rows from Python have only a temporary file, so they get no line.
        """
        lines = [
            f"{split.title()} data: {_shown(map(Path, self[split]))}"
            for split in _SPLITS
            if split in self and not any(ROWS_PREFIX in path for path in self[split])
        ]
        for reason in dict.fromkeys(self.passed_over.values()):
            paths = (path for path, why in self.passed_over.items() if why == reason)
            lines.append(f"Passed over: {_shown(paths)} ({reason})")
        return lines + self.remarks[:3]


@dataclass
class _Found:
    """What the entries that state no split have offered."""

    named: dict[str, list[Path]] = field(default_factory=dict)
    spare: list[Path] = field(default_factory=list)  # Beside named files; used if their split has no other
    gathered: set[Path] = field(default_factory=set)  # By a glob or a subfolder, so meant to go together
    folders: list[Path] = field(default_factory=list)  # Those that were given
    seen: list[Path] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def add(self, split: str, paths: Iterable[Path]) -> None:
        self.named[split] = list(dict.fromkeys([*self.named.get(split, []), *paths]))


def find_sources(data: Iterable[str], unnamed: str | None = None, files: Files = "one") -> Sources:
    """The absolute paths of each split, from folders, files, globs and `SPLIT=PATH` entries.

    Args:
        unnamed: the split of a file, or of a folder's files, whose names tell none.
        files: what a split may be, besides shards and what a glob, a subfolder or `SPLIT=PATH` gathers.
            `one` file; one table or `parallel` files; `several`, among which the task chooses; a
            `folder`, which is itself a source if nothing in it is named for a split; or `classes`, which
            is one file or a folder with a subfolder for each class.
    """
    stated: dict[str, list[Path]] = {}
    found = _Found()
    data = list(data)
    given = [Path(entry).expanduser().absolute() for entry in data]
    for entry in data:
        word, equals, rest = entry.partition("=")
        if equals and word in SPLIT_OF_WORD:
            stated.setdefault(SPLIT_OF_WORD[word].replace(EVAL, "valid"), []).extend(_existing(rest))
        else:
            _search(entry, given, unnamed, files, found)

    claimed = {path for paths in stated.values() for path in paths}
    guessed = _guessed(found, stated, claimed, unnamed)
    for split, paths in guessed.items():
        wholes = join_shards(paths)
        _refuse_ambiguity(split, wholes, found.gathered, files)
        _refuse_missing_shards(split, wholes, found.folders)

    sources = Sources((split, list(map(str, paths))) for split, paths in (guessed | stated).items())
    used = claimed.union(*guessed.values())
    used.update(*(path.parents for path in list(used)))
    offered = {path: split for split, paths in found.named.items() for path in paths}
    for path in found.seen:
        if path not in used and not is_about_data(path):
            sources.passed_over[path] = _reason(path, offered.get(path), sources)
    sources.remarks = found.remarks
    return sources


def _guessed(
    found: _Found, stated: dict[str, list[Path]], claimed: set[Path], unnamed: str | None
) -> dict[str, list[Path]]:
    """The paths of each split that was not stated."""
    guessed = {split: [p for p in paths if p not in claimed] for split, paths in found.named.items()}
    evals = guessed.pop(EVAL, [])
    if unnamed not in stated and not guessed.get(unnamed or "train") and "train" not in stated | guessed:
        spare = [path for path in found.spare if path not in claimed]
        if not spare and not stated and not guessed:  # By itself, eval.tsv is a file like any other.
            spare, evals = evals, []
        guessed[unnamed or "train"] = spare
    if not guessed.get("valid"):
        guessed["valid"] = _like_training(evals, stated.get("train") or guessed.get("train", []))
    return {split: paths for split, paths in guessed.items() if paths and split not in stated}


def as_entries(sources: dict[str, list[str]]) -> tuple[str, ...]:
    """`--data` entries that give these sources again, from any working folder."""
    return tuple(f"{split}={path}" for split, paths in sources.items() for path in paths)


def entries_for(split: str, entries: Iterable[str]) -> list[str]:
    """Those of `as_entries` that one split needs, so that the other splits' files may be gone."""
    return [entry for entry in entries if entry.startswith(f"{split}=")]


def sources_to_score(split: str, data: list[str], files: Files) -> Sources:
    """`find_sources` for `evaluate`, where files that make up one split are scored whatever their names."""
    found = find_sources(data, split, files)
    stated = any(entry.partition("=")[0] in SPLIT_OF_WORD and "=" in entry for entry in data)
    paths = (path for entry in data for path in _existing(entry))
    if (
        len(found) == 1
        and not stated
        and all(p.is_file() or (files == "classes" and holds_classes(p)) for p in paths)
    ):
        found[split] = found.pop(next(iter(found)))
    return found


def require_entries(data: Iterable[str]) -> None:
    """Raises unless each `--data` entry names something."""
    for entry in data:
        word, equals, rest = entry.partition("=")
        _existing(rest if equals and word in SPLIT_OF_WORD else entry)


def _existing(text: str) -> list[Path]:
    """A path, or the matches of a glob."""
    path = Path(text).expanduser()
    if text and path.exists():
        return [path.absolute()]
    if not any(mark in text for mark in "*?["):
        raise InputError(
            f"the data file or folder {path.absolute()} does not exist. Give its place with {option('data')}."
        )
    matches = [Path(name).absolute() for name in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    if not matches:
        raise InputError(f"the data file {path.absolute()} does not exist, and no file matches it as a glob.")
    return in_order([match for match in matches if match.is_file()] if "**" in text else matches)


def _search(entry: str, given: list[Path], unnamed: str | None, files: Files, found: _Found) -> None:
    paths = _existing(entry)
    if not Path(entry).expanduser().exists():
        _search_glob(entry, paths, unnamed, files, found)
    elif files == "classes" and paths[0].is_dir() and (named := split_folders(paths[0])):
        _add_named(in_order(paths[0].glob("[!.]*")), named, "folder", found)
    elif paths[0].is_dir() and not (files == "classes" and holds_classes(paths[0])):
        _search_folder(entry, paths[0], unnamed, files, found)
    else:
        is_title = files == "folder" and _names_no_split(paths[0], given)
        splits = ([] if is_title else splits_in_name(paths[0])) or ([unnamed] if unnamed else [])
        if not splits:
            raise InputError(
                f"{option('data', entry)}: its name tells no split. "
                f"Write {split_option('train', path=entry)}."
            )
        found.seen += paths
        found.gathered.update(paths if splits == [EVAL] or is_title else ())
        for split in splits:
            found.add(split, paths)


def _names_no_split(text: Path, given: list[Path]) -> bool:
    """Whether a text that was given by itself is source code or has a title, whatever words are in it."""
    return not is_data(text) or (reads_as_title(text) and text not in files_naming_splits(given))


def _search_glob(entry: str, paths: list[Path], unnamed: str | None, files: Files, found: _Found) -> None:
    found.gathered.update(paths)
    # It may reach into the splits' folders, as */*.tsv does.
    named = {path: splits_in_name(path.parent) for path in paths if path.is_file() and is_bare(path.parent)}
    named |= _named_paths(paths, files)
    rest = _others(paths, named)
    _add_named(paths, named, files, found)
    _add_unnamed(entry, rest if files == "folder" else _data_files(rest, named), named, unnamed, files, found)


def _search_folder(entry: str, folder: Path, unnamed: str | None, files: Files, found: _Found) -> None:
    found.folders.append(folder)
    paths = sorted(folder.glob("[!.]*"))
    paths = paths if files == "several" else in_order(paths)
    if files != "folder":
        paths = [file for path in paths for file in _unpartitioned(path, found)]
    named = _named_paths(paths, files)
    rest = _others(paths, named)
    if files != "folder":
        rest = _data_files(rest, named)
    elif _is_split_up(named, rest):
        rest = [path for path in rest if path.is_dir() or _is_text(path)] or rest
    else:
        _add_whole(folder, paths, unnamed, found)
        return
    _add_named(paths, named, files, found)
    _add_unnamed(entry, rest, named, unnamed, files, found)


def _unpartitioned(path: Path, found: _Found) -> list[Path]:
    """The files of a folder such as `label=billing`, which is part of one table. Or else the path itself."""
    if not (is_partition(path) and path.is_dir()) or is_bare(path):
        return [path]
    inside = files_under(path)
    found.gathered.update(inside)
    return inside


def _others(paths: list[Path], named: _Named) -> list[Path]:
    return [path for path in paths if path not in named and not is_about_data(path)]


def _data_files(paths: list[Path], named: _Named) -> list[Path]:
    """Beside files that are named for splits, only those that could be data too."""
    suffixes = set(map(suffix_of, named))
    return [p for p in paths if p.is_file() and (not named or is_data(p) or suffix_of(p) in suffixes)]


def _add_whole(folder: Path, paths: list[Path], unnamed: str | None, found: _Found) -> None:
    """A folder that is one text, such as a program's source."""
    found.add(unnamed or "train", [folder])
    if seeming := [path.name for path in paths if is_bare(path) or (is_data(path) and splits_in_name(path))]:
        found.remarks.append(
            f"Not taken for a split, and read with the rest: {listed(seeming, 4)} "
            f"({split_option('SPLIT')} names a split)"
        )


def _add_named(paths: list[Path], named: _Named, files: Files, found: _Found) -> None:
    found.seen += paths
    for path, splits in named.items():
        inside = [path]
        if path.is_dir():
            inside = inside if files == "folder" else _others(files_under(path), {})
            found.gathered.update(inside)
        for split in splits:
            found.add(split, inside)


def _add_unnamed(
    entry: str, rest: list[Path], named: _Named, unnamed: str | None, files: Files, found: _Found
) -> None:
    """The `rest` are a split by themselves, or spare if they lie beside `named` paths."""
    if files == "folder":
        found.gathered.update(rest)
        unnamed = unnamed or "train"
    if named:
        found.spare += rest if unnamed else []
    elif rest and unnamed:
        found.add(unnamed, rest)
    else:
        raise InputError(
            f"{option('data', entry)}: no file in it has train, valid, val, dev or test in its name. "
            f"Name each file's split, as in {split_option('train', 'valid')}."
        )


def _named_paths(paths: list[Path], files: Files) -> _Named:
    """The files and subfolders that are named for splits. A subfolder gives way to a file of its split."""
    plain = [path for path in paths if path.is_file()]
    named = {
        path: splits
        for path in (files_naming_splits(plain) if files == "folder" else plain)
        if (splits := splits_in_name(path))
    }
    if files == "folder":  # Beside train.txt, train.json is more likely a program's settings.
        texts = [splits for path, splits in named.items() if is_plain_text(path)]
        named = {path: splits for path, splits in named.items() if is_plain_text(path) or splits not in texts}
    folders = [path for path in paths if path.is_dir() and is_bare(path) and any(path.iterdir())]
    return named | {
        path: splits_in_name(path) for path in folders if splits_in_name(path) not in named.values()
    }


def _is_split_up(named: _Named, rest: list[Path]) -> bool:
    """Whether a folder holds splits, unlike a program that has a `test` folder or a `train.csv`."""
    if not named:
        return False
    if all(_holds_only_text(path) for path in rest):
        return True
    for path, splits in named.items():
        if "train" in splits and (_holds_only_text(path) if path.is_dir() else is_plain_text(path)):
            return True
        if splits == ["valid"] and path.is_file() and is_plain_text(path) and is_bare(path):
            return True
    return False


def _is_text(file: Path) -> bool:
    return is_data(file) or suffix_of(file) in _PROSE


def _holds_only_text(path: Path) -> bool:
    return all(map(_is_text, files_under(path))) if path.is_dir() else _is_text(path)


def _like_training(evals: list[Path], training: list[Path]) -> list[Path]:
    """Leaves out the likes of `eval.py` and `eval_results.json`."""
    suffixes = {suffix_of(path) for path in training}
    return [
        path
        for path in evals
        if not training or path.is_dir() or suffix_of(path) in suffixes or (is_bare(path) and is_data(path))
    ]


def _refuse_ambiguity(split: str, wholes: dict[Path, list[Path]], gathered: set[Path], files: Files) -> None:
    firsts = [shards[0] for shards in wholes.values() if shards[0] not in gathered]
    named = [path for path in firsts if path.is_file() and splits_in_name(path)]
    rivals = {
        "one": firsts,
        "classes": firsts,
        "parallel": firsts if any(map(is_table, firsts)) else [],
        "several": [],
        "folder": named,
    }[files]
    if len(rivals) > 1:
        raise InputError(
            f"there are {len(rivals)} candidates for the {split} split: {listed(rivals)}. Choose with "
            f"{split_option(split)}, which may be repeated or be a glob, to read more than one."
        )
    for path in named:
        if len(splits := splits_in_name(path)) > 1:
            raise InputError(
                f"{path} could be the {' or the '.join(splits)} split. Say which: {split_option(split)}."
            )


def _refuse_missing_shards(split: str, wholes: dict[Path, list[Path]], folders: list[Path]) -> None:
    """A folder that lacks some is a download that failed. Files and globs are the user's own choice."""
    for first, *others in wholes.values():
        stated, count = stated_shards(first), 1 + len(others)
        if stated and stated != count and any(map(first.is_relative_to, folders)):
            these = first.parent / re.sub(r"\d+(-of-\d+)(-[0-9a-f]{8,})?", r"*\1*", first.name)
            raise InputError(
                f"{first} is one of {stated:,} shards, but {count:,} of them were found. Fetch them again, "
                f"or to read only these, name them: {split_option(split, path=these)}."
            )


def _reason(path: Path, offered_for: str | None, sources: Sources) -> str:
    split = offered_for or next(iter(splits_in_name(path) if is_bare(path) else ()), None)
    if split is None:
        return f"the name tells no split; {split_option('train')} adds a file"
    split = split.replace(EVAL, "valid")
    return f"the {split} split has other data" if split in sources else "not like the training data"


def _shown(paths: Iterable[Path]) -> str:
    here = Path.cwd()
    return listed((p.relative_to(here) if p.is_relative_to(here) and p != here else p for p in paths), 4)
