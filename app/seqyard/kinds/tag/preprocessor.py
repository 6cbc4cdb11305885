"""From tokens to arrays, and what a tagger knows of its tags."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property, lru_cache
from itertools import accumulate, chain
from numbers import Integral
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt

from seqyard.data.batch import Array
from seqyard.data.pair_files import joined
from seqyard.data.tables.cells import as_list
from seqyard.kinds.tag.spans import Rules, Scheme, Span, completed, legal, rules_of, scheme_of
from seqyard.kinds.tag.splitting import CAUTIOUS, Splitting
from seqyard.kinds.tag.windows import WIDE_WINDOW, WINDOW
from seqyard.kinds.words.preprocessor import WordParams, WordPreprocessor
from seqyard.text.one_offs import one_off_words
from seqyard.text.pretrained import PretrainedTokenizer
from seqyard.text.vocabulary import UNKNOWN_ID
from seqyard.text.words import folded

_MOST_REMEMBERED = 200_000  # Words


class TagParams(WordParams):
    """What every task of tags has."""

    scheme: Literal["auto", "none", Scheme] = "auto"
    tag_names: list[str] | None = None  # For tags that are numbers from 0
    part_length: PositiveInt | None = 256  # A longer sentence is trained on in parts of up to so many tokens.
    hash_words: bool = True  # Whether, for spans, a word outside the vocabulary has a vector of its own


class TagPreprocessor(WordPreprocessor):
    """`fitted` has the `tags`, their `scheme` if they mark spans, and recurring words' `commonest` tags.

    `splitting` says how a text is split, and `span_labels` has the labels that no tag can spell, by suffix.
    It has `token_rows` if the training data was a table with one token in each row.
    """

    params: TagParams

    @property
    def tags(self) -> Sequence[str]:
        tags: list[str] = self.fitted["tags"]
        return tags

    @cached_property
    def ids(self) -> dict[str, int]:
        return {tag: at for at, tag in enumerate(self.tags)}

    @property
    def scheme(self) -> str | None:
        return self.fitted["scheme"] or None

    @cached_property
    def allowed(self) -> Array:
        """`[C + 1, C + 1]`, which tag may follow which."""
        size = len(self.tags) + 1
        return self.rules.allowed if self.scheme else np.ones((size, size), bool)

    @cached_property
    def rules(self) -> Rules:
        """Of tags that mark spans."""
        return rules_of(self.tags, self.fitted["scheme"])

    @cached_property
    def suffixes(self) -> dict[str, str]:
        """By a span's label."""
        return {self.label_of(Span(tag[1:], 0, 0)): tag[1:] for tag in self.tags}

    def label_of(self, span: Span) -> str:
        return str(self.fitted.get("span_labels", {}).get(span.suffix, span.label))

    @cached_property
    def splitting(self) -> Splitting:
        """An earlier release stored none, so there the run's own vocabulary tells it."""
        if "splitting" in self.fitted:
            return Splitting(**self.fitted["splitting"])
        if self.pretrained:
            return CAUTIOUS
        words = self.tokenizers["source"].tokens[UNKNOWN_ID + 1 :]
        found = Splitting.of_tokens(dict.fromkeys(words, 1), (), reads_every_word=not self.scheme)
        has_capitals = any(piece[0] == "=" and "X" in piece for piece in self.tokenizers["pieces"].tokens)
        return replace(found, case=None if has_capitals else "lower")

    @property
    def window(self) -> int:
        """The most tokens of a line that the model reads at once when it answers."""
        return max(self.params.part_length, WINDOW) if self.params.part_length else WIDE_WINDOW

    def fit_tags(self, sentences: Sequence[Sequence[str]]) -> None:
        """From the tags of all of the training files, before any sentence is held out."""
        asked = self.params.scheme
        scheme = scheme_of(sentences) if asked == "auto" else None if asked == "none" else asked
        tags = {tag for sentence in sentences for tag in (legal(sentence, scheme) if scheme else sentence)}
        self.fitted |= {"tags": sorted(completed(tags, scheme) if scheme else tags), "scheme": scheme}

    def add_tags(self, tags: set[str]) -> None:
        """They go after those of the run to start from, whose ids stay."""
        new = (completed(tags, self.scheme) if self.scheme else tags) - set(self.tags)
        self.fitted["tags"] = [*self.tags, *sorted(new)]
        vars(self).pop("ids", None)  # Reading the data has cached them.

    def fit_to_tokens(self, lines: Sequence[str]) -> None:
        """From all of the training files, once the tags are fitted."""
        private = {} if self.params.min_count == 1 else one_off_words(map(str.split, lines))
        counts = Counter(chain.from_iterable(map(str.split, lines)))
        self.fitted["splitting"] = asdict(
            Splitting.of_tokens(counts, private, reads_every_word=not self.scheme)
        )

    def fit_to_texts(self, texts: Iterable[str]) -> None:
        """For training files of raw text, which the tags are then made for."""
        self.fitted["splitting"] = asdict(Splitting.of_texts(texts))

    def fit_baseline(self, lines: Sequence[str], sentences: Sequence[Sequence[str]]) -> None:
        """Each word's commonest tag, and the commonest of all for other words. No one-off word is kept."""
        pairs: Counter[tuple[str, str]] = Counter()
        for line, tags in zip(lines, sentences, strict=True):
            pairs.update(zip(line.split(), tags, strict=True))
        one_offs = {} if self.params.min_count == 1 else one_off_words(map(str.split, lines))
        by_word: dict[str, int] = {}
        for word, tag in sorted(pairs, key=lambda pair: (-pairs[pair], pair))[:_MOST_REMEMBERED]:
            if folded(word) not in one_offs:
                by_word.setdefault(word, self.ids[tag])
        counts = Counter(chain.from_iterable(sentences))
        otherwise = self.ids[max(sorted(counts), key=counts.__getitem__)]
        self.fitted["commonest"] = [{word: at for word, at in by_word.items() if at != otherwise}, otherwise]

    def commonest_tags(self, line: str) -> list[str]:
        by_word, otherwise = self.fitted["commonest"]
        return [self.tags[by_word.get(word, otherwise)] for word in line.split()]

    def legal(self, tags: Sequence[str]) -> tuple[str, ...]:
        """The same spans, written as the scheme demands."""
        return legal(tags, self.scheme) if self.scheme else tuple(tags)

    def words(self, line: str) -> list[str]:
        return line.split()

    def written(self, target: Sequence[str]) -> str:
        return " ".join(target)

    def line_of_cells(self, cells: Mapping[str, Sequence[str | None]], joiner: str) -> str:
        """A single cell keeps the spaces at its start, which offsets count."""
        first, *others = cells["source"]
        text = joined(cells["source"], joiner) if others else first or ""
        tokens = as_list(text) if re.match(r"""\s*\[\s*['"]\S""", text) else None
        return text if tokens is None else " ".join(map(as_token, tokens))

    def _piece_features(self, tokenizer: PretrainedTokenizer, words: Sequence[str]) -> dict[str, list[int]]:
        """`starts` has the place of each word's first piece."""
        pieces = [self._cached_pieces(tokenizer, word) for word in words]
        starts = list(accumulate(map(len, pieces[:-1]), initial=1))  # One special token comes first.
        return {
            "inputs": tokenizer.with_special_tokens(list(chain.from_iterable(pieces)))[0],
            "starts": starts,
        }

    @cached_property
    def _cached_pieces(self) -> Callable[..., list[int]]:
        return lru_cache(_MOST_REMEMBERED)(_pieces_of)


def _pieces_of(tokenizer: PretrainedTokenizer, word: str) -> list[int]:
    """A word's ids as if a space came before it. One that the tokenizer drops whole is unknown."""
    return tokenizer.encode(tokenizer.split(f" {word}")).tolist() or [tokenizer.unknown]


def as_token(given: Any) -> str:
    """Spaces separate the tokens of a line, so one within a token becomes an underscore."""
    if not isinstance(given, str | Integral):
        raise TypeError
    return "_".join(unicodedata.normalize("NFC", str(given)).split()) or "_"
