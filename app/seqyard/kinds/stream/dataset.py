"""Joining a plugin's lines into one stream of token ids, and cutting that into windows."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt

from seqyard.data import quality
from seqyard.data.batch import Array, Batch, StepBatch
from seqyard.data.batching import ptb_producer, scoring_windows
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.plugin.params import Fraction, TextParams
from seqyard.text import choice
from seqyard.text.splitter import Splitter, Unit, learn_subwords
from seqyard.text.tokenizer import FittedTokenizer, Tokenizer
from seqyard.text.vocabulary import END_OF_LINE, Vocabulary

# Each row of an evaluation starts with no context. With rows this long, that hardly shows.
_SHORTEST_EVAL_ROW = 4096
_DISTINCTIVE_LINE = 40  # Characters; shorter lines recur in any text.
_USUAL_REPEATS = 0.05  # Any long text repeats some of its longer lines too.
_PASSAGE = 512  # Tokens
_SAMPLE_CONTEXT = {"char": 40, "word": 12, "subword": 12}


class StreamParams(TextParams):
    """What every token stream has."""

    unit: Literal["auto", Unit] = "word"
    num_steps: PositiveInt = 32
    eval_rows: PositiveInt = 16
    valid_fraction: Fraction = 0.1


class StreamDataset(Dataset):
    params: StreamParams
    _train_ids: Array

    @property
    def tokenizer(self) -> Tokenizer:
        return self.tokenizers["text"]

    def prepare(self) -> tuple[Shapes, list[StepBatch]]:
        lines, valid = self._held_out() if self._holds_out() else (self._read("train"), self._read("valid"))
        if not self.tokenizers:
            self.tokenizers["text"] = self._fitted(lines)
        self._chose(unit=self.tokenizer.unit)
        self._train_ids, valid_ids = self.encode(lines), self.encode(valid)
        texts = {"train": (lines, self._train_ids), "valid": (valid, valid_ids)}
        if test := self._read_test(self._read):
            texts["test"] = test, self.encode(test)
        for split, (_, ids) in texts.items():
            self._note(split, ids)
        next(self.training_batches(0))  # Refuses a text that is shorter than one batch.
        self.notes.append(f"Text: {len(self._train_ids):,} tokens; {self.tokenizer}")
        if self._holds_out():
            self.notes.append(
                f"The last {self.params.valid_fraction:.0%} of the text is held out for validation"
            )
        self._examine(texts)
        self.fitted["counts"] = self.class_counts().tolist()
        size = len(self.tokenizer.tokens)
        shapes = Shapes(features=None, tokens=size, outputs=1, classes=size, kind="stream")
        return shapes, self._scoring_batches(valid_ids)

    def training_batches(self, seed: int, start: int = 0) -> Iterator[StepBatch]:
        first = start % max(1, self.epoch_steps())
        while True:
            windows = ptb_producer(self._train_ids, self.params.batch_size, self.params.num_steps)
            yield from _batches(islice(windows, first, None), first)  # A window is only a view.
            first = 0

    def evaluation_batches(self, split: str) -> list[StepBatch]:
        self._note(split, ids := self.encode(self.lines(split)))
        return self._scoring_batches(ids)

    def lines(self, split: str) -> list[str]:
        shared = split != "test" and self._holds_out()
        return self._held_out()[split == "valid"] if shared else self._read(split)

    def _scoring_batches(self, ids: Array) -> list[StepBatch]:
        rows = max(1, min(self.params.eval_rows, len(ids) // _SHORTEST_EVAL_ROW))
        return list(_batches(scoring_windows(ids, rows, self.params.num_steps)))

    def epoch_steps(self) -> int:
        return (len(self._train_ids) // self.params.batch_size - 1) // self.params.num_steps

    def usual_steps(self) -> int:
        """More steps for more text, but fewer passes over it, and never less than one."""
        return max(self.epoch_steps(), round(80 * math.sqrt(self.epoch_steps())))

    def encode(self, lines: Iterable[str]) -> Array:
        """The ids of each line's tokens, and then `<eos>`."""
        return self.tokenizer.encode(
            _tokens(self.tokenizer.split, lines, self.tokenizer.tokens[self.tokenizer.end])
        )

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
        return _distinctive(self.lines(split))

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
        return np.bincount(self._train_ids, minlength=len(self.tokenizer.tokens))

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

    def _note(self, split: str, ids: Array) -> None:
        self.fingerprints[split] = Fingerprint.of(f"{len(ids):,} tokens", [ids])

    def _examine(self, texts: Mapping[str, tuple[list[str], Array]]) -> None:
        """`texts` are each split's lines and ids."""
        shares = {split: float((ids == self.tokenizer.unknown).mean()) for split, (_, ids) in texts.items()}
        self.notes.append(quality.unknown_shares("tokens", shares, self.tokenizer.unit, "params.unit"))
        long = {split: list(_distinctive(lines)) for split, (lines, _) in texts.items()}
        known, noun = set(long["train"]), f"lines of {_DISTINCTIVE_LINE} characters or more"
        if copies := len(long["train"]) - len(known):
            self.notes.append(
                f"Duplicates: {copies:,} of {len(long['train']):,} training {noun} repeat an earlier one"
            )
        for split in [split for split in texts if split != "train"]:
            if found := sum(line in known for line in long[split]):
                sentence = quality.leak(found, len(long[split]), split, noun)
                if found > _USUAL_REPEATS * len(long[split]):
                    self._warn_of_leak(split, sentence)
                else:
                    self.notes.append(sentence)

    def _fitted(self, lines: list[str]) -> Tokenizer:
        params, characters = self.params, sum(map(len, lines))
        unit = choice.unit_for_stream(characters) if params.unit == "auto" else params.unit
        form = choice.form_for(lines, unit) if params.normalization == "auto" else params.normalization
        size = params.vocab_size or choice.subword_count(characters)
        subwords = learn_subwords(choice.sample(lines), size, form) if unit == "subword" else None
        splitter = Splitter(unit, form, None, subwords)
        counts = Counter(dict.fromkeys(splitter.all_pieces(), 0))
        counts.update(_tokens(splitter.split, lines, END_OF_LINE))
        return FittedTokenizer(
            splitter, Vocabulary.from_counts(counts, most=None if subwords else params.vocab_size)
        )

    def _held_out(self) -> tuple[list[str], list[str]]:
        train, valid = _cut(self._read("train"), self.params.valid_fraction)
        return self._with_text(train, "train"), self._with_text(valid, "valid")

    def _read(self, split: str) -> list[str]:
        wanted = f"the stream task '{self.task.name}' ({self.task.origin}) should yield lines of text"
        lines = []
        with self.read(split) as given:
            if isinstance(given, str) or not isinstance(given, Iterable):
                raise InputError(f"{wanted}; it returned a {type(given).__name__}.")
            for line in given:
                if not isinstance(line, str):
                    raise InputError(f"{wanted}; it yielded a {type(line).__name__}.")
                lines += line.removesuffix("\n").split("\n")
        return self._with_text(lines, split)

    def _with_text(self, lines: list[str], split: str) -> list[str]:
        if not any(map(str.strip, lines)):
            files = ", ".join(self.files_of(split)) or "no --data was given"
            raise InputError(f"the {split} split of '{self.task.name}' has no text ({files}).")
        return lines


def _cut(lines: list[str], fraction: float) -> tuple[list[str], list[str]]:
    """All but the last `fraction` of the characters, and those. It cuts at a line end or a space nearby."""
    text = "\n".join(lines)
    at = round(len(text) * (1 - fraction))
    near = text[at : at + min(200, (len(text) - at) // 2)]
    if gap := re.search("\n", near) or re.search(" ", near):
        return text[: at + gap.start()].split("\n"), text[at + gap.end() :].split("\n")
    return text[:at].split("\n"), text[at:].split("\n")


def _distinctive(lines: Iterable[str]) -> Iterator[str]:
    return (line for line in lines if len(line) >= _DISTINCTIVE_LINE)


def _tokens(split: Callable[[str], list[str]], lines: Iterable[str], end: str) -> Iterator[str]:
    return chain.from_iterable([*split(line), end] for line in lines)


def _batches(windows: Iterable[tuple[Array, Array]], first: int = 0) -> Iterator[StepBatch]:
    for number, (x, y) in enumerate(windows, first):
        lengths = np.full(len(x), x.shape[1], np.int32)
        yield StepBatch.of(
            x, lengths, y[..., None], (y[..., None] >= 0).astype(np.float32), continues=number > 0
        )
