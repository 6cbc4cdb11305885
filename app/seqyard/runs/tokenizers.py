"""A run's tokenizers on disk: `vocabulary.json`, and any `subwords.model` or `tokenizer.json`."""

from collections.abc import Mapping
from pathlib import Path

from seqyard.errors import InputError
from seqyard.runs.files import checksum, read_json, values_checksum, write_json
from seqyard.text.pretrained import TOKENIZER_FILE
from seqyard.text.tokenizer import SUBWORDS_FILE, TOKENIZERS, Tokenizer

_VOCABULARY = "vocabulary.json"


def save_tokenizers(folder: Path, tokenizers: Mapping[str, Tokenizer]) -> None:
    names = {cls: name for name, cls in TOKENIZERS.items()}
    entries = {side: {"type": names[type(one)], **one.save(folder)} for side, one in tokenizers.items()}
    write_json(folder / _VOCABULARY, entries)


def tokenizer_checksums(folder: Path) -> dict[str, str]:
    checksums = {}
    for name in (_VOCABULARY, TOKENIZER_FILE):
        if (folder / name).exists():
            checksums[name] = values_checksum(folder / name)
    if (folder / SUBWORDS_FILE).exists():
        checksums[SUBWORDS_FILE] = checksum(folder / SUBWORDS_FILE)
    return checksums


def load_tokenizers(folder: Path, checksums: Mapping[str, str] | None = None) -> dict[str, Tokenizer]:
    found = tokenizer_checksums(folder)
    for name, wanted in (checksums or {}).items():
        if found.get(name, wanted) != wanted:
            raise InputError(
                f"{folder / name} has been changed since training, so its tokens no longer match the "
                "weights. Put the original back."
            )
    entries = read_json(folder / _VOCABULARY)
    try:
        return {side: TOKENIZERS[e.get("type", "fitted")].load(folder, e) for side, e in entries.items()}
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None
