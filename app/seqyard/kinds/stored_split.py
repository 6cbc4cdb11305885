"""Reading a split through the cache, so that large files are read once and never held in memory."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from seqyard.data.cache import Arrays, Cache, as_array, from_array
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.reading import say_again
from seqyard.data.text_files import files_in
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset

T = TypeVar("T")
LARGE = 8_000_000  # Bytes
_HEAD = 1000  # Items


def stored_split(
    data: Dataset,
    split: str,
    items_of: Callable[[Any], Iterator[T]],
    packed: Callable[[Iterator[T]], Iterable[Arrays]],
) -> tuple[Arrays, Cache]:
    """A split as the arrays that `packed` makes of its items, and the cache of whatever follows from them.

    `items_of` checks what the input function gives. That function may depend on more than its files, its own
    file and its parameters, so its first items are always read, and are part of the key.
    """
    files = [
        f for path in map(Path, data.paths(split)) for f in (files_in(path) if path.is_dir() else [path])
    ]
    files = [file for file in files if file.is_file()]
    before = _stamps(files)
    with data.read(split) as given:
        items, cache = items_of(given), Cache()
        head = list(islice(items, _HEAD))
        if sum(size for size, _ in before) >= LARGE:
            cache = Cache.of(_plugin(data), split == "train", list(map(str, files)), _content(files), head)

        def chunks() -> Iterator[Arrays]:
            heard = len(data.log.said)
            yield from packed(chain(head, items))
            if cache.key and _stamps(files) != before:
                raise InputError(f"the files of the {split} split changed while they were being read.")
            yield {"log": as_array([data.log.columns, list(data.log.said)[heard:]])}

        arrays = cache.arrays("text", chunks)
        columns, said = from_array(arrays["log"])
        data.log.columns |= columns | data.log.columns
        say_again(said)
    return arrays, cache


def _stamps(files: list[Path]) -> list[tuple[int, int]]:
    return [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, files)]


def _content(files: list[Path]) -> str:
    try:
        return Fingerprint.of("", files).sha256
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None


def _plugin(data: Dataset) -> list[Any]:
    """The kind's own parameters say what becomes of the text, not how it is read."""
    later = set(data.task.kind.params.model_fields) - {"encoding"}
    code = [file for file in [data.task.origin.file] if file.is_file()]
    return [data.task.name, _content(code), data.params.model_dump(mode="json", exclude=later)]
