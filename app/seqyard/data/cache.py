"""What has been worked out from large files, kept on disk for every later run.

An entry is a folder that is named by a hash of all that it depends on, Seqyard's own code included, or else
of its content. So a stale one is never found. It is written under another name and then renamed, so a
half-written one is never found either.
"""

import json
import os
import shutil
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from seqyard.data.batch import Array
from seqyard.data.fingerprint import Fingerprint
from seqyard.errors import InputError

Arrays = Mapping[str, Array]
_UNUSED_SECONDS = 30 * 24 * 3600
_LISTING = "arrays.json"
# Those that read or tokenize. Python's own version stands for its Unicode tables.
_LIBRARIES = ("numpy", "openpyxl", "pyarrow", "regex", "sentencepiece", "tokenizers")


def cache_folder() -> Path:
    import pooch  # It is slow to import, and answering needs no cache.

    return Path(os.environ.get("SEQYARD_CACHE") or pooch.os_cache("seqyard"))


def prepared_folder() -> Path:
    return cache_folder() / "prepared"


@dataclass(frozen=True)
class Cache:
    """With no `key` it keeps nothing, and works each result out in memory."""

    key: str | None = None

    @classmethod
    def of(cls, *causes: Any) -> "Cache":
        return cls(_code_key()).given(*causes)

    def given(self, *causes: Any) -> "Cache":
        """The cache of what also depends on `causes`, which are JSON values."""
        return Cache(self.key and Fingerprint.of("", [json.dumps([self.key, *causes])]).sha256[:32])

    def value(self, name: str, compute: Callable[[], Any]) -> Any:
        """What `compute` gives, in JSON's types."""
        return from_array(self.arrays(name, lambda: [{"json": as_array(compute())}])["json"])

    def arrays(self, name: str, chunks: Callable[[], Iterable[Arrays]]) -> Arrays:
        """The arrays of each name in `chunks`, joined along their first axis and memory-mapped."""
        if self.key is None:
            return _joined(chunks())
        folder = prepared_folder() / f"{name}-{self.key}"
        if found := _mapped(folder):
            return found
        with _locked(folder) as is_writable:
            if not is_writable:
                return _joined(chunks())
            if not _mapped(folder):
                with _draft(folder, chunks()) as draft:
                    _publish(draft, folder)
            return _mapped(folder)

    def by_content(self, name: str, chunks: Iterable[Arrays]) -> tuple[Arrays, "Cache"]:
        """`arrays` for chunks whose causes are unknown, and the cache of what follows from their content.

        They are always read to the end.
        """
        if self.key is None:
            return _joined(chunks), self
        place = prepared_folder() / f"{name}-{self.key}"
        with _locked(place) as is_writable:
            if not is_writable:
                return _joined(chunks), Cache()
            with _draft(place, chunks) as draft:
                cache = self.given(Fingerprint.of("", sorted(draft.iterdir())).sha256)
                folder = prepared_folder() / f"{name}-{cache.key}"
                if not _mapped(folder):
                    _publish(draft, folder)
            return _mapped(folder), cache


def as_array(value: Any) -> Array:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def from_array(array: Array) -> Any:
    return json.loads(array.tobytes())


@cache
def _code_key() -> str:
    versions = [found.version for name in _LIBRARIES for found in metadata.distributions(name=name)]
    source = sorted(Path(__file__).parents[1].rglob("*.py"))
    return Fingerprint.of("", [sys.version, *versions, *source]).sha256


def _joined(chunks: Iterable[Arrays]) -> Arrays:
    parts = defaultdict(list)
    for chunk in chunks:
        for name, array in chunk.items():
            parts[name].append(array)
    return {name: np.concatenate(arrays) for name, arrays in parts.items()}


@contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Gives whether the cache can be written to. Other processes wait, and then share the entry."""
    with ExitStack() as stack:
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder.with_suffix(".lock")))
            is_writable = True
        except OSError as error:
            warnings.warn(f"{_unwritable(error)} Until then the data is held in memory.", stacklevel=1)
            is_writable = False
        yield is_writable


@contextmanager
def _draft(folder: Path, chunks: Iterable[Arrays]) -> Iterator[Path]:
    """The caller holds the lock, so any draft that is there was left by a process that was killed."""
    draft, listing = folder.with_suffix(".partial"), dict[str, Any]()
    _remove_unused(folder.parent)
    shutil.rmtree(draft, ignore_errors=True)
    try:
        with _writing():
            draft.mkdir()
        for chunk in chunks:
            for name, array in chunk.items():
                entry = listing.setdefault(name, {"dtype": array.dtype.str, "shape": [0, *array.shape[1:]]})
                entry["shape"][0] += len(array)
                with _writing(), (draft / name).open("ab") as file:
                    file.write(array.tobytes())
        with _writing():
            (draft / _LISTING).write_text(json.dumps(listing))
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _publish(draft: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # A damaged entry
    with _writing():
        for path in draft.iterdir():
            with path.open("rb+") as written:
                os.fsync(written.fileno())
        draft.rename(folder)


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(_unwritable(error)) from None


def _mapped(folder: Path) -> Arrays:
    """Nothing, unless all of the entry is there."""
    try:
        arrays = {
            name: np.asarray(np.memmap(folder / name, mode="r", **entry))
            if entry["shape"][0]
            else np.empty(**entry)  # An empty file cannot be mapped.
            for name, entry in json.loads((folder / _LISTING).read_bytes()).items()
        }
    except (OSError, ValueError):
        return {}
    with suppress(OSError):  # It may be someone else's, and read-only.
        os.utime(folder)
    return arrays


def _remove_unused(root: Path) -> None:
    for folder in root.iterdir():
        with suppress(OSError):
            if folder.is_dir() and time.time() - folder.stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(folder)


def _unwritable(error: OSError) -> str:
    return f"cannot write to the cache in {prepared_folder()}: {error.strerror}. SEQYARD_CACHE moves it."
