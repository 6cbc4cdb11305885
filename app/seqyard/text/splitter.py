"""Cutting text into characters, words or subwords, and putting it together again."""

import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from seqyard.text.one_offs import one_off_parts
from seqyard.text.tokens import SplitTokensDecoder

Unit = Literal["char", "word", "subword"]
Form = Literal["NFC", "NFD", "NFKC", "NFKD"]

_SPACE = "\u2581"  # How SentencePiece writes one.
_UNKNOWN = "\u2585"  # Its mark for an unknown character, which is in no piece.
# The characters that it cannot keep as text, and the token of each. No piece has a space after its start.
_OWN_TOKENS = {_SPACE: f"\\{_SPACE}", _UNKNOWN: _UNKNOWN, "\0": "\0"}
_RESERVED = re.compile(f"[{''.join(_OWN_TOKENS)}]")
_LONGEST_PIECE_LINE = 1000
BETWEEN_FEATURES = "[;,| ]"


@dataclass(frozen=True)
class Splitter:
    unit: Unit
    form: Form = "NFC"
    delimiter: str | None = None  # Between words; None is any white space.
    subwords: bytes | None = None  # A SentencePiece model
    features: bool = (
        False  # Whether whole symbols follow the last tab. Each is a token that begins with a tab.
    )

    def split(self, text: str) -> list[str]:
        text = unicodedata.normalize(self.form, text)
        if self.features:
            text, symbols = split_features(text)
            return [*self._tokens(text), *(f"\t{symbol}" for symbol in symbols)]
        return self._tokens(text)

    def _tokens(self, text: str) -> list[str]:
        if self.subwords:
            return self._subwords(text)
        return list(self._decoder.decode(text, ["tokens"])[0])

    def join(self, tokens: Iterable[str]) -> str:
        """The text of `tokens`, in NFC."""
        if self.subwords:
            parts = (_SPACE if t == _OWN_TOKENS[_SPACE] else t.replace(_SPACE, " ") for t in tokens)
            text = "".join(parts).removeprefix(" ")
        else:
            text = ((self.delimiter or " ") if self.unit == "word" else "").join(tokens)
        return unicodedata.normalize("NFC", text)

    def all_pieces(self) -> list[str]:
        """Every subword that it can give, whether or not the training text has it."""
        return [self._pieces.id_to_piece(i) for i in range(1, len(self._pieces))] if self.subwords else []

    def spellings(self, token: str) -> list[str]:
        """How a file of word vectors might list `token`."""
        return [token, token.removeprefix(_SPACE)] if self.subwords else [token]

    def _subwords(self, text: str) -> list[str]:
        """SentencePiece sees each reserved character as an unknown one, which then gets its own token."""
        reserved = _RESERVED.findall(text)
        pieces: list[str] = self._pieces.encode(
            _RESERVED.sub(_UNKNOWN, text) if reserved else text, out_type=str
        )
        if not reserved:
            return pieces
        own = (_OWN_TOKENS[character] for character in reserved)
        parts = (part for piece in pieces for part in re.split(f"({_UNKNOWN})", piece) if part)
        return [next(own) if part == _UNKNOWN else part for part in parts]

    @cached_property
    def _decoder(self) -> SplitTokensDecoder:
        return SplitTokensDecoder("" if self.unit == "char" else self.delimiter)

    @cached_property
    def _pieces(self) -> Any:
        import sentencepiece

        return sentencepiece.SentencePieceProcessor(model_proto=self.subwords)


def split_features(text: str) -> tuple[str, list[str]]:
    """A source, and the features after its last tab."""
    source, tab, features = text.rpartition("\t")
    return (source, [part for part in re.split(BETWEEN_FEATURES, features) if part]) if tab else (text, [])


def learn_subwords(texts: Sequence[str], size: int, form: Form) -> bytes:
    """A byte-pair model of about `size` pieces that keeps every character and every space."""
    import sentencepiece

    # The trainer would skip a whole line for holding its mark of an unknown character.
    texts = [unicodedata.normalize(form, text).replace(_UNKNOWN, " ") for text in texts]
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


def shared_subwords(model: bytes, examples: Iterable[str], form: Form) -> bytes:
    """`model` without the pieces that only one of `examples` has. Their text is cut into smaller ones."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

    proto = ModelProto.FromString(model)
    parts = [piece.piece.replace(_SPACE, " ") for piece in proto.pieces]
    dropped = one_off_parts(parts, (unicodedata.normalize(form, example) for example in examples))
    for at in reversed(range(len(parts))):
        if parts[at] in dropped:
            del proto.pieces[at]
    return bytes(proto.SerializeToString())
