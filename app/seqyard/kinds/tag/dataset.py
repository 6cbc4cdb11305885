"""Sentences with a tag for each token."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from seqyard.data.batch import Array, padded
from seqyard.data.batching import bucket
from seqyard.data.conll import SPAN_TAG
from seqyard.data.reading import listed, warn
from seqyard.data.shapes import Shapes
from seqyard.data.tagged_files import TOKEN_ROWS
from seqyard.errors import InputError
from seqyard.kinds.dataset import Defaults
from seqyard.kinds.tag.offsets import Alignment, Offsets, checked_offsets
from seqyard.kinds.tag.preprocessor import TagParams, TagPreprocessor, as_token
from seqyard.kinds.tag.spans import spans_in
from seqyard.kinds.tag.splitting import whole_words
from seqyard.kinds.words.corpus import Example, WordBatch
from seqyard.kinds.words.dataset import WordDataset, place_of

_MOST_TAGS = 5000
_MOST_HASHED = 16_381  # Rows of the table for words outside the vocabulary
_ENOUGH_SPANS = 200  # For validation. With fewer, the standard error of F1 is some 3 points or more.
_NO_SENTENCE = 200  # Tokens, where a split has only one


class _Spanned(NamedTuple):
    """A raw text's target, until the text is split."""

    spans: list[Offsets]
    where: str | None  # For a message, if its reader says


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
    params: TagParams
    preprocessor: TagPreprocessor
    yields = "(tokens, tags), as two lists or two strings, or (text, [(start, end, label), ...])"
    batch_class = TagBatch
    _can_choose = True

    def prepare(self) -> tuple[Shapes, list[WordBatch]]:
        """A long sentence would be a batch by itself, and one step would go through it token by token."""
        prepared = super().prepare()
        most = self.params.part_length
        if most and (long := sum(len(example.target) > most for example in self._train)):
            self.notes.append(
                f"Training sentences of over {most:,} tokens, which are learnt in parts: {long:,}"
            )
            self._train = [part for example in self._train for part in self._parts(example, most)]
            self._corpus = self._corpus_of(self._train)
        if self.preprocessor.scheme:
            tags = (example.target for batch in prepared[1] for example in batch.examples)
            self._can_choose = sum(len(spans_in(own)) for own in tags) >= _ENOUGH_SPANS
        return prepared

    def defaults(self, model: Mapping[str, Any]) -> Defaults:
        return super().defaults(model)._replace(can_choose=self._can_choose)

    def _example(self, given: Any) -> tuple[str, tuple[str, ...] | _Spanned]:
        if isinstance(given, str | Mapping) or len(given) != 2:
            raise TypeError
        text, spans = given
        if (
            isinstance(text, str)
            and isinstance(spans, list | tuple)
            and all(isinstance(s, list | tuple) for s in spans)
        ):
            found = [checked_offsets(text, span) for span in spans]
            found = [one._replace(label=self._named(one.label)) for one in found]
            return text, _Spanned(found, getattr(given, "where", None))
        tokens, tags = (part.split() if isinstance(part, str) else list(part) for part in given)
        if len(tokens) != len(tags):
            raise ValueError(
                f"found {len(tokens)} tokens and {len(tags)} tags, from {str(tokens[:5])[:80]} on."
            )
        if None in tokens or None in tags:
            raise ValueError(
                f"a token or a tag is missing, in the sentence that begins {str(tokens[:5])[:80]}."
            )
        return " ".join(map(as_token, tokens)), tuple(self._named(as_token(tag)) for tag in tags)

    def _named(self, tag: str) -> str:
        if not (names := self.params.tag_names) or tag in names:
            return tag
        if not tag.isdecimal() or int(tag) >= len(names):
            raise ValueError(f"found the tag {tag!r}, and params.tag_names names 0 to {len(names) - 1}.")
        return as_token(names[int(tag)])

    def _read_targets(self, examples: list[Example], split: str) -> list[Example]:
        is_new, is_raw = "tags" not in self.fitted, any(isinstance(e.target, _Spanned) for e in examples)
        if is_new and is_raw:
            self.preprocessor.fit_to_texts(example.line for example in examples)
        if is_raw or (not is_new and self.preprocessor.splitting.unit == "text"):
            examples = self._split_texts(examples, split)
        elif len(examples) == 1 and len(examples[0].target) > _NO_SENTENCE:
            warn(
                f"the {split} split is read as one sentence of {len(examples[0].target):,} tokens. Put a "
                "blank line after each sentence, or name a table's column of sentence ids in params.sentence."
            )
        if is_new:
            self._check_tags({tag for example in examples for tag in example.target})
            self.preprocessor.fit_tags([example.target for example in examples])
        if is_new and not is_raw:
            self.preprocessor.fit_to_tokens([example.line for example in examples])
        if is_raw:
            examples = [e._replace(target=self.preprocessor.legal(e.target)) for e in examples]
        if split == "train" and self.log.columns.get(TOKEN_ROWS):
            self.fitted["token_rows"] = True
        scheme, known = self.preprocessor.scheme, self.preprocessor.ids
        for _, tags, place in examples if scheme else []:
            if strange := [tag for tag in tags if tag not in known and not SPAN_TAG.fullmatch(tag)]:
                raise InputError(
                    f"{place_of(place)}: found the tag {strange[0]!r}, which is no {scheme} tag."
                )
        return examples

    def _split_texts(self, examples: list[Example], split: str) -> list[Example]:
        """Into the tokens that `predict` would read, each with its tag."""
        alignment, found = Alignment(), []
        for text, target, place in examples:
            spans, where = (
                target if isinstance(target, _Spanned) else (self._offsets(text, target, place), None)
            )
            spans = [span._replace(label=self._span_type(span.label, split)) for span in spans]
            tokens = self.preprocessor.splitting.tokens(text)
            if tags := alignment.tags(text, tokens, spans, where or place_of(place)):
                found.append(Example(" ".join(token.text for token in tokens), tuple(tags), place))
        alignment.report()
        return found

    def _offsets(self, line: str, tags: Sequence[str], place: tuple[str | None, int]) -> list[Offsets]:
        if strange := [tag for tag in tags if not SPAN_TAG.fullmatch(tag)]:
            raise InputError(
                f"{place_of(place)}: found the tag {strange[0]!r}, and this run's tags mark spans."
            )
        words = whole_words(line)
        return [
            Offsets(words[span.start].start, words[span.end - 1].end, span.label) for span in spans_in(tags)
        ]

    def _span_type(self, label: str, split: str) -> str:
        """What a tag spells. A label with a space in it is remembered, for the answers."""
        if (name := as_token(label)) != label and split == "train":
            self.fitted.setdefault("span_labels", {}).setdefault(f"-{name}", label)
        return name

    def _check_tags(self, tags: set[str]) -> None:
        if not 2 <= len(tags) <= _MOST_TAGS:
            raise InputError(
                f"a tagger takes 2 to {_MOST_TAGS:,} tags; found {len(tags):,}, such as {sorted(tags)[:3]}. "
                "Check which column params.target reads."
            )
        asked, strange = self.params.scheme, sorted(tag for tag in tags if not SPAN_TAG.fullmatch(tag))
        if strange and asked not in ("auto", "none"):
            raise InputError(
                f"params.scheme is {asked}, which has no such tags as {listed(map(repr, strange))}."
            )
        if strange and asked == "auto" and sum(tag[:2] in ("B-", "I-") for tag in tags) > len(strange):
            warn(f"no spans are scored, since these tags mark none: {listed(map(repr, strange))}.")

    def _fit_outputs(self, inputs: Shapes, others: Mapping[str, Sequence[Example]]) -> Shapes:
        preprocessor, scheme = self.preprocessor, self.preprocessor.scheme
        self._check_outputs("tags", preprocessor.tags, preprocessor.legal, others)
        learnt = [preprocessor.legal(example.target) for example in self._train]
        preprocessor.fit_baseline([example.line for example in self._train], learnt)

        counts = Counter(tag for tags in learnt for tag in tags)
        spans = f", which mark spans in {scheme}" if scheme else ""
        self.notes.append(f"Tags: {len(counts):,}{spans}: {listed(tag for tag, _ in counts.most_common())}")
        if all(tag.isdecimal() for tag in counts):
            self.notes.append("The tags are numbers. If they stand for spans, name them in params.tag_names")
        if mended := [e.place for e, tags in zip(self._train, learnt, strict=True) if tags != e.target]:
            self.notes.append(
                f"Training sentences whose tags break {scheme}'s rules, and are rewritten with the same "
                f"spans: {len(mended):,}, such as {place_of(mended[0])}"
            )
        if scheme and self.params.hash_words and not preprocessor.pretrained:
            rows = min(_MOST_HASHED, 4 * inputs.more["pieces"] + 1)
            inputs = replace(inputs, more={**inputs.more, "hashed_words": rows})
        classes = len(preprocessor.tags)
        return replace(inputs, classes=classes, output=(classes,), calibrated=bool(scheme))

    def _targets(self, examples: Sequence[Example], training: bool) -> tuple[dict[str, Array], Array]:
        ids, legal = self.preprocessor.ids, self.preprocessor.legal
        steps = np.array([len(example.target) for example in examples], np.int32)
        labels = np.full((len(steps), steps.max()), -1, np.int32)
        labels[np.arange(steps.max()) < steps[:, None]] = [
            ids.get(tag, -1) for example in examples for tag in legal(example.target)
        ]
        return {"labels": labels, "steps": steps}, labels >= 0

    def _read(self, split: str) -> list[Example]:
        examples = super()._read(split)
        if self._earlier and split == "train":
            self.preprocessor.add_tags({tag for e in examples for tag in self._outputs_in(e.target)})
        return examples

    def _outputs(self) -> Sequence[str]:
        return self.preprocessor.tags

    def _outputs_in(self, target: Sequence[str]) -> Sequence[str]:
        return self.preprocessor.legal(target)

    def _labels_of(self, outputs: Iterable[str]) -> set[str]:
        return {span.label for span in spans_in(list(outputs))} if self.preprocessor.scheme else set(outputs)

    def _scored(self, examples: Sequence[Example]) -> Sequence[Example]:
        if not self.params.part_length:
            return examples
        return [part for example in examples for part in self._parts(example, self.preprocessor.window)]

    def _parts(self, example: Example, most: int) -> Iterator[Example]:
        """Parts of about equal length. A cut moves back to the start of a span that it would divide."""
        line, tags, place = example
        if len(tags) <= most:
            yield example
            return
        spans = spans_in(tags) if self.preprocessor.scheme else []
        span_start = {at: span.start for span in spans for at in range(span.start, span.end)}
        words, start = line.split(), 0
        while left := len(tags) - start:
            end = start + math.ceil(left / math.ceil(left / most))
            end = span_start[end] if span_start.get(end, start) > start else end
            yield Example(" ".join(words[start:end]), tags[start:end], place)
            start = end
