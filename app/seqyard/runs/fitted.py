"""`fitted.json`: what a run has taken from its training data beside the tokens, such as labels and scales."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqyard.errors import InputError
from seqyard.runs.files import read_json, values_checksum, write_text

_FILE = "fitted.json"


def save_fitted(folder: Path, fitted: Mapping[str, Any]) -> None:
    if fitted:
        write_text(folder / _FILE, json.dumps(fitted, ensure_ascii=False) + "\n")


def fitted_checksums(folder: Path) -> dict[str, str]:
    return {_FILE: values_checksum(folder / _FILE)} if (folder / _FILE).exists() else {}


def load_fitted(folder: Path, checksums: Mapping[str, str]) -> dict[str, Any]:
    if _FILE not in checksums:
        return {}
    if values_checksum(folder / _FILE) != checksums[_FILE]:
        raise InputError(
            f"{folder / _FILE} has been changed since training, so it no longer matches the weights. "
            "Put the original back."
        )
    fitted: dict[str, Any] = read_json(folder / _FILE)
    return fitted
