"""A pretrained model's own tokenizer, from its `tokenizer.json` or a BERT's `vocab.txt`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seqyard.errors import InputError
from seqyard.startup import require_extra

TOKENIZER_FILE, WORD_PIECES_FILE, TOKENIZER_CONFIG = "tokenizer.json", "vocab.txt", "tokenizer_config.json"
END_OF_DOCUMENT = "<|endoftext|>"
_UNKNOWN = ("[UNK]", "<unk>")
# A model that can spell any text needs no unknown token, so the one that ends its documents stands in.
_DOCUMENT_ENDS = (END_OF_DOCUMENT, "<|end_of_text|>", "</s>")


class PretrainedTokenizer:
    """It never cuts or pads, whatever its file says, and a text that spells `[SEP]` or `</s>` is just text.

    Args:
        prefix: what is put before every text, as T5's tasks are named.
        format: a run keeps the one that it was trained with. In format 1, T5 and XLM-R find their special
            tokens in a text, and `END_OF_DOCUMENT` is text in a corpus too.
    """

    unit = "subword"

    def __init__(self, path: Path, prefix: str = "", format: int = 2) -> None:
        require_extra("pretrained", "this run", "tokenizers")
        import tokenizers

        self._prefix, self._format, self._document_end = prefix, format, ""
        try:
            self._file = _from_word_pieces(path) if path.name == WORD_PIECES_FILE else path.read_bytes()
            self._own = tokenizers.Tokenizer.from_buffer(self._file)
        except OSError:
            raise
        except Exception as error:  # The library raises no narrower class.
            raise InputError(f"{path} is not a tokenizer: {error}.") from None
        self._own.no_padding()
        self._own.no_truncation()
        self._own.encode_special_tokens = True
        spells_all = getattr(self._own.model, "byte_fallback", False)
        names = (*_DOCUMENT_ENDS, *_UNKNOWN) if spells_all else (*_UNKNOWN, *_DOCUMENT_ENDS)
        ids = list(map(self._own.token_to_id, names))
        if all(id_ is None for id_ in ids):
            raise InputError(f"{path} has none of the special tokens {', '.join(names)}.")
        self.unknown: int = next(id_ for id_ in ids if id_ is not None)
        # A model with no token that closes a text reads running text, where a line end does that.
        self.end: int = self._own.encode("\n").ids[-1]
        # Only a Unigram model holds its special tokens as pieces that a text can match.
        can_match = format > 1 and isinstance(self._own.model, tokenizers.models.Unigram)
        added = self._own.get_added_tokens_decoder().values()
        self._matchable = {token.content for token in added if token.special and can_match}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """The library's own pickle leaves this setting out."""
        vars(self).update(state)
        self._own.encode_special_tokens = True

    def for_corpus(self) -> Self:
        """The same, but that it reads `END_OF_DOCUMENT` as the model's own token."""
        reader = copy(self)
        known = (token for token in _DOCUMENT_ENDS if self._own.token_to_id(token) is not None)
        reader._document_end = next(known, "") if self._format > 1 else ""
        return reader

    @cached_property
    def tokens(self) -> Sequence[str]:
        names = {id_: token for token, id_ in self._own.get_vocab().items()}
        return [names.get(id_, "") for id_ in range(max(names) + 1)]

    def split(self, text: str) -> list[str]:
        """A character that it does not know is a token too, which `encode` turns into the unknown one."""
        text = (self._prefix + text).encode(errors="replace").decode()  # It refuses lone surrogates.
        first, *others = text.split(END_OF_DOCUMENT) if self._document_end else [text]
        tokens = self._pieces(first)
        for document in others:
            tokens += [self._document_end, *self._pieces(document)]
        return tokens

    def _pieces(self, text: str) -> list[str]:
        tokens: list[str] = self._own.encode(text, add_special_tokens=False).tokens
        if self._matchable.isdisjoint(tokens):
            return tokens
        tokens = self._without_specials.encode(text, add_special_tokens=False).tokens
        # One is still found if the model knows none of its characters.
        return [self.tokens[self.unknown] if token in self._matchable else token for token in tokens]

    @cached_property
    def _without_specials(self) -> Any:
        """A copy in which each special piece holds a space, as no word does."""
        spec = json.loads(self._own.to_str())
        spec["added_tokens"] = [token for token in spec["added_tokens"] if not token["special"]]
        for entry in spec["model"]["vocab"]:
            entry[0] += " " * (entry[0] in self._matchable)
        return self._own.from_str(json.dumps(spec))

    def join(self, tokens: Iterable[str]) -> str:
        return str(self._own.decode(self.encode(tokens).tolist()))

    def encode(self, tokens: Iterable[str]) -> NDArray[np.int32]:
        ids = map(self._own.token_to_id, tokens)
        return np.fromiter((self.unknown if id_ is None else id_ for id_ in ids), np.int32)

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.tokens[id_] for id_ in ids]

    def with_special_tokens(self, *texts: list[int]) -> tuple[list[int], list[int]]:
        """The ids of one text or two among the model's special tokens, and the segment of each."""
        ids: list[int] = []
        segments: list[int] = []
        for part, segment in self._frames[len(texts)]:
            ids += (added := texts[~part] if part < 0 else [part])
            segments += [segment] * len(added)
        return ids, segments

    @cached_property
    def begin(self) -> list[int]:
        """The ids that stand before a text."""
        return list(takewhile(lambda part: part >= 0, (part for part, _ in self._frames[1])))

    @cached_property
    def _frames(self) -> dict[int, list[tuple[int, int]]]:
        """By the number of texts: each place's id, or `~n` where text n goes, with its segment."""
        frames = {}
        for count in (1, 2):
            found = self._own.encode(*"a" * count)
            parts = zip(found.ids, found.sequence_ids, found.type_ids, strict=True)
            frame = [(id_ if text is None else ~text, segment) for id_, text, segment in parts]
            frames[count] = [one for at, one in enumerate(frame) if one[0] >= 0 or one not in frame[:at]]
        return frames

    def save(self, folder: Path) -> dict[str, Any]:
        (folder / TOKENIZER_FILE).write_bytes(self._file)
        return {"prefix": self._prefix, **({"format": self._format} if self._format > 1 else {})}

    @classmethod
    def load(cls, folder: Path, entry: Mapping[str, Any]) -> Self:
        return cls(folder / TOKENIZER_FILE, entry["prefix"], entry.get("format", 1))

    def __str__(self) -> str:
        after = f", after the prefix {self._prefix!r}" if self._prefix else ""
        return f"the pretrained model's subwords{after}, a vocabulary of {len(self.tokens):,}"


def _from_word_pieces(path: Path) -> bytes:
    """The `tokenizer.json` of a BERT that has only a `vocab.txt`, and maybe a `tokenizer_config.json`."""
    from tokenizers.implementations.bert_wordpiece import BertWordPieceTokenizer
    from tokenizers.models import WordPiece

    pieces, beside = WordPiece.read_file(str(path)), path.with_name(TOKENIZER_CONFIG)
    config = json.loads(beside.read_bytes()) if beside.exists() else {}
    is_cased = any(piece.isascii() and piece.isalpha() and not piece.islower() for piece in pieces)
    made = BertWordPieceTokenizer(
        pieces,
        lowercase=config.get("do_lower_case", not is_cased),
        strip_accents=config.get("strip_accents"),
        handle_chinese_chars=config.get("tokenize_chinese_chars", True),
    )
    return str(made.to_str()).encode()
