"""Joining a plugin's lines into one stream of token ids, and cutting that into windows."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple

import numpy as np

from seqyard.data import quality
from seqyard.data.batch import Array, Batch, StepBatch
from seqyard.data.batching import ptb_producer, scoring_windows
from seqyard.data.cache import Arrays
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.passes import with_progress
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.kinds.dataset import Defaults, tuning_rate
from seqyard.kinds.holdout import HoldOutDataset
from seqyard.kinds.stored_split import stored_split, stored_tokenizers, tokenize, tokenized_cache
from seqyard.kinds.stream.corpus import BLOCK, Text, encoded, packed
from seqyard.kinds.stream.overlap import repeated_tokens
from seqyard.kinds.stream.preprocessor import StreamParams, StreamPreprocessor
from seqyard.spelling import option
from seqyard.text.pretrained import END_OF_DOCUMENT, PretrainedTokenizer
from seqyard.text.tokenizer import Tokenizer

# Each row of an evaluation starts with no context. With rows this long, that hardly shows.
_SHORTEST_EVAL_ROW = 4096
_DISTINCTIVE_LINE = 40  # Characters; shorter lines recur in any text.
_DISTINCTIVE_RUN = {"char": 64, "word": 16, "subword": 16}  # Tokens, likewise
_USUAL_REPEATS = 0.05  # Any long text repeats some of its longer lines too.
_MOST_FITTED, _MOST_HELD_OUT = 20_000_000, 2_000_000  # Characters
_PASSAGE = 512  # Tokens
_MOST_PRETRAINED_EPOCHS = 5


class _Tokenized(NamedTuple):
    text: Text
    ids: Array
    counts: Array  # Of each id


class StreamDataset(HoldOutDataset[Text]):
    preprocessor: StreamPreprocessor
    params: StreamParams
    _train_ids: Array
    _counts: Array

    @property
    def tokenizer(self) -> Tokenizer:
        return self.tokenizers["text"]

    def prepare(self) -> tuple[Shapes, list[StepBatch]]:
        train, valid = self._train_and_valid()
        if not self.tokenizers:
            causes = self.params.model_dump(include={"unit", "normalization", "vocab_size", "min_count"})
            self.preprocessor.tokenizers = stored_tokenizers(
                train.cache.given(causes),
                lambda: {"text": self.preprocessor.new_tokenizer(train.sample(_MOST_FITTED))},
            )
        self.preprocessor.set_params(unit=self.tokenizer.unit)
        given = {"train": train, "valid": valid, "test": self._read_test(self._read)}
        texts = {split: self._tokenized(split, text) for split, text in given.items() if text}
        _, self._train_ids, self._counts = texts["train"]
        next(self.training_batches(0))  # Refuses a text that is shorter than one batch.
        self.notes.append(f"Text: {len(self._train_ids):,} tokens; {self.tokenizer}")
        if self._holds_out():
            self.notes.append(
                f"The last {100 * self.params.valid_fraction:.2g}% of the text is held out for validation"
            )
        self._note_unknown_tokens(texts)
        self._note_repeats(texts)
        self.fitted["counts"] = self.class_counts().tolist()
        size = len(self.tokenizer.tokens)
        shapes = Shapes(features=None, tokens=size, outputs=1, classes=size, kind="stream")
        return shapes, list(self._scoring_batches(texts["valid"].ids))

    def training_batches(self, seed: int, start: int = 0) -> Iterator[StepBatch]:
        return self._shuffled(seed, start) if self.preprocessor.is_pretrained else self._in_order(start)

    def _in_order(self, start: int) -> Iterator[StepBatch]:
        """Each batch runs on from the last, so that the model can carry its state."""
        first = start % max(1, self.epoch_steps())
        while True:
            windows = ptb_producer(self._train_ids, self.params.batch_size, self.params.num_steps)
            yield from _batches(islice(windows, first, None), first)  # A window is only a view.
            first = 0

    def _shuffled(self, seed: int, start: int) -> Iterator[StepBatch]:
        """For a pretrained model, which carries no state. Each epoch cuts the text at other places."""
        rows, steps, epoch_steps = self.params.batch_size, self.params.num_steps, self.epoch_steps()
        if epoch_steps < 1:
            raise InputError(
                f"one batch takes {rows * (steps + 1):,} tokens, and the training text has "
                f"{len(self._train_ids):,}. Lower training.batch_size or params.num_steps."
            )
        windows = (len(self._train_ids) - 1) // steps
        for epoch in count(start // epoch_steps):
            rng = np.random.default_rng([seed, epoch])
            starts = steps * rng.permutation(windows) + rng.integers(len(self._train_ids) - windows * steps)
            for step in range(max(0, start - epoch * epoch_steps), epoch_steps):
                ids = self._train_ids[starts[step * rows :][:rows, None] + np.arange(steps + 1)]
                lengths, mask = np.full(rows, steps, np.int32), np.ones((rows, steps, 1), np.float32)
                yield StepBatch.of(ids[:, :-1], lengths, ids[:, 1:, None], mask)

    def evaluation_batches(self, split: str) -> list[StepBatch]:
        return list(self.windows(split))

    def windows(self, split: str) -> Iterator[StepBatch]:
        """The same batches, made as they are taken."""
        return self._scoring_batches(self._tokenized(split, self._split(split)).ids)

    def unseen(self, batches: Sequence[Batch]) -> Sequence[Batch]:
        """A passage that training had is still read, as context, but is not scored."""
        labels = np.concatenate([batch.labels for batch in batches], axis=1)  # [rows, all steps, 1]
        training = self._tokenized("train", self._split("train")).ids
        repeated = repeated_tokens(labels[labels >= 0], training, _DISTINCTIVE_RUN[self.tokenizer.unit])
        if repeated.mean() <= _USUAL_REPEATS:
            return batches
        mask = np.zeros(labels.shape, np.float32)
        mask[labels >= 0] = ~repeated
        masks = np.split(mask, len(batches), axis=1)
        return [batch.replaced(mask=own) for batch, own in zip(batches, masks, strict=True)]

    def _scoring_batches(self, ids: Array) -> Iterator[StepBatch]:
        rows = max(1, min(self.params.eval_rows, len(ids) // _SHORTEST_EVAL_ROW))
        return _batches(scoring_windows(ids, rows, self.params.num_steps))

    def epoch_steps(self) -> int:
        return (len(self._train_ids) // self.params.batch_size - 1) // self.params.num_steps

    def defaults(self, model: Mapping[str, Any]) -> Defaults:
        """A longer text gets more steps but fewer passes. Only fine-tuning may take less than one pass."""
        epoch = self.epoch_steps()
        if self.preprocessor.is_pretrained:
            steps = min(_MOST_PRETRAINED_EPOCHS * epoch, round(10 * math.sqrt(epoch)))
            return Defaults(steps, tuning_rate(model, weights=0.15, adapters=0.9))
        return Defaults(steps=max(epoch, round(80 * math.sqrt(epoch))))

    def comparable(self, split: str, batches: Sequence[Batch]) -> Iterable[str]:
        return _distinctive(self._split(split))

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

    def _tokenized(self, split: str, text: Text) -> _Tokenized:
        """Also notes the split's fingerprint."""
        cache, size = tokenized_cache(text.cache, self.tokenizers), len(self.tokenizer.tokens)

        def chunks() -> Iterator[Arrays]:
            own = self.tokenizer
            reader = own.for_corpus() if isinstance(own, PretrainedTokenizer) else own
            return tokenize(self, split, partial(encoded, reader), text.blocks(), text.block_count)

        def summary() -> Any:
            counts = sum(np.bincount(part, minlength=size) for part in np.array_split(ids, text.block_count))
            return astuple(Fingerprint.of(f"{len(ids):,} tokens", [ids])), np.asarray(counts).tolist()

        ids = cache.arrays("ids", chunks)["ids"]
        fingerprint, counts = cache.value("counts", summary)
        self.fingerprints[split] = Fingerprint(*fingerprint)
        return _Tokenized(text, ids, np.array(counts))

    def _note_unknown_tokens(self, texts: Mapping[str, _Tokenized]) -> None:
        """GPT-2 can spell any text, and its id for an unknown token ends a document."""
        unknown = self.tokenizer.unknown
        if not self.preprocessor.is_pretrained:
            shares = {split: text.counts[unknown] / text.counts.sum() for split, text in texts.items()}
            self.notes.append(quality.unknown_shares("tokens", shares, self.tokenizer.unit, "params.unit"))
        elif documents := int(texts["train"].counts[unknown]):
            self.fitted["document_end"] = unknown
            self.notes.append(f"Documents: {documents:,} in training, each ended by {END_OF_DOCUMENT}")

    def _note_repeats(self, texts: Mapping[str, _Tokenized]) -> None:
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

    def _divided(self, whole: Text) -> tuple[Text, Text]:
        usual = min(self.params.valid_fraction, _MOST_HELD_OUT / whole.characters)
        train, valid = whole.cut(self._share(usual))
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
            files = ", ".join(self.files_of(split)) or f"no {option('data')} was given"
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
