"""From a line or a stored pair to a chat, and from a chat to the ids that a decoder reads."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, starmap
from pathlib import Path
from unicodedata import normalize

from seqyard.data.cache import Arrays
from seqyard.data.chat_files import MESSAGES, messages_in
from seqyard.data.chats import ChatLine
from seqyard.data.pair_files import joined
from seqyard.errors import InputError
from seqyard.kinds.chat.corpus import ChatBatch, encoded
from seqyard.kinds.pairs.corpus import Pair
from seqyard.kinds.pairs.fitting import PairParams
from seqyard.kinds.preprocessor import Preprocessor
from seqyard.text.chat import ChatTokenizer, Message, Turn

_SEVERAL = '{"messages": ['  # How a source begins that is more than one user's text
_SHOWN = 24  # The tokens that a preview shows of each end of a long stretch


class TooLong(InputError):
    """A chat leaves the model no room to answer."""


def source_of(messages: Sequence[Message]) -> str:
    """What comes before an answer, as the text that a pair stores."""
    first = messages[0]
    is_plain = len(messages) == 1 and first["role"] == "user" and not first["content"].startswith(_SEVERAL)
    return first["content"] if is_plain else str(ChatLine.of(messages))


def messages_before(source: str) -> list[Message]:
    return (
        json.loads(source)[MESSAGES] if source.startswith(_SEVERAL) else [{"role": "user", "content": source}]
    )


def encoded_pairs(tokenizer: ChatTokenizer, system: str | None, limit: int, pairs: Sequence[Pair]) -> Arrays:
    def turns(source: str, target: str) -> Iterator[Turn]:
        chat = [*_with_system(system, messages_before(source)), {"role": "assistant", "content": target}]
        try:
            yield from tokenizer.turns(chat)
        except InputError as error:
            raise InputError(f"the chat whose last answer begins {target[:40]!r}: {error}") from None

    return encoded(starmap(turns, pairs), limit)


def _with_system(system: str | None, messages: Sequence[Message]) -> list[Message]:
    lacks_it = system is not None and messages[0]["role"] != "system"
    return [{"role": "system", "content": system}, *messages] if lacks_it else list(messages)


class ChatPreprocessor(Preprocessor):
    params: PairParams

    @property
    def tokenizer(self) -> ChatTokenizer:
        own = self.tokenizers["chat"]
        assert isinstance(own, ChatTokenizer)
        return own

    @property
    def system(self) -> str | None:
        """The system prompt that all training chats had, if any. A chat that has none is given it."""
        return self.fitted.get("system")

    def use_tokenizer(self, path: Path, prefix: str) -> None:
        self.tokenizers = {"chat": ChatTokenizer.of_checkpoint(path)}

    # Prompts

    def input_columns(self) -> Sequence[str]:
        """Plain columns are read from a table that has no messages."""
        return (MESSAGES, "source", "features") if self.fitted["features"] else (MESSAGES, "source")

    def line_of_cells(self, cells: Mapping[str, Sequence[str | None]], joiner: str) -> str:
        source = joined(cells["source"], joiner)
        return f"{source}\t{joined(cells['features'], ';')}" if source and "features" in cells else source

    def asked_in(self, line: str) -> list[Message]:
        """A saved chat may end in its answer, which is left out."""
        if not isinstance(line, ChatLine):
            return [{"role": "user", "content": normalize("NFC", line.strip())}]
        messages = messages_in(line)
        while messages and messages[-1]["role"] == "assistant":
            messages.pop()
        if not messages:
            raise ValueError("it has no message to answer")
        return messages

    def line_of(self, source: str) -> str:
        """The shortest line that asks what a pair's `source` does."""
        first, *rest = messages = messages_before(source)
        return source_of(rest if rest and first == {"role": "system", "content": self.system} else messages)

    def prompt(self, messages: Sequence[Message]) -> list[int]:
        most = self.task.kind.longest_line
        if (size := sum(len(message["content"]) for message in messages)) > most:
            raise TooLong(f"the chat has {size:,} characters, and the limit is {most:,}.")
        ids = self.tokenizer.prompt(_with_system(self.system, messages))
        if len(ids) >= (most := self.tokenizer.context):
            raise TooLong(
                f"the chat has {len(ids):,} tokens, and the model has room for {most:,} with its answer."
            )
        return ids

    # Answers

    def length_limit(self, prompt: Sequence[int], asked: int | None = None) -> int:
        """The most tokens that an answer may have, with its end."""
        usual = math.ceil((self.params.length_ratio or 0) * len(prompt)) + (self.params.length_slack or 0)
        return max(1, min(asked or usual, self.tokenizer.context - len(prompt)))

    def text_of(self, ids: Sequence[int]) -> str:
        own = self.tokenizer
        return own.text_of(id_ for id_ in ids if id_ not in own.ends).removeprefix(own.opening)

    def symbols(self, text: str) -> list[str]:
        """The units that edits are counted in."""
        return text.split()

    def describe(self, row: ChatBatch) -> tuple[str, str]:
        source, target = row.info["pairs"][0]
        return self.line_of(source), target

    def stretches(self, row: ChatBatch) -> list[tuple[str, str]]:
        """From the ids, so that it shows what a model would get."""
        found = []
        for is_scored, tokens in groupby(zip(*row.tokens(0), strict=True), lambda token: token[1]):
            pieces = self.tokenizer.pieces([int(id_) for id_, _ in tokens])
            if (hidden := len(pieces) - 2 * _SHOWN) > _SHOWN:
                pieces[_SHOWN:-_SHOWN] = [f" ...{hidden:,} more... "]
            found.append(("scored" if is_scored else "read", "·".join(pieces)))
        return found
