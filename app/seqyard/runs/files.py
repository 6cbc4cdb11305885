"""Writing a run's files so that none is ever half there, and reading them back."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from seqyard.errors import InputError


def write_atomically(path: Path, write: Callable[[Path], Any]) -> None:
    """Has `write` fill another file, which then takes the place of `path`: a reader never sees half of it."""
    partial = path.with_name(f"partial-{path.name}")
    try:
        write(partial)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_atomically(path, lambda partial: partial.write_text(text, encoding="utf-8"))


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"the run's file {path} is missing or damaged: {error}") from None


def values_checksum(path: Path) -> str:
    """Of a JSON file's values, so that new line ends or indentation change nothing."""
    return hashlib.sha256(json.dumps(read_json(path), sort_keys=True).encode()).hexdigest()


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
