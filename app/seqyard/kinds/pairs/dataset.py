"""Reading a plugin's pairs, holding some out, and batching them by length."""

import math
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, compress, count
from typing import Any

import numpy as np

from seqyard.data import quality
from seqyard.data.batch import Array, Batch
from seqyard.data.batching import bucket, by_length, objects
from seqyard.data.fingerprint import Fingerprint, hashed
from seqyard.data.pair_files import joined
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.pairs.corpus import Pair, PairBatch, PairCorpus, PlacedPair, examples_of
from seqyard.kinds.pairs.fitting import (
    SIDES,
    PairParams,
    fit_length_limit,
    fit_splitters,
    fit_tokenizer,
    outliers,
)
from seqyard.kinds.pairs.metrics import bleu_tokenizer, has_bleu
from seqyard.text.choice import sample
from seqyard.text.splitter import parted
from seqyard.text.tokenizer import FittedTokenizer

LONGEST_TEXT = 1024  # In tokens, where max_length is not higher
_MOST_GENERATED = 100_000
_MOST_HELD_OUT = 2000
_SHARED = 0.9  # Of the target's tokens
_EVAL_ROWS, _EVAL_TOKENS = 100, 2048


class PairDataset(Dataset):
    params: PairParams
    _train: PairCorpus
    _gives_features = False  # Whether the input function has yielded any
    _usable: Array  # The rows of `_train` within max_length

    def prepare(self) -> tuple[Shapes, list[PairBatch]]:
        pairs, valid = self._held_out() if self._holds_out() else (self._read("train"), self._read("valid"))
        self._note("train", pairs)
        if self.tokenizers and self.has_features != self._gives_features:
            raise InputError(
                f"the run to start from has {'' if self.has_features else 'no '}features, unlike this data."
            )
        self._fit(pairs)
        self._chose(
            bleu_tokenizer=bleu_tokenizer(self.params.bleu_tokenizer, [target for _, target in sample(pairs)])
        )
        validation = self._fixed_batches(valid, "valid")
        held = " held out" if self._holds_out() else ""
        self.notes.append(f"Pairs: {len(self._usable):,} for training, {len(valid):,}{held} for validation")
        self.notes += [f"{side.title()}: {self.tokenizers[side]}" for side in SIDES]
        others = {"valid": valid}
        if test := self._read_test(self._read):
            self._note("test", others.setdefault("test", test))
        self._examine(others)
        tokens, classes = (len(self.tokenizers[side].tokens) for side in SIDES)
        symbols = [at for at, token in enumerate(self.tokenizers["source"].tokens) if token[:1] == "\t"]
        more = {"feature_ids": symbols} if self.has_features else {}
        return Shapes(None, tokens, 1, classes, kind="pairs", more=more), validation

    def training_batches(self, seed: int, start: int = 0) -> Iterator[PairBatch]:
        """Epochs differ a little in their number of batches, so the earlier ones are counted, not made."""
        for epoch in count():
            batches = self._epoch(seed, epoch)
            for rows in batches[start:]:
                yield self._train.batch(rows, self._compiled_shape(rows))
            start = max(0, start - len(batches))

    def evaluation_batches(self, split: str) -> list[PairBatch]:
        return self._fixed_batches(self.pairs(split), split)

    def pairs(self, split: str) -> list[Pair]:
        shared = split != "test" and self._holds_out()
        return self._held_out()[split == "valid"] if shared else self._read(split)

    def epoch_steps(self) -> int:
        return self._epoch_steps

    def usual_steps(self) -> int:
        """More steps for more pairs, but fewer passes over them, and never less than two."""
        epoch = self.epoch_steps()
        return max(2 * epoch, round((350 if self.has_features else 270) * math.sqrt(epoch)))

    @property
    def has_features(self) -> bool:
        source = self.tokenizers["source"]
        return isinstance(source, FittedTokenizer) and source.splitter.features

    def bare(self, source: str) -> str:
        """`source` without its features."""
        return parted(source)[0] if self.has_features else source

    def model_defaults(self, name: str) -> Mapping[str, Any]:
        """A form that features ask for is mostly its source, if it is written in the same alphabet.

        What is left to learn is which words are irregular, and a shallow encoder learns that sooner.
        """
        if name != "attention" or not self.has_features:
            return {}
        source, target = (self.tokenizers[side] for side in SIDES)
        counts, known = (
            self._train.counts("target", np.ones(len(self._train.pairs), bool)),
            set(source.tokens),
        )
        is_shared = sum(counts[token] for token in counts if token in known) > _SHARED * sum(counts.values())
        return {"copying": is_shared and source.unit == target.unit, "encoder_layers": 1, "dropout": 0.15}

    def input_columns(self) -> Sequence[str]:
        return ("source", "features") if self.has_features else ("source",)

    def line_of_cells(self, cells: Mapping[str, Sequence[str | None]], joiner: str) -> str:
        source = super().line_of_cells(cells, joiner)
        return f"{source}\t{joined(cells['features'], ';')}" if source and self.has_features else source

    def describe(self, row: PairBatch) -> tuple[str, str]:
        """Token by token and from the ids, so that it shows what a model would get."""
        source, target = (self.tokenizers[side] for side in SIDES)
        answer = row.answer(row.labels)
        known = np.where(answer < len(target.tokens), answer, target.unknown)
        tokens = source.decode(row.inputs[0, : row.seq_length[0]])
        tokens = [f"[{token[1:]}]" if token[0] == "\t" and self.has_features else token for token in tokens]
        return "·".join(tokens), "·".join(target.decode(known))

    def preview_arrays(self, split: str, batch: Batch) -> Mapping[str, Array]:
        return {name: values for name, values in batch.arrays().items() if name != "copy_ids"}

    def comparable(self, split: str, batches: Sequence[Batch]) -> Iterable[str]:
        return (source for source, _ in self.pairs(split))

    def units_of(self, batches: Sequence[PairBatch]) -> Iterable[Sequence[str]]:
        return ([source for source, _ in batch.pairs] for batch in batches)

    def basis(self, metric: str) -> Mapping[str, Any]:
        target = self.tokenizers["target"]
        bases: dict[str, dict[str, Any]] = {
            "loss": {"tokens": target.tokens},
            "token_accuracy": {"tokens": target.tokens},
            "symbol_error": {"symbols": target.unit == "char"},
            "bleu": {"BLEU tokenizers": self.params.bleu_tokenizer},
        }
        return bases.get(metric, {})

    def corpus(self, pairs: Sequence[Pair]) -> PairCorpus:
        return PairCorpus(pairs, *(self.tokenizers[side].split for side in SIDES)).look_up(self.tokenizers)

    def symbols(self, text: str) -> list[str]:
        """A target in the units that edits are counted in: its tokens, or for subwords its words."""
        target = self.tokenizers["target"]
        return text.split() if target.unit == "subword" else target.split(text)

    @property
    def longest_source(self) -> int:
        return max(LONGEST_TEXT, self.params.max_length)

    def require_length(self, tokens: int) -> None:
        if tokens > (limit := self.longest_source):
            raise InputError(
                f"it has {tokens:,} tokens, and the limit is {limit:,}; params.max_length raises it"
            )

    def length_limits(self, batch: PairBatch) -> Array:
        """`[B]`, the most tokens that each answer may have."""
        ratio, slack = self.params.length_ratio or 0, self.params.length_slack or 0
        return np.asarray(np.ceil(ratio * (batch.seq_length - 1)) + slack, np.int32)

    def text_of(self, ids: Iterable[int], source: str) -> str:
        """The answer that `ids` spells, where an id past the vocabulary copies a token of `source`."""
        target = self.tokenizers["target"]
        known, ids = target.tokens, list(ids)
        copied = self.tokenizers["source"].split(source) if max(ids, default=0) >= len(known) else []
        return target.join(known[i] if i < len(known) else copied[i - len(known)] for i in ids)

    @cached_property
    def _epoch_steps(self) -> int:
        return len(self._epoch(0, 0))

    def _epoch(self, seed: int, epoch: int) -> list[Array]:
        lengths = self._train.lengths[self._usable]
        limits = self.params.batch_size, self.training.batch_tokens
        batches = by_length(
            bucket(lengths) if self.training.jit else lengths, *limits, np.random.default_rng([seed, epoch])
        )
        return [self._usable[rows] for rows in batches]

    def _compiled_shape(self, rows: Array) -> tuple[int, int] | None:
        """XLA compiles each shape anew, so there batches come in only a few."""
        if not self.training.jit:
            return None
        steps = int(bucket(self._train.lengths[rows].max()))
        return max(1, min(self.params.batch_size, self.training.batch_tokens // steps)), steps

    def _fit(self, pairs: Sequence[Pair]) -> None:
        """Chooses the tokens unless the run has its own, and finds the pairs that are short enough."""
        is_typical = ~outliers(pairs, self.params.max_length)
        splitters: Mapping[str, Any] = self.tokenizers or fit_splitters(
            list(compress(pairs, is_typical)), self.params, self._gives_features
        )
        corpus = PairCorpus(pairs, splitters["source"].split, splitters["target"].split)
        self._usable = self._short_enough(corpus)
        counted = is_typical.copy()
        counted[self._usable] = True
        self.tokenizers = self.tokenizers or {
            side: fit_tokenizer(corpus.counts(side, counted), splitters[side], self.params) for side in SIDES
        }
        self._train = corpus.look_up(self.tokenizers)
        self._chose(**{f"{side}_unit": splitters[side].unit for side in SIDES})
        self._chose(**fit_length_limit(corpus.lengths[self._usable], self.params))

    def _examine(self, others: Mapping[str, Sequence[Pair]]) -> None:
        """Notes what is wrong with the training pairs and with those of the `others` splits."""
        pairs, corpora = self._train.pairs, {split: self.corpus(found) for split, found in others.items()}
        used = np.isin(np.arange(len(pairs)), self._usable)
        for side in SIDES:
            tokenizer = self.tokenizers[side]
            shares = {split: corpus.unknown_share(side, tokenizer) for split, corpus in corpora.items()}
            shares = {"train": self._train.unknown_share(side, tokenizer, used), **shares}
            self.notes.append(
                quality.unknown_shares(f"{side} tokens", shares, tokenizer.unit, f"params.{side}_unit")
            )
        for split, found in {"train": pairs, **others}.items():
            self.notes += quality.repeats(found, split, "pairs")
        sources = {source for source, _ in pairs}
        for split, found in others.items():
            asked = [found[example.number][0] for example in dict.fromkeys(examples_of(found))]
            if leaked := sum(source in sources for source in asked):
                sentence = quality.leak(leaked, len(asked), split)
                if self._sources:
                    self._warn_of_leak(split, sentence)
                else:  # A generator repeats itself by chance, and `check` judges whether that explains it.
                    self.notes.append(sentence)
        asked_for = self.training.best_metric
        if asked_for == "bleu" and not has_bleu(
            [target for _, target in others["valid"]], self.params.bleu_tokenizer
        ):
            warnings.warn(
                "training.best_metric: the targets are too short for BLEU, so the loss chooses the best "
                "checkpoint. Use chrf or sequence_error.",
                stacklevel=1,
            )

    def _note(self, split: str, pairs: Sequence[Pair]) -> None:
        self.fingerprints[split] = Fingerprint.of(f"{len(pairs):,} pairs", chain.from_iterable(pairs))

    def _fixed_batches(self, pairs: Sequence[Pair], split: str) -> list[PairBatch]:
        self._note(split, pairs)
        corpus = self.corpus(pairs)
        fits = corpus.lengths.max(axis=1) - 1 <= self.longest_source
        if split == "valid" and self._holds_out() and fits.any() and not fits.all():
            # The user did not choose these for validation, so they go as they would from training.
            warnings.warn(
                f"{np.count_nonzero(~fits):,} of the held-out pairs are longer than {self.longest_source:,} "
                "tokens, and are left out.",
                stacklevel=1,
            )
            corpus = self.corpus(pairs := list(compress(pairs, fits)))
        try:
            self.require_length(corpus.lengths.max() - 1)
        except InputError as error:
            longest = pairs[corpus.lengths.max(axis=1).argmax()][0]
            raise InputError(f"the {split} pair that begins {longest[:40]!r}: {error}.") from None
        examples = objects(examples_of(pairs))
        leads = np.array([example.number for example in examples]) == np.arange(len(pairs))
        batches = ((corpus.batch(rows), rows) for rows in by_length(corpus.lengths, _EVAL_ROWS, _EVAL_TOKENS))
        return [
            replace(b, info={**b.info, "examples": examples[rows], "leads": leads[rows]})
            for b, rows in batches
        ]

    def _short_enough(self, corpus: PairCorpus) -> Array:
        longest = corpus.lengths.max(axis=1) - 1
        usable = np.flatnonzero(longest <= self.params.max_length)
        dropped = f"{len(longest) - len(usable):,} of {len(longest):,} training pairs are longer than"
        dropped += f" params.max_length ({self.params.max_length} tokens)"
        if not len(usable):
            raise InputError(f"{dropped}. The shortest has {longest.min():,}.")
        if len(usable) < len(longest):
            warnings.warn(f"{dropped}, and are left out.", stacklevel=1)
        return usable

    def _held_out(self) -> tuple[list[Pair], list[Pair]]:
        """Splits by a hash of the source, so that no source is on both sides and order does not matter."""
        pairs = self._read("train")
        places = np.array([hashed(source.encode(errors="replace")) for source, _ in pairs])
        if places.min() == places.max():
            raise InputError(
                f"{', '.join(self.paths('train'))} has only one source, so none can be held out."
            )
        fraction = self.params.valid_fraction or min(0.1, _MOST_HELD_OUT / len(pairs))
        self._chose(valid_fraction=fraction)
        # However few the pairs, each side gets one.
        held = (places <= max(fraction, places.min())) & (places < places.max())
        return [pairs[at] for at in np.flatnonzero(~held)], [pairs[at] for at in np.flatnonzero(held)]

    def _read(self, split: str) -> list[Pair]:
        """A task with no files may yield without end, so only so many of its pairs are taken."""
        paths = self.paths(split)
        most = None if paths else _MOST_GENERATED if split == "train" else self.training.eval_examples
        pairs: list[Pair] = []
        no_source = 0
        with self.read(split) as given:
            for pair in self._checked(given, split != "train" or self._holds_out()):
                if len(pairs) == most:
                    warnings.warn(
                        f"only the task's first {most:,} pairs are used for the {split} split.", stacklevel=1
                    )
                    break
                if pair[0]:
                    pairs.append(pair)
                no_source += bool(pair[1] and not pair[0])
        where = f"the {split} split ({', '.join(paths) or 'no --data was given'})"
        if not pairs:
            raise InputError(f"{where} has no pairs.")
        if no_source:
            warnings.warn(f"{where}: pairs left out for their empty source: {no_source:,}.", stacklevel=1)
        if no_target := sum(not target for _, target in pairs):
            warnings.warn(
                f"{where}: pairs with an empty target, which are kept: {no_target:,}.", stacklevel=1
            )
        return pairs

    def _checked(self, given: Any, is_placed: bool) -> Iterator[Pair]:
        """What the input function gave, stripped and in NFC. Pairs that may be scored keep their place."""
        wanted = f"the task '{self.task.name}' ({self.task.origin}) should yield (source, target) strings"
        if not isinstance(given, Iterable):
            raise InputError(f"{wanted}; it returned a {type(given).__name__}.")
        for number, pair in enumerate(given, 1):
            texts = list(pair) if isinstance(pair, tuple | list) else []
            if len(texts) == 3 and isinstance(texts[2], tuple | list):
                texts[2] = ";".join(map(str, texts[2]))
            if len(texts) not in (2, 3) or not all(isinstance(text, str) for text in texts):
                raise InputError(f"{wanted}; it yielded {repr(pair)[:80]}.")
            source, target, *features = (unicodedata.normalize("NFC", text.strip()) for text in texts)
            if features and source:
                self._gives_features = True
                source += "\t" + features[0].replace("\t", ";")
            if not is_placed:
                yield source, target
                continue
            placed = PlacedPair((source, target))
            placed.file, placed.line = getattr(pair, "file", None), getattr(pair, "line", number)
            yield placed
