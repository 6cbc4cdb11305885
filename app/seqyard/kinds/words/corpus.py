"""Sentences of words, ready to be batched."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from seqyard.data.batch import Array, Batch, padded
from seqyard.data.batching import Ragged, bucket
from seqyard.text.one_offs import one_off_words
from seqyard.text.splitter import Splitter
from seqyard.text.tokenizer import FittedTokenizer, Tokenizer
from seqyard.text.vocabulary import END_ID, UNKNOWN_ID, Vocabulary
from seqyard.text.words import PIECES, folded, pieces_of

BETWEEN_TEXTS = "\t"  # A word of its own
_TELLING = slice(4, 6)  # Among a word's pieces, its first three letters and its last three


class Example(NamedTuple):
    line: str  # As `predict` reads it
    target: Any
    place: tuple[str | None, int]  # Its file and its line, or else its number in the split


class WordBatch(Batch):
    """`inputs` `[B, T]` are the words' ids, `pieces` `[B, T, P]` their pieces', and `info` has `examples`.

    With two texts, `roles` `[B, T]` is 0 in the first and 1 in the second, plus 2 for a word that both have.
    """

    @property
    def examples(self) -> Sequence[Example]:
        return list(self.info["examples"])

    def unpadded(self, row: int) -> Self:
        one = super().unpadded(row)
        return one.replaced(**{name: one.x[name][:, : one.seq_length[0]] for name in self.step_features()})

    def bucketed(self) -> Self:
        batch = self.filled(1 if len(self) == 1 else int(bucket(len(self))))
        return batch.replaced(**{n: padded(x, bucket(x.shape[1])) for n, x in batch.x.items() if x.ndim > 1})


class Corpus(Protocol):
    """Sentences, and the features that a model reads of them."""

    lengths: Array  # The steps that each takes

    def unknown_count(self) -> int:
        """How many of those steps tell the model nothing."""

    def features(self, rows: Array) -> dict[str, Array]: ...


class WordCorpus:
    """Each distinct word is looked up once."""

    def __init__(self, sentences: Iterable[Sequence[str]]) -> None:
        self.types: dict[str, int] = {}
        self.words = Ragged.of_tokens(sentences, self.types)
        self.lengths = self.words.lengths

    def sentences(self) -> Iterator[list[str]]:
        types = list(self.types)
        for start, length in zip(self.words.starts, self.lengths, strict=True):
            yield [types[at] for at in self.words.flat[start : start + length].tolist()]

    def fitted_tokenizers(self, most: int, min_count: int | None) -> dict[str, FittedTokenizer]:
        """No one-off word is kept, unless `min_count` is 1. A piece is kept if two words have it.

        The one-off words of one example count as one word, and none counts for a piece that is all of it.
        """
        one_offs = {} if min_count == 1 else one_off_words(self.sentences())
        words: Counter[str] = Counter()
        holders: set[tuple[str, str | int]] = set()  # Each piece with a word, or with a one-off's example
        for word, count in zip(self.types, np.bincount(self.words.flat).tolist(), strict=True):
            if (lower := folded(word)) in one_offs:
                whole = ("", f"^{lower}", f"{lower}$")
                holders.update((piece, one_offs[lower]) for piece in pieces_of(word) if piece not in whole)
            else:
                words[lower] += count
                holders.update((piece, word) for piece in pieces_of(word) if piece)
        pieces = Counter(piece for piece, _ in holders)
        return {
            name: FittedTokenizer(
                Splitter("word", "NFKC", None),
                Vocabulary.from_counts(counts, reserved=True, most=most, min_count=fewest),
            )
            for name, counts, fewest in (("source", words, min_count or 1), ("pieces", pieces, 2))
        }

    def look_up(self, tokenizers: Mapping[str, Tokenizer]) -> Self:
        """The last row of each table is for the -1 that follows a sentence."""
        spellings, numbers = list(map(folded, self.types)), dict[str, int]()
        self._spellings = np.array([*(numbers.setdefault(word, len(numbers)) for word in spellings), -1])
        self._ids = np.append(tokenizers["source"].encode(spellings), np.int32(END_ID))
        pieces = tokenizers["pieces"].encode(piece for word in self.types for piece in pieces_of(word))
        self._pieces = np.pad(pieces.reshape(-1, PIECES), [(0, 1), (0, 0)], constant_values=UNKNOWN_ID)
        return self

    def unknown_count(self) -> int:
        """The words of which the vocabularies have neither the whole, the beginning nor the end.

        A number's shape tells enough of it.
        """
        is_unknown = (self._ids == UNKNOWN_ID) & (self._pieces[:, _TELLING] == UNKNOWN_ID).all(axis=1)
        is_unknown &= [*(not word.isdecimal() for word in self.types), False]
        return int(is_unknown[self.words.flat].sum())

    def features(self, rows: Array) -> dict[str, Array]:
        lengths = self.lengths[rows]
        types = self.words.padded(rows, lengths.max())
        features = {"inputs": self._ids[types], "seq_length": lengths, "pieces": self._pieces[types]}
        if BETWEEN_TEXTS in self.types:  # Then each sentence is two texts.
            second, words = np.cumsum(types == self.types[BETWEEN_TEXTS], axis=1), self._spellings[types]
            # One number for each word of each row, whose last bit tells the text
            keys = 2 * (words * len(rows) + np.arange(len(rows))[:, None]) + second
            features["roles"] = (second + 2 * np.isin(keys ^ 1, keys)).astype(np.int32)
        return features


class PieceCorpus:
    """For a pretrained encoder. Each example is its features `[steps]`, with `inputs` among them."""

    def __init__(self, examples: Iterable[dict[str, list[int]]], unknown: int) -> None:
        self._examples = [{name: np.array(ids, np.int32) for name, ids in one.items()} for one in examples]
        self._unknown = unknown
        self.lengths = np.array([len(one["inputs"]) for one in self._examples], np.int32)

    def unknown_count(self) -> int:
        return sum(int((one["inputs"] == self._unknown).sum()) for one in self._examples)

    def features(self, rows: Array) -> dict[str, Array]:
        chosen = [self._examples[row] for row in rows]
        features = {name: stacked([one[name] for one in chosen]) for name in chosen[0]}
        if "starts" in features:
            features["words"] = np.array([len(one["starts"]) for one in chosen], np.int32)
        return {**features, "seq_length": self.lengths[rows]}


def stacked(rows: Sequence[Array]) -> Array:
    """With zeros after each."""
    grid = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), rows[0].dtype)
    for line, row in zip(grid, rows, strict=True):
        line[: len(row)] = row
    return grid
