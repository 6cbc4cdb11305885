"""A pretrained model's own tokenizer, from its `tokenizer.json`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from seqyard.errors import InputError

TOKENIZER_FILE = "tokenizer.json"
_UNKNOWN = ("[UNK]", "<unk>", "<|endoftext|>")  # GPT-2 can spell any text, so there it is only never written.


class PretrainedTokenizer:
    """It never cuts or pads, whatever its file says, and a text that spells `[SEP]` is just text.

    `prefix` is put before every text, as T5's tasks are named.
    """

    unit = "subword"

    def __init__(self, path: Path, prefix: str = "") -> None:
        try:
            import tokenizers
        except ModuleNotFoundError:
            raise InputError("this run needs tokenizers. In a clone: pip install '.[pretrained]'") from None

        self._prefix = prefix
        self._file = path.read_bytes()
        try:
            self._own = tokenizers.Tokenizer.from_buffer(self._file)
        except Exception as error:  # The library raises no narrower class.
            raise InputError(f"{path} is not a tokenizer: {error}.") from None
        self._own.no_padding()
        self._own.no_truncation()
        self._own.encode_special_tokens = True
        ids = [self._own.token_to_id(token) for token in _UNKNOWN]
        if all(id_ is None for id_ in ids):
            raise InputError(f"{path} has none of the special tokens {', '.join(_UNKNOWN)}.")
        self.unknown: int = next(id_ for id_ in ids if id_ is not None)
        # A model with no token that closes a text reads running text, where a line end does that.
        self.end: int = (self._own.encode("").ids or self._own.encode("\n").ids)[-1]

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        """The library's own pickle leaves this setting out."""
        vars(self).update(state)
        self._own.encode_special_tokens = True

    @cached_property
    def tokens(self) -> Sequence[str]:
        names = {id_: token for token, id_ in self._own.get_vocab().items()}
        return [names.get(id_, "") for id_ in range(max(names) + 1)]

    def split(self, text: str) -> list[str]:
        """A character that it does not know is a token too, which `encode` turns into the unknown one."""
        text = (self._prefix + text).encode(errors="replace").decode()  # It refuses lone surrogates.
        return list(self._own.encode(text, add_special_tokens=False).tokens)

    def join(self, tokens: Iterable[str]) -> str:
        return str(self._own.decode(self.encode(tokens).tolist()))

    def encode(self, tokens: Iterable[str]) -> NDArray[np.int32]:
        ids = map(self._own.token_to_id, tokens)
        return np.fromiter((self.unknown if id_ is None else id_ for id_ in ids), np.int32)

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.tokens[id_] for id_ in ids]

    def framed(self, *texts: list[int]) -> tuple[list[int], list[int]]:
        """The ids of one text or two among the model's special tokens, and the segment of each."""
        ids: list[int] = []
        segments: list[int] = []
        for part, segment in self._frames[len(texts)]:
            ids += (added := texts[~part] if part < 0 else [part])
            segments += [segment] * len(added)
        return ids, segments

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
        return {"prefix": self._prefix}

    @classmethod
    def load(cls, folder: Path, entry: Mapping[str, Any]) -> Self:
        return cls(folder / TOKENIZER_FILE, entry["prefix"])

    def __str__(self) -> str:
        after = f", after the prefix {self._prefix!r}" if self._prefix else ""
        return f"the pretrained model's subwords{after}, a vocabulary of {len(self.tokens):,}"
