"""What Seqyard asks of a tokenizer, and its own: a splitter with a vocabulary."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from seqyard.text.chat import ChatTokenizer
from seqyard.text.pretrained import PretrainedTokenizer
from seqyard.text.splitter import Splitter
from seqyard.text.vocabulary import Vocabulary

SUBWORDS_FILE = "subwords.model"


class Tokenizer(Protocol):
    """Text is split into tokens, and each token has an id. `str` of it describes it to the user."""

    @property
    def unit(self) -> str:
        """`char`, `word` or `subword`."""

    @property
    def tokens(self) -> Sequence[str]:
        """Every token, in order of id."""

    @property
    def end(self) -> int:
        """The id that ends a text."""

    @property
    def unknown(self) -> int:
        """The id of any token that is not listed."""

    def split(self, text: str) -> list[str]: ...

    def join(self, tokens: Iterable[str]) -> str: ...

    def encode(self, tokens: Iterable[str]) -> NDArray[np.int32]: ...

    def decode(self, ids: Iterable[int]) -> list[str]: ...

    def save(self, folder: Path) -> dict[str, Any]:
        """Writes any files that it needs, and returns its entry in `vocabulary.json`."""

    @classmethod
    def load(cls, folder: Path, entry: Mapping[str, Any]) -> Self: ...


@dataclass(frozen=True)
class FittedTokenizer:
    """A tokenizer that was fitted to the training text."""

    splitter: Splitter
    vocabulary: Vocabulary

    @property
    def unit(self) -> str:
        return self.splitter.unit

    @property
    def tokens(self) -> Sequence[str]:
        return self.vocabulary.tokens

    @property
    def end(self) -> int:
        return self.vocabulary.end

    @property
    def unknown(self) -> int:
        return self.vocabulary.unknown

    def split(self, text: str) -> list[str]:
        return self.splitter.split(text)

    def join(self, tokens: Iterable[str]) -> str:
        return self.splitter.join(tokens)

    def encode(self, tokens: Iterable[str]) -> NDArray[np.int32]:
        return self.vocabulary.encode(tokens)

    def decode(self, ids: Iterable[int]) -> list[str]:
        return self.vocabulary.decode(ids)

    def save(self, folder: Path) -> dict[str, Any]:
        splitter = self.splitter
        if splitter.subwords:
            (folder / SUBWORDS_FILE).write_bytes(splitter.subwords)
        return {
            "unit": splitter.unit,
            "form": splitter.form,
            "delimiter": splitter.delimiter,
            **({"features": True} if splitter.features else {}),
            "reserved": self.vocabulary.reserved,
            "tokens": self.tokens,
        }

    @classmethod
    def load(cls, folder: Path, entry: Mapping[str, Any]) -> Self:
        subwords = (folder / SUBWORDS_FILE).read_bytes() if entry["unit"] == "subword" else None
        splitter = Splitter(
            entry["unit"], entry["form"], entry["delimiter"], subwords, entry.get("features", False)
        )
        return cls(splitter, Vocabulary(entry["tokens"], entry["reserved"]))

    def __str__(self) -> str:
        splitter = self.splitter
        unit = {"char": "characters", "word": "words", "subword": "subwords"}[splitter.unit]
        between = f" between {splitter.delimiter!r}" if splitter.delimiter and splitter.unit == "word" else ""
        form = "" if splitter.form == "NFC" else f" in {splitter.form}"
        more = " and whole features" * splitter.features
        return f"{unit}{between}{form}{more}, a vocabulary of {len(self.tokens):,}"


# The classes that a run's tokenizers may have, by the `type` of their entry in `vocabulary.json`.
TOKENIZERS: dict[str, type[Tokenizer]] = {
    "fitted": FittedTokenizer,
    "pretrained": PretrainedTokenizer,
    "chat": ChatTokenizer,
}


def as_json(tokenizer: Tokenizer) -> dict[str, Any]:
    """All that `save` writes, as one value."""
    with TemporaryDirectory() as name:
        entry = tokenizer.save(Path(name))
        return {**entry, "files": {f.name: b64encode(f.read_bytes()).decode() for f in Path(name).iterdir()}}


def fitted_from_json(value: Mapping[str, Any]) -> FittedTokenizer:
    with TemporaryDirectory() as name:
        for file, content in value["files"].items():
            Path(name, Path(file).name).write_bytes(b64decode(content))
        return FittedTokenizer.load(Path(name), value)
