"""A run's tokenizers on disk: `vocabulary.json`, and `subwords.model` if one of them uses SentencePiece."""

from collections.abc import Mapping
from pathlib import Path

from seqyard.errors import InputError
from seqyard.runs.files import read_json, write_json
from seqyard.text.splitter import Splitter, Tokenizer
from seqyard.text.vocabulary import Vocabulary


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
            (folder / "subwords.model").write_bytes(splitter.subwords)
    write_json(folder / "vocabulary.json", entries)


def load_tokenizers(folder: Path) -> dict[str, Tokenizer]:
    tokenizers = {}
    for name, entry in read_json(folder / "vocabulary.json").items():
        try:
            subwords = (folder / "subwords.model").read_bytes() if entry["unit"] == "subword" else None
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}.") from None
        splitter = Splitter(entry["unit"], entry["form"], entry["delimiter"], subwords)
        tokenizers[name] = Tokenizer(splitter, Vocabulary(entry["tokens"], entry["reserved"]))
    return tokenizers
