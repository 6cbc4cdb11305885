"""Cutting text into characters, words or subwords, and putting it together again."""

import io
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from seqyard.text.tokens import SplitTokensDecoder

Unit = Literal["char", "word", "subword"]
Form = Literal["NFC", "NFD", "NFKC", "NFKD"]

_SPACE = "\u2581"  # How SentencePiece writes one.
_LONGEST_PIECE_LINE = 1000


@dataclass(frozen=True)
class Splitter:
    unit: Unit
    form: Form = "NFC"
    delimiter: str | None = None  # Between words; None is any white space.
    subwords: bytes | None = None  # A SentencePiece model

    def split(self, text: str) -> list[str]:
        text = unicodedata.normalize(self.form, text)
        tokens: list[str] = (
            self._pieces.encode(text, out_type=str)
            if self.subwords
            else self._decoder.decode(text, ["tokens"])[0]
        )
        return tokens

    def join(self, tokens: Iterable[str]) -> str:
        """The text of `tokens`, in NFC."""
        text = ((self.delimiter or " ") if self.unit == "word" else "").join(tokens)
        if self.subwords:
            text = text.replace(_SPACE, " ").removeprefix(" ")
        return unicodedata.normalize("NFC", text)

    def all_pieces(self) -> list[str]:
        """Every subword that it can give, whether or not the training text has it."""
        return [self._pieces.id_to_piece(i) for i in range(1, len(self._pieces))] if self.subwords else []

    def spellings(self, token: str) -> list[str]:
        """How a file of word vectors might list `token`."""
        return [token, token.removeprefix(_SPACE)] if self.subwords else [token]

    @cached_property
    def _decoder(self) -> SplitTokensDecoder:
        return SplitTokensDecoder("" if self.unit == "char" else self.delimiter)

    @cached_property
    def _pieces(self) -> Any:
        import sentencepiece

        return sentencepiece.SentencePieceProcessor(model_proto=self.subwords)


def learn_subwords(texts: Sequence[str], size: int, form: Form) -> bytes:
    """A byte-pair model of about `size` pieces that keeps every character and every space."""
    import sentencepiece

    texts = [unicodedata.normalize(form, text) for text in texts]
    step = _LONGEST_PIECE_LINE  # The trainer skips long lines.
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(text[at : at + step] for text in texts for at in range(0, len(text), step)),
        model_writer=model,
        model_type="bpe",
        vocab_size=max(size, len(set().union(*texts)) + 16),
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        unk_piece="\ufffe",  # Not a character, so that "<unk>" in the data stays text.
        bos_id=-1,
        eos_id=-1,
        minloglevel=2,
    )
    return model.getvalue()
