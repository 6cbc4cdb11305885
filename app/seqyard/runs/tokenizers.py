"""A run's tokenizers on disk: `vocabulary.json`, and `subwords.model` if one of them uses SentencePiece."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from seqyard.errors import InputError
from seqyard.runs.files import checksum, read_json, write_json
from seqyard.text.splitter import Splitter
from seqyard.text.tokenizer import Tokenizer
from seqyard.text.vocabulary import Vocabulary

_VOCABULARY, _SUBWORDS = "vocabulary.json", "subwords.model"


def save_tokenizers(folder: Path, tokenizers: Mapping[str, Tokenizer]) -> None:
    entries = {}
    for name, tokenizer in tokenizers.items():
        splitter, vocabulary = tokenizer.splitter, tokenizer.vocabulary
        entries[name] = {
            "unit": splitter.unit,
            "form": splitter.form,
            "delimiter": splitter.delimiter,
            "reserved": vocabulary.reserved,
            "tokens": vocabulary.tokens,
        }
        if splitter.subwords:
            (folder / _SUBWORDS).write_bytes(splitter.subwords)
    write_json(folder / _VOCABULARY, entries)


def tokenizer_checksums(folder: Path) -> dict[str, str]:
    """The vocabulary's is of its values, so that new line ends or indentation change nothing."""
    checksums = {}
    if (folder / _VOCABULARY).exists():
        values = json.dumps(read_json(folder / _VOCABULARY), sort_keys=True)
        checksums[_VOCABULARY] = hashlib.sha256(values.encode()).hexdigest()
    if (folder / _SUBWORDS).exists():
        checksums[_SUBWORDS] = checksum(folder / _SUBWORDS)
    return checksums


def load_tokenizers(folder: Path, checksums: Mapping[str, str] | None = None) -> dict[str, Tokenizer]:
    found = tokenizer_checksums(folder)
    for name, wanted in (checksums or {}).items():
        if found.get(name, wanted) != wanted:
            raise InputError(
                f"{folder / name} has been changed since training, so its tokens no longer match the "
                "weights. Put the original back."
            )
    tokenizers = {}
    for name, entry in read_json(folder / _VOCABULARY).items():
        try:
            subwords = (folder / _SUBWORDS).read_bytes() if entry["unit"] == "subword" else None
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None
        splitter = Splitter(entry["unit"], entry["form"], entry["delimiter"], subwords)
        tokenizers[name] = Tokenizer(splitter, Vocabulary(entry["tokens"], entry["reserved"]))
    return tokenizers
