"""Sentences with a tag for each token."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import accumulate, chain
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from pydantic import PositiveInt

from seqyard.data.batch import Array, padded
from seqyard.data.batching import bucket
from seqyard.data.conll import SPAN_TAG
from seqyard.data.pair_files import joined
from seqyard.data.reading import listed, warn
from seqyard.data.shapes import Shapes
from seqyard.data.tables.cells import as_list
from seqyard.data.tagged_files import TOKEN_ROWS
from seqyard.errors import InputError
from seqyard.kinds.tag.spans import Scheme, allowed_transitions, completed, legal, scheme_of, spans_in
from seqyard.kinds.tag.windows import WIDE_WINDOW, WINDOW
from seqyard.kinds.words.corpus import Example, WordBatch
from seqyard.kinds.words.dataset import WordDataset, WordParams, place_of
from seqyard.kinds.words.pieces import PieceDataset
from seqyard.text.one_offs import one_off_words
from seqyard.text.words import folded

_MOST_TAGS = 5000
_MOST_REMEMBERED = 200_000  # Words, for the baseline
_NO_SENTENCE = 200  # Tokens, where a split has only one


class TagParams(WordParams):
    """What every task of tags has."""

    scheme: Literal["auto", "none", Scheme] = "auto"
    tag_names: list[str] | None = None  # For tags that are numbers from 0
    part_length: PositiveInt | None = 256  # A longer sentence is trained on in parts of up to so many tokens.


class TagBatch(WordBatch):
    """The targets are `labels` `[B, T]`, with -1 where there is none, and the sentences' `steps` `[B]`."""

    def unpadded(self, row: int) -> Self:
        one = super().unpadded(row)
        words = slice(one.y["steps"][0])
        starts = {"starts": one.x["starts"][:, words]} if "starts" in one.x else {}
        return one.replaced(labels=one.labels[:, words], mask=one.mask[:, words], **starts)

    def bucketed(self) -> Self:
        batch = super().bucketed()
        steps = bucket(batch.mask.shape[1])
        return batch.replaced(labels=padded(batch.labels, steps, -1), mask=padded(batch.mask, steps))

    def cut(self, values: Array) -> Array:
        return values[: len(self), : self.mask.shape[1]]


