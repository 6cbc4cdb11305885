"""From a line of text to the arrays that a classifier or a tagger reads."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import PositiveInt

from seqyard.kinds.preprocessor import Preprocessor
from seqyard.kinds.words.corpus import Corpus, PieceCorpus, WordBatch, WordCorpus
from seqyard.plugin.params import Fraction, Params
from seqyard.text.pretrained import PretrainedTokenizer
from seqyard.text.tokenizer import FittedTokenizer
from seqyard.text.vocabulary import Vocabulary
from seqyard.text.words import folded


class WordParams(Params):
    """What every task of labels or tags has."""

    encoding: str = "utf-8"
    vocab_size: PositiveInt = 30_000  # Of words, and again of pieces
    min_count: PositiveInt | None = None
    valid_fraction: Fraction | None = None
    group_copies: bool = True  # Whether the hold-out keeps together the texts that the model reads alike


class WordPreprocessor(Preprocessor, ABC):
    """A model reads either words with their spelling, or the word pieces of a pretrained tokenizer."""

    params: WordParams

    @abstractmethod
    def words(self, line: str) -> list[str]:
        """What the model reads of a line. Raises ValueError for a malformed one."""

    @abstractmethod
    def written(self, target: Any) -> str:
        """A target as `predict` would write it."""

    @abstractmethod
    def _piece_features(self, tokenizer: PretrainedTokenizer, words: Sequence[str]) -> dict[str, list[int]]:
        """What a pretrained encoder reads of one sentence, with the ids as `inputs`."""

    @property
    def pretrained(self) -> PretrainedTokenizer | None:
        tokenizer = self.tokenizers.get("source")
        return tokenizer if isinstance(tokenizer, PretrainedTokenizer) else None

    @property
    def units(self) -> str:
        """For a message."""
        return "word pieces" if self.pretrained else "words"

    def use_tokenizer(self, path: Path, prefix: str) -> None:
        self.tokenizers["source"] = PretrainedTokenizer(path)

    def fit_corpus(self, lines: Iterable[str]) -> Corpus:
        """The corpus of the training lines. Where there are no tokenizers yet, it fits them."""
        if self.tokenizers:
            return self.corpus(map(self.words, lines))
        corpus = WordCorpus(map(self.words, lines))
        self.tokenizers |= corpus.fitted_tokenizers(self.params.vocab_size, self.params.min_count)
        return corpus.look_up(self.tokenizers)

    def add_words(self, lines: Iterable[str]) -> None:
        """New labels bring new words. They go after the old ones, whose ids stay."""
        if self.pretrained:
            return
        most = self.params.vocab_size
        found = WordCorpus(map(self.words, lines)).fitted_tokenizers(most, self.params.min_count)
        for name, own in found.items():
            old = self.tokenizers[name].tokens
            known = set(old)
            new = [token for token in own.tokens if token not in known][: max(0, most - len(old))]
            self.tokenizers[name] = FittedTokenizer(own.splitter, Vocabulary([*old, *new], reserved=True))

    def corpus(self, sentences: Iterable[Sequence[str]]) -> Corpus:
        """Each sentence is what `words` gave."""
        if tokenizer := self.pretrained:
            return PieceCorpus((self._piece_features(tokenizer, one) for one in sentences), tokenizer.unknown)
        return WordCorpus(sentences).look_up(self.tokenizers)

    def question(self, sentences: Sequence[Sequence[str]]) -> WordBatch:
        """A batch with no targets."""
        features = self.corpus(sentences).features(np.arange(len(sentences)))
        return WordBatch(features, {}, {"labels": np.ones(len(sentences), np.float32)})

    def as_read(self, line: str) -> tuple[Hashable, ...]:
        """The same for two lines that the model reads as the same words."""
        if tokenizer := self.pretrained:
            return tuple(self._piece_features(tokenizer, self.words(line))["inputs"])
        return tuple(map(folded, self.words(line)))

    def unknown_tokens(self, line: str) -> tuple[int, int]:
        """How many of a line's tokens tell the model nothing, and how many it has."""
        source = self.tokenizers["source"]
        if self.pretrained:
            ids = self.as_read(line)[1:-1]  # Without the special tokens at its ends
            return ids.count(source.unknown), len(ids)
        words = self.words(line)
        new = list(compress(words, source.encode(map(str.lower, words)) == source.unknown))
        return self.corpus([new]).unknown_count() if new else 0, len(words)

    def describe(self, row: WordBatch) -> tuple[str, str]:
        return row.examples[0].line, self.written(row.examples[0].target)

    def input_columns(self) -> Sequence[str]:
        return ("source",)
