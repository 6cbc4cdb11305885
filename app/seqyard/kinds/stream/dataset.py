"""Joining a plugin's lines into one stream of token ids, and cutting that into windows."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple
from functools import partial
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import PositiveInt

from seqyard.data import quality
from seqyard.data.batch import Array, Batch, StepBatch
from seqyard.data.batching import ptb_producer, scoring_windows
from seqyard.data.cache import Arrays
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.passes import on_all_cores, with_progress
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.stored_split import stored_split
from seqyard.kinds.stream.corpus import BLOCK, Text, encoded, ids_of, packed, tokens_of
from seqyard.kinds.stream.overlap import repeated_tokens
from seqyard.plugin.params import Fraction, TextParams
from seqyard.text import choice
from seqyard.text.one_offs import one_off_words
from seqyard.text.splitter import Splitter, Unit, learn_subwords, shared_subwords
from seqyard.text.tokenizer import FittedTokenizer, Tokenizer, as_json, fitted_from_json
from seqyard.text.vocabulary import END_OF_LINE, Vocabulary
from seqyard.text.words import folded

# Each row of an evaluation starts with no context. With rows this long, that hardly shows.
_SHORTEST_EVAL_ROW = 4096
_DISTINCTIVE_LINE = 40  # Characters; shorter lines recur in any text.
_DISTINCTIVE_RUN = {"char": 64, "word": 16, "subword": 16}  # Tokens, likewise
_USUAL_REPEATS = 0.05  # Any long text repeats some of its longer lines too.
_MOST_FITTED, _MOST_HELD_OUT = 20_000_000, 2_000_000  # Characters
_LONGEST_EXAMPLE = 10_000  # Characters. A whole corpus may be one line, and its words are no one-offs.
_PASSAGE = 512  # Tokens
_SAMPLE_CONTEXT = {"char": 40, "word": 12, "subword": 12}


class StreamParams(TextParams):
    """What every token stream has."""

    unit: Literal["auto", Unit] = "word"
    min_count: PositiveInt | None = None  # 1 keeps even the words that only one line has.
    num_steps: PositiveInt = 32
    eval_rows: PositiveInt = 16
    valid_fraction: Fraction = 0.1  # Unless it is given, it is lowered for a long text.


class _Tokenized(NamedTuple):
    text: Text
    ids: Array
    counts: Array  # Of each id


class StreamDataset(Dataset):
    params: StreamParams
    _train_ids: Array
    _counts: Array

    @property
    def tokenizer(self) -> Tokenizer:
        return self.tokenizers["text"]

    def prepare(self) -> tuple[Shapes, list[StepBatch]]:
        train, valid = self._held_out() if self._holds_out() else (self._read("train"), self._read("valid"))
        if not self.tokenizers:
            causes = self.params.model_dump(include={"unit", "normalization", "vocab_size", "min_count"})
            found = train.cache.given(causes).value("tokenizer", lambda: as_json(self._fitted(train)))
            self.tokenizers["text"] = fitted_from_json(found)
        self._chose(unit=self.tokenizer.unit)
        given = {"train": train, "valid": valid, "test": self._read_test(self._read)}
        texts = {split: self._tokenized(split, text) for split, text in given.items() if text}
        _, self._train_ids, self._counts = texts["train"]
        next(self.training_batches(0))  # Refuses a text that is shorter than one batch.
        self.notes.append(f"Text: {len(self._train_ids):,} tokens; {self.tokenizer}")
        if self._holds_out():
            self.notes.append(
                f"The last {100 * self.params.valid_fraction:.2g}% of the text is held out for validation"
            )
        self._examine(texts)
        self.fitted["counts"] = self.class_counts().tolist()
        size = len(self.tokenizer.tokens)
        shapes = Shapes(features=None, tokens=size, outputs=1, classes=size, kind="stream")
        return shapes, list(self._scoring_batches(texts["valid"].ids))

    def training_batches(self, seed: int, start: int = 0) -> Iterator[StepBatch]:
        first = start % max(1, self.epoch_steps())
        while True:
            windows = ptb_producer(self._train_ids, self.params.batch_size, self.params.num_steps)
            yield from _batches(islice(windows, first, None), first)  # A window is only a view.
            first = 0

    def evaluation_batches(self, split: str) -> list[StepBatch]:
        return list(self.windows(split))

    def windows(self, split: str) -> Iterator[StepBatch]:
        """The same batches, made as they are taken."""
        return self._scoring_batches(self._tokenized(split, self._text(split)).ids)

    def unseen(self, batches: Sequence[Batch]) -> Sequence[Batch]:
        """A passage that training had is still read, as context, but is not scored."""
        labels = np.concatenate([batch.labels for batch in batches], axis=1)  # [rows, all steps, 1]
        training = self._tokenized("train", self._text("train")).ids
        repeated = repeated_tokens(labels[labels >= 0], training, _DISTINCTIVE_RUN[self.tokenizer.unit])
        if repeated.mean() <= _USUAL_REPEATS:
            return batches
        mask = np.zeros(labels.shape, np.float32)
        mask[labels >= 0] = ~repeated
        masks = np.split(mask, len(batches), axis=1)
        return [batch.replaced(mask=own) for batch, own in zip(batches, masks, strict=True)]

    def _text(self, split: str) -> Text:
        shared = split != "test" and self._holds_out()
        return self._held_out()[split == "valid"] if shared else self._read(split)

    def _scoring_batches(self, ids: Array) -> Iterator[StepBatch]:
        rows = max(1, min(self.params.eval_rows, len(ids) // _SHORTEST_EVAL_ROW))
        return _batches(scoring_windows(ids, rows, self.params.num_steps))

    def epoch_steps(self) -> int:
        return (len(self._train_ids) // self.params.batch_size - 1) // self.params.num_steps

    def usual_steps(self) -> int:
        """More steps for more text, but fewer passes over it, and never less than one."""
        return max(self.epoch_steps(), round(80 * math.sqrt(self.epoch_steps())))

    def encode(self, lines: Iterable[str]) -> Array:
        return ids_of(self.tokenizer, lines)

    def decode(self, ids: Iterable[int]) -> str:
        lines: list[list[str]] = [[]]
        end = self.tokenizer.tokens[self.tokenizer.end]
        for token in self.tokenizer.decode(ids):
            if token == end:
                lines.append([])
            else:
                lines[-1].append(token)
        return "\n".join(map(self.tokenizer.join, lines))

    def describe(self, row: StepBatch) -> tuple[str, str]:
        return self.decode(row.inputs[0]), self.decode(row.answer(row.labels))

    def comparable(self, split: str, batches: Sequence[Batch]) -> Iterable[str]:
        return _distinctive(self._text(split))

    def opening(self, ids: Sequence[int]) -> list[int]:
        """What a model reads in order to continue `ids`, which begin a line."""
        return [self.tokenizer.end, *ids]

    def question(self, line: str, shapes: Shapes) -> StepBatch:
        """The question is the line's next token."""
        return self._question(self.encode([line])[:-1], -1)

    def format(self, answer: Array, line: str) -> str:
        return self.decode(answer)

    worked_answer = format

    def samples(self, batches: Sequence[StepBatch], count: int) -> list[tuple[str, StepBatch]]:
        """The beginnings of the first lines, each up to a known token."""
        stream = np.concatenate([batch.inputs[0][batch.labels[0, :, 0] >= 0] for batch in batches])
        longest = _SAMPLE_CONTEXT[self.tokenizer.unit]
        shown = []
        for line in np.split(stream, np.flatnonzero(stream == self.tokenizer.end) + 1):
            known = np.flatnonzero(~np.isin(line[1 : longest + 1], self.banned_answers())) + 1
            if len(known):
                context, token = line[: known[-1]], line[known[-1]]
                shown.append((self.decode(context), self._question(context, token)))
            if len(shown) == count:
                break
        return shown

    def units_of(self, batches: Sequence[Batch]) -> Iterable[Sequence[tuple[int, int]]]:
        """Stretches of one row, since the tokens of a passage are hard or easy together."""
        starts = np.cumsum([0, *(batch.inputs.shape[1] for batch in batches)]).tolist()
        return (
            [(row, start // _PASSAGE) for row in range(len(batch))]
            for batch, start in zip(batches, starts, strict=False)
        )

    def basis(self, metric: str) -> Mapping[str, Any]:
        return {"tokens": sorted(self.tokenizer.tokens), "values of params.eval_rows": self.params.eval_rows}

    def class_counts(self) -> Array:
        return self._counts

    def banned_answers(self) -> tuple[int, ...]:
        """The classes that `predict` never writes."""
        return self.tokenizer.unknown, self.tokenizer.end

    def _question(self, context: Array, next_token: int) -> StepBatch:
        """`context` as the start of a line, with only the last step asked."""
        inputs = np.array([self.opening(context.tolist())], np.int32)
        labels = np.full((*inputs.shape, 1), -1, np.int32)
        mask = np.zeros(labels.shape, np.float32)
        labels[0, -1], mask[0, -1] = next_token, 1
        return StepBatch.of(inputs, np.array([inputs.shape[1]], np.int32), labels, mask)

    def _tokenized(self, split: str, text: Text) -> _Tokenized:
        """Also notes the split's fingerprint."""
        cache, size = text.cache.given(as_json(self.tokenizer)), len(self.tokenizer.tokens)

        def chunks() -> Iterator[Arrays]:
            count = text.block_count
            found = on_all_cores(partial(encoded, self._corpus_tokenizer()), text.blocks(), count)
            return with_progress(
                found, lambda n: f"Tokenizing {split}: {n / count:.0%}", self.log.is_shown, count
            )

        def summary() -> Any:
            counts = sum(np.bincount(part, minlength=size) for part in np.array_split(ids, text.block_count))
            return astuple(Fingerprint.of(f"{len(ids):,} tokens", [ids])), np.asarray(counts).tolist()

        ids = cache.arrays("ids", chunks)["ids"]
        fingerprint, counts = cache.value("counts", summary)
        self.fingerprints[split] = Fingerprint(*fingerprint)
        return _Tokenized(text, ids, np.array(counts))

    def _corpus_tokenizer(self) -> Tokenizer:
        return self.tokenizer

    def _note_tokens(self, counts: Mapping[str, Array]) -> None:
        """`counts` has each split's count of each token."""
        shares = {split: found[self.tokenizer.unknown] / found.sum() for split, found in counts.items()}
        self.notes.append(quality.unknown_shares("tokens", shares, self.tokenizer.unit, "params.unit"))

    def _examine(self, texts: Mapping[str, _Tokenized]) -> None:
        self._note_tokens({split: found.counts for split, found in texts.items()})
        train, others = texts["train"].text, {split: t.text for split, t in texts.items() if split != "train"}
        causes = {split: Fingerprint.of("", text.blocks()).sha256 for split, text in others.items()}
        repeats = train.cache.given(causes).value("repeats", lambda: _repeats(train, others))
        noun = f"lines of {_DISTINCTIVE_LINE} characters or more"
        for split, (found, total) in repeats.items():
            sentence = quality.leak(found, total, split, noun)
            if split == "train" and found:
                self.notes.append(f"Duplicates: {found:,} of {total:,} training {noun} repeat an earlier one")
            elif found > _USUAL_REPEATS * total:
                self._warn_of_leak(split, sentence)
            elif found:
                self.notes.append(sentence)

    def _fitted(self, text: Text) -> Tokenizer:
        lines = text.sample(_MOST_FITTED)
        params, characters = self.params, sum(map(len, lines))
        unit = choice.unit_for_stream(characters) if params.unit == "auto" else params.unit
        form = choice.form_for(lines, unit) if params.normalization == "auto" else params.normalization
        size = params.vocab_size or choice.subword_count(characters)
        subwords = learn_subwords(choice.sample(lines), size, form) if unit == "subword" else None
        examples = (
            line[at : at + _LONGEST_EXAMPLE] for line in lines for at in range(0, len(line), _LONGEST_EXAMPLE)
        )
        if subwords and params.min_count != 1:
            subwords = shared_subwords(subwords, examples, form)
        splitter = Splitter(unit, form, None, subwords)
        counts = Counter(dict.fromkeys(splitter.all_pieces(), 0))
        counts.update(tokens_of(splitter.split, lines, END_OF_LINE))
        if subwords:
            return FittedTokenizer(splitter, Vocabulary.from_counts(counts))
        one_offs = (
            one_off_words(map(splitter.split, examples)) if unit == "word" and params.min_count != 1 else {}
        )
        kept = {token: count for token, count in counts.items() if folded(token) not in one_offs}
        return FittedTokenizer(
            splitter, Vocabulary.from_counts(kept, most=params.vocab_size, min_count=params.min_count or 1)
        )

    def _held_out(self) -> tuple[Text, Text]:
        whole = self._read("train")
        if "valid_fraction" not in self.params.model_fields_set:
            self._chose(valid_fraction=min(self.params.valid_fraction, _MOST_HELD_OUT / whole.characters))
        train, valid = whole.cut(self.params.valid_fraction)
        return self._with_text(train, "train"), self._with_text(valid, "valid")

    def _read(self, split: str) -> Text:
        def status(blocks: int) -> str:
            return f"Reading {split}: {blocks * BLOCK // 10**6:,} million characters"

        arrays, cache = stored_split(
            self, split, self._checked, lambda lines: with_progress(packed(lines), status, self.log.is_shown)
        )
        return self._with_text(
            Text(arrays["bytes"], list(map(tuple, arrays["blocks"].tolist())), cache), split
        )

    def _checked(self, given: Any) -> Iterator[str]:
        wanted = f"the stream task '{self.task.name}' ({self.task.origin}) should yield lines of text"
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise InputError(f"{wanted}; it returned a {type(given).__name__}.")
        for line in given:
            if not isinstance(line, str):
                raise InputError(f"{wanted}; it yielded a {type(line).__name__}.")
            yield line.removesuffix("\n")

    def _with_text(self, text: Text, split: str) -> Text:
        if not any(map(str.strip, text.blocks())):
            files = ", ".join(self.files_of(split)) or "no --data was given"
            raise InputError(f"the {split} split of '{self.task.name}' has no text ({files}).")
        return text


def _distinctive(text: Text) -> Iterator[str]:
    return (line for line in text.lines() if len(line) >= _DISTINCTIVE_LINE)


def _repeats(train: Text, others: Mapping[str, Text]) -> dict[str, tuple[int, int]]:
    """For each split, how many of its distinctive lines training has had before, and how many it has."""
    known = np.fromiter(map(hash, _distinctive(train)), np.int64)
    known.sort()
    repeats = {"train": (int(np.count_nonzero(known[1:] == known[:-1])), len(known))}
    for split, text in others.items():
        own = np.fromiter(map(hash, _distinctive(text)), np.int64)
        repeats[split] = (
            int(np.count_nonzero(known.searchsorted(own) < known.searchsorted(own, "right"))),
            len(own),
        )
    return repeats


def _batches(windows: Iterable[tuple[Array, Array]], first: int = 0) -> Iterator[StepBatch]:
    for number, (x, y) in enumerate(windows, first):
        lengths = np.full(len(x), x.shape[1], np.int32)
        yield StepBatch.of(
            x, lengths, y[..., None], (y[..., None] >= 0).astype(np.float32), continues=number > 0
        )
