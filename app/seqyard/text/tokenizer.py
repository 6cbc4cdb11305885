"""What turns text into ids and back."""

from dataclasses import dataclass

from seqyard.text.splitter import Splitter
from seqyard.text.vocabulary import Vocabulary


@dataclass(frozen=True)
class Tokenizer:
    """All that a run keeps to turn one kind of text into ids and back."""

    splitter: Splitter
    vocabulary: Vocabulary

    def __str__(self) -> str:
        splitter = self.splitter
        unit = {"char": "characters", "word": "words", "subword": "subwords"}[splitter.unit]
        between = f" between {splitter.delimiter!r}" if splitter.delimiter and splitter.unit == "word" else ""
        form = "" if splitter.form == "NFC" else f" in {splitter.form}"
        return f"{unit}{between}{form}, a vocabulary of {len(self.vocabulary):,}"
