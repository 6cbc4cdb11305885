"""Reading a split through the cache, so that large files are tokenized once and never held in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from seqyard.data.cache import Arrays, Cache, as_array, from_array
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.passes import on_all_cores, with_progress
from seqyard.data.reading import say_again
from seqyard.data.text_files import files_in
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.text.tokenizer import Tokenizer, as_json, fitted_from_json

T = TypeVar("T")
LARGE = 8_000_000  # Bytes


def stored_split(
    data: Dataset,
    split: str,
    items_of: Callable[[Any], Iterator[T]],
    packed: Callable[[Iterator[T]], Iterable[Arrays]],
) -> tuple[Arrays, Cache]:
    """A split as the arrays that `packed` makes of its items, and the cache of whatever follows from them.

    `items_of` checks what the input function gives. A built-in task's items follow from its files and its
    parameters, so it reads them only once. A user's function may depend on anything, so it runs every time.
    """
    files = [
        f for path in map(Path, data.paths(split)) for f in (files_in(path) if path.is_dir() else [path])
    ]
    files = [file for file in files if file.is_file()]
    is_large = sum(file.stat().st_size for file in files) >= LARGE
    cache = Cache.of(data.task.name, split == "train", list(map(str, files))) if is_large else Cache()
    if not (is_large and data.task.source == "built-in"):
        with data.read(split) as given:
            return cache.by_content("text", packed(items_of(given)))

    content = _content(files)
    with data.read(split) as given:
        items = items_of(given)
        first = list(islice(items, 1))  # By now the reader has chosen its columns, or taken the run's own.
        cache = cache.given(content, _plugin(data), data.log.columns)

        def chunks() -> Iterator[Arrays]:
            heard = len(data.log.said)
            yield from packed(chain(first, items))
            if _content(files) != content:
                raise InputError(f"the files of the {split} split changed while they were being read.")
            yield {"log": as_array([data.log.columns, list(data.log.said)[heard:]])}

        arrays = cache.arrays("text", chunks)
        columns, said = from_array(arrays["log"])
        data.log.columns |= columns | data.log.columns
        say_again(said)
    return arrays, cache


def stored_tokenizers(cache: Cache, fit: Callable[[], Mapping[str, Tokenizer]]) -> dict[str, Tokenizer]:
    """What `fit` gives. For large files it is called only by the first run."""
    if cache.key is None:
        return dict(fit())
    found = cache.value("tokenizer", lambda: {name: as_json(one) for name, one in fit().items()})
    return {name: fitted_from_json(one) for name, one in found.items()}


def tokenized_cache(cache: Cache, tokenizers: Mapping[str, Tokenizer]) -> Cache:
    """The cache of what also depends on `tokenizers`."""
    return cache.given([as_json(tokenizers[name]) for name in sorted(tokenizers)]) if cache.key else cache


def tokenize(
    data: Dataset, split: str, encode: Callable[[T], Arrays], chunks: Iterable[T], count: int
) -> Iterator[Arrays]:
    """`encode` of each of a split's `count` chunks, on all cores and with the progress shown."""
    found = on_all_cores(encode, chunks, count)
    return with_progress(found, lambda n: f"Tokenizing {split}: {n / count:.0%}", data.log.is_shown, count)


def _content(files: list[Path]) -> str:
    try:
        return Fingerprint.of("", files).sha256
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None


def _plugin(data: Dataset) -> list[Any]:
    """The kind's own parameters say what becomes of the text, not how it is read."""
    later = set(data.task.kind.params.model_fields) - {"encoding"}
    return [_content([data.task.origin.file]), data.params.model_dump(mode="json", exclude=later)]
