"""A preprocessor's state on disk, in a run or an export.

Tokenizers are in `vocabulary.json`, with any `subwords.model` or `tokenizer.json`. The rest, such as labels
and scales, is in `fitted.json`.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from seqyard.errors import InputError
from seqyard.runs.files import checksum, read_json, values_checksum, write_json, write_text
from seqyard.text.pretrained import TOKENIZER_FILE
from seqyard.text.tokenizer import SUBWORDS_FILE, TOKENIZERS, Tokenizer

VOCABULARY, FITTED = "vocabulary.json", "fitted.json"
_CHECKSUMS = {
    VOCABULARY: values_checksum,
    TOKENIZER_FILE: values_checksum,
    SUBWORDS_FILE: checksum,
    FITTED: values_checksum,
}


class Assets(NamedTuple):
    tokenizers: Mapping[str, Tokenizer] = {}
    fitted: Mapping[str, Any] = {}


def save_assets(folder: Path, tokenizers: Mapping[str, Tokenizer], fitted: Mapping[str, Any]) -> None:
    if tokenizers:
        names = {cls: name for name, cls in TOKENIZERS.items()}
        entries = {side: {"type": names[type(one)], **one.save(folder)} for side, one in tokenizers.items()}
        write_json(folder / VOCABULARY, entries)
    if fitted:
        write_text(folder / FITTED, json.dumps(fitted, ensure_ascii=False) + "\n")


def asset_checksums(folder: Path) -> dict[str, str]:
    return {name: of(folder / name) for name, of in _CHECKSUMS.items() if (folder / name).exists()}


def load_assets(folder: Path, checksums: Mapping[str, str]) -> Assets:
    """Reads the files that `checksums` lists. An empty checksum is not checked."""
    for name, found in asset_checksums(folder).items():
        if checksums.get(name) not in (None, "", found):
            raise InputError(
                f"{folder / name} has been changed since training, so it no longer matches the weights. "
                "Put the original back."
            )
    entries = read_json(folder / VOCABULARY) if VOCABULARY in checksums else {}
    try:
        tokenizers = {
            side: TOKENIZERS[e.get("type", "fitted")].load(folder, e) for side, e in entries.items()
        }
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None
    return Assets(tokenizers, read_json(folder / FITTED) if FITTED in checksums else {})
