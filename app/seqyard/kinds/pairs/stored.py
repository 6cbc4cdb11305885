"""Pairs of texts as UTF-8 in one array, which may be memory-mapped."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.cache import Arrays, Cache, as_array, from_array
from seqyard.data.fingerprint import hashed
from seqyard.data.passes import chunked
from seqyard.kinds.pairs.corpus import Pair, Place

CHUNK = 10_000  # Pairs


class Row(NamedTuple):
    source: str
    target: str
    file: str | None
    line: int
    has_features: bool


def packed(rows: Iterable[Row]) -> Iterator[Arrays]:
    """`bounds` `[N, 3]` has the first byte of each source and of its target, and the target's end."""
    files: dict[str | None, int] = {}
    at = 0
    for chunk in chunked(rows, CHUNK):
        texts = [text.encode(errors="surrogatepass") for row in chunk for text in (row.source, row.target)]
        ends = np.cumsum([at, *map(len, texts)])
        at = int(ends[-1])
        yield {
            "bytes": np.frombuffer(b"".join(texts), np.uint8),
            "bounds": np.stack([ends[:-1:2], ends[1::2], ends[2::2]], axis=1),
            "places": np.array([(files.setdefault(row.file, len(files)), row.line) for row in chunk]),
            "hashes": np.array([hashed(row.source.encode(errors="replace")) for row in chunk]),
            "features": np.array([any(row.has_features for row in chunk)]),
        }
    yield {"files": as_array(list(files))}


class StoredPairs(Sequence[Pair]):
    """Some `rows` of what `packed` made, or all.

    Attributes:
        cache: of what follows from these pairs.
        has_features: whether the input function gave any.
    """

    def __init__(self, arrays: Arrays, cache: Cache, rows: Array | None = None) -> None:
        self._arrays, self.cache = arrays, cache
        self.has_features = bool(arrays["features"].any())
        self._bytes, self._bounds = arrays["bytes"].data, arrays["bounds"]
        self._rows = np.arange(len(self._bounds)) if rows is None else rows

    def where(self, chosen: Array, cause: Any) -> "StoredPairs":
        """The pairs for which `chosen` is true, which follows from the JSON value `cause`."""
        return StoredPairs(self._arrays, self.cache.given(cause), self._rows[chosen])

    def hashes(self) -> Array:
        """Of the sources, from 0 to 1."""
        return np.asarray(self._arrays["hashes"][self._rows])

    def places(self) -> list[Place]:
        files = from_array(self._arrays["files"])
        return [(files[file], line) for file, line in self._arrays["places"][self._rows].tolist()]

    def chunks(self) -> Iterator[list[Pair]]:
        return (self[at : at + CHUNK] for at in range(0, len(self), CHUNK))

    @overload
    def __getitem__(self, index: int) -> Pair: ...
    @overload
    def __getitem__(self, index: slice) -> list[Pair]: ...
    def __getitem__(self, index: int | slice) -> Pair | list[Pair]:
        text = self._bytes
        pairs = [
            (
                str(text[start:middle], "utf-8", "surrogatepass"),
                str(text[middle:end], "utf-8", "surrogatepass"),
            )
            for start, middle, end in self._bounds[self._rows[index]].reshape(-1, 3).tolist()
        ]
        return pairs if isinstance(index, slice) else pairs[0]

    def __iter__(self) -> Iterator[Pair]:
        return (pair for chunk in self.chunks() for pair in chunk)

    def __len__(self) -> int:
        return len(self._rows)
