"""A folder for each class, with a file for each text."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from seqyard.data.files import read_lines
from seqyard.data.names import files_under, in_order, is_about_data, is_partition, is_table, suffix_of
from seqyard.data.reading import listed, note_loss
from seqyard.data.split_names import is_bare, is_data, splits_in_name
from seqyard.data.tables.records import Placed
from seqyard.data.text_files import is_binary
from seqyard.errors import InputError

_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx", "__pycache__", "icon\r")
_NO_CLASSES = ("unsup", "unlabeled", "unlabelled")


def holds_classes(folder: Path) -> bool:
    """Whether its subfolders hold texts, and are not splits or parts of a table, or lying beside one."""
    subfolders = _subfolders(folder)
    if not subfolders or any(map(is_partition, subfolders)) or split_folders(folder):
        return False
    beside = [path for path in folder.iterdir() if path.is_file() and not _is_stray(path)]
    if all(map(is_bare, subfolders)) or any(splits_in_name(file) or _holds_examples(file) for file in beside):
        return False
    inside = [_files(subfolder) for subfolder in subfolders]
    if any(files and all(map(_holds_examples, files)) for files in inside):
        return False
    return sum(map(len, inside)) > 2 * sum(map(is_data, beside))


def split_folders(folder: Path) -> dict[Path, list[str]]:
    """Its subfolders that are named for a split and hold classes, such as `train` or `news-test`."""
    named = {path: splits_in_name(path) for path in _subfolders(folder)}
    return {path: splits for path, splits in named.items() if len(splits) == 1 and holds_classes(path)}


def read_classes(folder: Path, encoding: str) -> Iterator[Placed]:
    """Each `(text, label)`. Files at any depth have the label of the topmost folder."""
    passed_over = [path for path in in_order(folder.iterdir()) if path.is_file() and not _is_stray(path)]
    has_text = False
    for subfolder in _subfolders(folder):
        if subfolder.name.lower() in _NO_CLASSES:
            passed_over.append(subfolder)
            continue
        for file in _files(subfolder):
            if is_table(file) or is_binary(file):
                passed_over.append(file)
            else:
                has_text = True
                yield Placed.at(file, 1, "\n".join(read_lines(file, encoding)), [subfolder.name])
    names = listed((path.relative_to(folder) for path in passed_over), 4)
    if not has_text:
        raise InputError(f"the folders in {folder} hold no plain text, only {names}. Save each as text.")
    if passed_over:
        note_loss(f"{folder}: passed over, for not being a plain text in the folder of a class: {names}")


def _subfolders(folder: Path) -> list[Path]:
    return in_order(path for path in folder.glob("*/") if not _is_stray(path) and any(path.iterdir()))


def _files(folder: Path) -> list[Path]:
    return [file for file in files_under(folder) if not _is_stray(file)]


def _is_stray(path: Path) -> bool:
    """What a system, an editor or a data set's author leaves among the data. A class may be `license`."""
    name = path.name.lower()
    return (
        name[0] == "." or name[-1] == "~" or name in _SYSTEM_FILES or (is_about_data(path) and path.is_file())
    )


def _holds_examples(file: Path) -> bool:
    """Whether it has many, as a table does whatever its name, and is not one text."""
    if is_table(file) or suffix_of(file) == ".ts":
        return True
    lines = [] if is_binary(file) else list(islice(filter(None, read_lines(file, "latin-1")), 5))
    return len(lines) > 1 and all("\t" in line.strip() or "__label__" in line for line in lines)