class TagDataset(WordDataset):
    """`fitted` has the `tags`, their `scheme` if they mark spans, and recurring words' `commonest` tags."""

    params: TagParams
    yields = "(tokens, tags), as two lists or two strings"
    batch_class = TagBatch

    @property
    def tags(self) -> Sequence[str]:
        tags: list[str] = self.fitted["tags"]
        return tags

    @property
    def scheme(self) -> str | None:
        return self.fitted["scheme"] or None

    @cached_property
    def allowed(self) -> Array:
        """`[C + 1, C + 1]`, which tag may follow which."""
        size = len(self.tags) + 1
        return allowed_transitions(self.tags, self.scheme) if self.scheme else np.ones((size, size), bool)

    @property
    def window(self) -> int:
        """The most tokens of a line that the model reads at once when it answers."""
        return max(self.params.part_length, WINDOW) if self.params.part_length else WIDE_WINDOW

    def prepare(self) -> tuple[Shapes, list[WordBatch]]:
        """A long sentence would be a batch by itself, and one step would go through it token by token."""
        prepared = super().prepare()
        most = self.params.part_length
        if most and (long := sum(len(example.target) > most for example in self._train)):
            self.notes.append(
                f"Training sentences of over {most:,} tokens, which are learnt in parts: {long:,}"
            )
            self._train = [part for example in self._train for part in self._parts(example, most)]
            self._corpus = self.corpus(self.words(example.line) for example in self._train)
        return prepared

    def words(self, line: str) -> list[str]:
        return line.split()

    def written(self, target: Sequence[str]) -> str:
        return " ".join(target)

    def commonest_tags(self, line: str) -> list[str]:
        by_word, otherwise = self.fitted["commonest"]
        return [self.tags[by_word.get(word, otherwise)] for word in line.split()]

    def describe(self, row: WordBatch) -> tuple[str, str]:
        return row.examples[0].line, self.written(row.examples[0].target)

    def input_columns(self) -> Sequence[str]:
        if self.log.columns.get(TOKEN_ROWS):
            warn(
                "each row is tagged as a sentence by itself. If the rows are tokens, join them "
                "into sentences."
            )
        return ("source",)

    def line_of_cells(self, cells: Mapping[str, Sequence[str | None]], joiner: str) -> str:
        text = joined(cells["source"], joiner)
        tokens = as_list(text) if re.match(r"""\[\s*['"]\S""", text) else None
        return text if tokens is None else " ".join(map(_token, tokens))

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {tag: at for at, tag in enumerate(self.tags)}

    def _example(self, given: Any) -> tuple[str, tuple[str, ...]]:
        if isinstance(given, str | Mapping) or len(given) != 2:
            raise TypeError
        tokens, tags = (part.split() if isinstance(part, str) else list(part) for part in given)
        if len(tokens) != len(tags):
            raise ValueError(
                f"found {len(tokens)} tokens and {len(tags)} tags, from {str(tokens[:5])[:80]} on."
            )
        if None in tokens or None in tags:
            raise ValueError(
                f"a token or a tag is missing, in the sentence that begins {str(tokens[:5])[:80]}."
            )
        return " ".join(map(_token, tokens)), tuple(self._named(_token(tag)) for tag in tags)

    def _named(self, tag: str) -> str:
        if not (names := self.params.tag_names) or tag in names:
            return tag
        if not tag.isdecimal() or int(tag) >= len(names):
            raise ValueError(f"found the tag {tag!r}, and params.tag_names names 0 to {len(names) - 1}.")
        return _token(names[int(tag)])

    def _settled(self, examples: list[Example], split: str) -> list[Example]:
        if len(examples) == 1 and len(examples[0].target) > _NO_SENTENCE:
            warn(
                f"the {split} split is read as one sentence of {len(examples[0].target):,} tokens. "
                "Put a blank "
                "line after each sentence, or name a table's column of sentence ids in params.sentence."
            )
        if "tags" not in self.fitted:
            self._fit([example.target for example in examples])
        for _, tags, place in examples if self.scheme else []:
            if strange := [tag for tag in tags if tag not in self._ids and not SPAN_TAG.fullmatch(tag)]:
                raise InputError(
                    f"{place_of(place)}: found the tag {strange[0]!r}, which is no {self.scheme} tag."
                )
        return examples

    def _fit(self, sentences: Sequence[Sequence[str]]) -> None:
        tags, asked = {tag for sentence in sentences for tag in sentence}, self.params.scheme
        if not 2 <= len(tags) <= _MOST_TAGS:
            raise InputError(
                f"a tagger takes 2 to {_MOST_TAGS:,} tags; found {len(tags):,}, such as {sorted(tags)[:3]}. "
                "Check which column params.target reads."
            )
        strange = sorted(tag for tag in tags if not SPAN_TAG.fullmatch(tag))
        if strange and asked not in ("auto", "none"):
            raise InputError(
                f"params.scheme is {asked}, which has no such tags as {listed(map(repr, strange))}."
            )
        if strange and asked == "auto" and sum(tag[:2] in ("B-", "I-") for tag in tags) > len(strange):
            warn(f"no spans are scored, since these tags mark none: {listed(map(repr, strange))}.")
        scheme = scheme_of(sentences) if asked == "auto" else None if asked == "none" else asked
        if scheme:
            tags = completed({tag for sentence in sentences for tag in legal(sentence, scheme)}, scheme)
        self.fitted |= {"tags": sorted(tags), "scheme": scheme}

    def _outputs(self, inputs: Shapes, others: Mapping[str, Sequence[Example]]) -> Shapes:
        learnt = [self._legal(example.target) for example in self._train]
        counts = Counter(tag for tags in learnt for tag in tags)
        if new := sorted(counts.keys() - self._ids.keys()):
            raise InputError(f"the run to start from has no output for the tags {listed(map(repr, new))}.")
        pairs = Counter(
            pair
            for e, tags in zip(self._train, learnt, strict=True)
            for pair in zip(e.line.split(), tags, strict=True)
        )
        one_offs = {} if self.params.min_count == 1 else one_off_words(e.line.split() for e in self._train)
        by_word: dict[str, int] = {}
        for (word, tag), _ in sorted(pairs.items(), key=lambda item: (-item[1], item[0]))[:_MOST_REMEMBERED]:
            if folded(word) not in one_offs:
                by_word.setdefault(word, self._ids[tag])
        otherwise = self._ids[max(sorted(counts), key=counts.__getitem__)]
        self.fitted["commonest"] = [
            {word: tag for word, tag in by_word.items() if tag != otherwise},
            otherwise,
        ]

        spans = f", which mark spans in {self.scheme}" if self.scheme else ""
        self.notes.append(f"Tags: {len(counts):,}{spans}: {listed(tag for tag, _ in counts.most_common())}")
        if all(tag.isdecimal() for tag in counts):
            self.notes.append("The tags are numbers. If they stand for spans, name them in params.tag_names")
        if mended := [e.place for e, tags in zip(self._train, learnt, strict=True) if tags != e.target]:
            self.notes.append(
                f"Training sentences whose tags break {self.scheme}'s rules, and are rewritten with the same "
                f"spans: {len(mended):,}, such as {place_of(mended[0])}"
            )
        for split, examples in others.items():
            if new := sorted({tag for e in examples for tag in self._legal(e.target)} - self._ids.keys()):
                warn(
                    f"the {split} split has tags that training has not, which count as wrong: "
                    f"{listed(map(repr, new))}."
                )
        return replace(inputs, classes=len(self.tags), output=(len(self.tags),))

    def _targets(self, examples: Sequence[Example], training: bool) -> tuple[dict[str, Array], Array]:
        steps = np.array([len(example.target) for example in examples], np.int32)
        labels = np.full((len(steps), steps.max()), -1, np.int32)
        labels[np.arange(steps.max()) < steps[:, None]] = [
            self._ids.get(tag, -1) for example in examples for tag in self._legal(example.target)
        ]
        return {"labels": labels, "steps": steps}, labels >= 0

    def _scored(self, examples: Sequence[Example]) -> Sequence[Example]:
        if not self.params.part_length:
            return examples
        return [part for example in examples for part in self._parts(example, self.window)]

    def _parts(self, example: Example, most: int) -> Iterator[Example]:
        """Parts of about equal length. A cut moves back to the start of a span that it would divide."""
        line, tags, place = example
        if len(tags) <= most:
            yield example
            return
        spans = spans_in(tags) if self.scheme else []
        span_start = {at: span.start for span in spans for at in range(span.start, span.end)}
        words, start = line.split(), 0
        while left := len(tags) - start:
            end = start + math.ceil(left / math.ceil(left / most))
            end = span_start[end] if span_start.get(end, start) > start else end
            yield Example(" ".join(words[start:end]), tags[start:end], place)
            start = end

    def _legal(self, tags: tuple[str, ...]) -> tuple[str, ...]:
        return legal(tags, self.scheme) if self.scheme else tags


class PretrainedTagDataset(PieceDataset, TagDataset):
    """`starts` has the place of each word's first piece, and `words` their number."""

    params: TagParams

    def _features(self, words: Sequence[str]) -> dict[str, list[int]]:
        pieces = list(map(self._pieces, words))
        starts = list(accumulate(map(len, pieces[:-1]), initial=1))  # One special token comes first.
        return {"inputs": self.tokenizer.framed(list(chain.from_iterable(pieces)))[0], "starts": starts}

    @cached_property
    def _pieces(self) -> Callable[[str], list[int]]:
        """A word's ids as if a space came before it. One that the tokenizer drops whole is unknown."""
        tokenizer = self.tokenizer
        return lru_cache(_MOST_REMEMBERED)(
            lambda word: tokenizer.encode(tokenizer.split(f" {word}")).tolist() or [tokenizer.unknown]
        )


def _token(given: Any) -> str:
    """Spaces part the tokens of a line, so one within a token becomes an underscore."""
    if not isinstance(given, str | Integral):
        raise TypeError
    return "_".join(unicodedata.normalize("NFC", str(given)).split()) or "_"
