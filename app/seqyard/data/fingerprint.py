"""Recognising a split's data again, wherever its files have moved and however they are saved."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seqyard.data.batch import Array, Batch


@dataclass(frozen=True)
class Fingerprint:
    size: str  # For people, such as "8,000 pairs"
    sha256: str

    @classmethod
    def of(cls, size: str, parts: Iterable[str | Array | Path]) -> "Fingerprint":
        digest = hashlib.sha256()
        for part in parts:
            if isinstance(part, Path):
                with part.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            elif isinstance(part, str):
                digest.update(part.encode(errors="surrogatepass") + b"\xff")  # No text holds that byte.
            else:
                digest.update(np.ascontiguousarray(part).data)
        return cls(size, digest.hexdigest())

    @classmethod
    def of_batches(cls, batches: Sequence[Batch]) -> "Fingerprint":
        arrays = (part for batch in batches for part in (batch.inputs, batch.labels, batch.mask))
        return cls.of(f"{len(batches)} batches", arrays)


def hashed(content: bytes) -> float:
    """A fixed number from 0 to 1, by which an example is held out wherever it stands in its file."""
    return int.from_bytes(hashlib.blake2b(content, digest_size=6).digest()) / 2**48
