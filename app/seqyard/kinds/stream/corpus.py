"""A stream's lines as UTF-8 in one array, which may be memory-mapped, in blocks of whole lines."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.cache import Arrays, Cache
from seqyard.text.tokenizer import Tokenizer

BLOCK = 1_000_000  # Characters
Block = tuple[int, int, int]  # Its first byte, its bytes and its characters


def packed(lines: Iterable[str]) -> Iterator[Arrays]:
    yield {"bytes": np.zeros(0, np.uint8), "blocks": np.zeros((0, 3), np.int64)}
    at = 0
    for text in _blocks(lines):
        content = _encoded(text)
        yield {"bytes": np.frombuffer(content, np.uint8), "blocks": np.array([[at, len(content), len(text)]])}
        at += len(content)


class Text:
    """Lines with a line feed between them. That between two blocks is not stored.

    Attributes:
        cache: of what follows from this text.
    """

    def __init__(self, content: Array, blocks: list[Block], cache: Cache) -> None:
        self._content, self._blocks, self.cache = content, blocks, cache
        self.block_count = len(blocks)
        self.characters = sum(characters + 1 for *_, characters in blocks) - 1

    def blocks(self) -> Iterator[str]:
        return map(self._decoded, self._blocks)

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(block.split("\n") for block in self.blocks())

    def sample(self, most: int) -> list[str]:
        """All the lines; or for a text of over `most` characters, that much from the starts of its blocks."""
        share = min(1, most / self.characters)
        return [line for block in self.blocks() for line in block[: round(share * len(block))].split("\n")]

    def cut(self, fraction: float) -> tuple["Text", "Text"]:
        """All but the last `fraction` of the characters, and those, cut at a line end or a space nearby."""
        at = round(self.characters * (1 - fraction))
        near = "\n".join(self._part(at, at + min(200, (self.characters - at) // 2)).blocks())
        gap = re.search("\n", near) or re.search(" ", near)
        end, start = (at + gap.start(), at + gap.end()) if gap else (at, at)
        return self._part(0, end), self._part(start, self.characters)

    def _part(self, start: int, stop: int) -> "Text":
        blocks, at = [], 0
        for block in self._blocks:
            first, _, characters = block
            low, high = max(start - at, 0), min(stop - at, characters)
            if (low, high) == (0, characters):
                blocks.append(block)
            elif low <= high:
                text = self._decoded(block)
                blocks.append((first + len(_encoded(text[:low])), len(_encoded(text[low:high])), high - low))
            at += characters + 1
        return Text(self._content, blocks, self.cache.given(start, stop))

    def _decoded(self, block: Block) -> str:
        return str(self._content[block[0] :][: block[1]].data, "utf-8", "surrogatepass")


def tokens_of(split: Callable[[str], list[str]], lines: Iterable[str], end: str) -> Iterator[str]:
    return chain.from_iterable([*split(line), end] for line in lines)


def ids_of(tokenizer: Tokenizer, lines: Iterable[str]) -> Array:
    """The ids of each line's tokens, and then `<eos>`."""
    return tokenizer.encode(tokens_of(tokenizer.split, lines, tokenizer.tokens[tokenizer.end]))


def encoded(tokenizer: Tokenizer, block: str) -> Arrays:
    return {"ids": ids_of(tokenizer, block.split("\n"))}


def _blocks(lines: Iterable[str]) -> Iterator[str]:
    waiting, size = [], 0
    for line in lines:
        waiting.append(line)
        if (size := size + len(line) + 1) >= BLOCK:
            yield "\n".join(waiting)
            waiting, size = [], 0
    if waiting:
        yield "\n".join(waiting)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
