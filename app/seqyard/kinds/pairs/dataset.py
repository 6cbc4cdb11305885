"""Reading a plugin's pairs, holding some out, and batching them by length."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from functools import cached_property, partial
from itertools import chain, compress, count
from typing import Any
from unicodedata import normalize

import numpy as np

from seqyard.data import quality
from seqyard.data.batch import Array, Batch
from seqyard.data.batching import bucket, by_length, objects
from seqyard.data.cache import Arrays, Cache, as_array, from_array
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.pair_files import joined
from seqyard.data.passes import on_all_cores, with_progress
from seqyard.data.reading import warn
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.pairs.corpus import SIDES, Pair, PairBatch, PairCorpus, PlacedPair, encoded, examples_of
from seqyard.kinds.pairs.fitting import MOST_FITTED, PairParams, fit_length_limit, fit_tokenizers
from seqyard.kinds.pairs.metrics import bleu_tokenizer, has_bleu
from seqyard.kinds.pairs.stored import CHUNK, Row, StoredPairs, packed
from seqyard.kinds.stored_split import stored_split
from seqyard.text.choice import sample
from seqyard.text.splitter import parted
from seqyard.text.tokenizer import FittedTokenizer, as_json, fitted_from_json

LONGEST_TEXT = 1024  # In tokens, where max_length is not higher
_MOST_GENERATED = 100_000
_MOST_HELD_OUT = 2000
_SHARED = 0.9  # Of the target's tokens
_EVAL_ROWS, _EVAL_TOKENS = 100, 2048


class PairDataset(Dataset):
    params: PairParams
    _train: PairCorpus
    _cache: Cache  # Of what follows from `_train`
    _gives_features = False  # Whether the input function has yielded any
    _usable: Array  # The rows of `_train` within max_length

    def prepare(self) -> tuple[Shapes, list[PairBatch]]:
        pairs, valid = self._held_out() if self._holds_out() else (self._stored(), self._read("valid"))
        self._note_training(pairs)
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
            others["test"], self.fingerprints["test"] = test, _fingerprint(test)
        self._examine(others)
        tokens, classes = (len(self.tokenizers[side].tokens) for side in SIDES)
        symbols = [at for at, token in enumerate(self.tokenizers["source"].tokens) if token[:1] == "\t"]
        more = {"feature_ids": symbols} if self.has_features else {}
        return Shapes(None, tokens, 1, classes, kind="pairs", more=more), validation

    def training_batches(self, seed: int, start: int = 0) -> Iterator[PairBatch]:
        """Epochs differ a little in their number of batches, so the earlier ones are counted, not made."""
        for epoch in count():
            batches = self._epoch(seed, epoch)
            for rows in map(self._usable.take, batches[start:]):
                yield self._train.batch(rows, self._compiled_shape(rows))
            start = max(0, start - len(batches))

    def evaluation_batches(self, split: str) -> list[PairBatch]:
        return self._fixed_batches(self.pairs(split), split)

    def pairs(self, split: str) -> list[Pair]:
        if split == "test" or not self._holds_out():
            return self._read(split)
        train, valid = self._held_out()
        return valid if split == "valid" else train.placed()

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
        known = set(source.tokens)
        shared = [token in known for _, text in sample(self._train.pairs) for token in target.split(text)]
        is_shared = sum(shared) > _SHARED * len(shared)
        return {"copying": is_shared and source.unit == target.unit, "encoder_layers": 1, "dropout": 0.15}

    def input_columns(self) -> Sequence[str]:
        return ("source", "features") if self.has_features else ("source",)

    def line_of_cells(self, cells: Mapping[str, Sequence[str | None]], joiner: str) -> str:
        source = joined(cells["source"], joiner)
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

    def comparable(self, split: str, batches: Sequence[Any]) -> Iterable[str]:
        if split == "train":
            return self._training_inputs()
        return (source for batch in batches for source, _ in batch.pairs)

    def _training_inputs(self) -> Iterable[str]:
        pairs = self._held_out()[0] if self._holds_out() else self._stored()
        self._note_training(pairs)
        return (source for source, _ in pairs)

    def _note_training(self, pairs: StoredPairs) -> None:
        found = pairs.cache.value("fingerprint", lambda: astuple(_fingerprint(pairs)))
        self.fingerprints["train"] = Fingerprint(*found)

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
        return PairCorpus(pairs, encoded(self.tokenizers, pairs), self.tokenizers)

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
        limits = self.params.batch_size, self.params.max_length, self.training.batch_tokens, self.training.jit
        return int(self._cache.given(limits).value("steps", lambda: len(self._epoch(0, 0))))

    def _epoch(self, seed: int, epoch: int) -> list[Array]:
        """Batches of places in `_usable`."""
        lengths = self._train.lengths.take(self._usable, axis=0)
        limits = self.params.batch_size, self.training.batch_tokens
        return by_length(
            bucket(lengths) if self.training.jit else lengths, *limits, np.random.default_rng([seed, epoch])
        )

    def _compiled_shape(self, rows: Array) -> tuple[int, int] | None:
        """XLA compiles each shape anew, so there batches come in only a few."""
        if not self.training.jit:
            return None
        steps = int(bucket(self._train.lengths[rows].max()))
        return max(1, min(self.params.batch_size, self.training.batch_tokens // steps)), steps

    def _fit(self, pairs: StoredPairs) -> None:
        """Chooses the tokens unless the run has its own, and finds the pairs that are short enough."""

        def fitted() -> list[Any]:
            return list(map(as_json, fit_tokenizers(pairs, self.params, self._gives_features).values()))

        def chunks() -> Iterator[Arrays]:
            total = -(-len(pairs) // CHUNK)
            found = on_all_cores(partial(encoded, self.tokenizers), pairs.chunks(), total)
            return with_progress(
                found, lambda n: f"Tokenizing train: {n / total:.0%}", self.log.is_shown, total
            )

        if not self.tokenizers:
            found = pairs.cache.given(self.params.model_dump(mode="json")).value("tokenizer", fitted)
            self.tokenizers = dict(zip(SIDES, map(fitted_from_json, found), strict=True))
        self._cache = pairs.cache.given([as_json(self.tokenizers[side]) for side in SIDES])
        self._train = PairCorpus(pairs, self._cache.arrays("ids", chunks), self.tokenizers)
        self._usable = self._short_enough(self._train)
        self._chose(**{f"{side}_unit": self.tokenizers[side].unit for side in SIDES})
        spread = self._usable[:: -(-len(self._usable) // MOST_FITTED)]
        self._chose(**fit_length_limit(self._train.lengths[spread], self.params))

    def _examine(self, others: Mapping[str, Sequence[Pair]]) -> None:
        """Notes what is wrong with the training pairs and with those of the `others` splits."""
        pairs, corpora = self._train.pairs, {split: self.corpus(found) for split, found in others.items()}
        for side in SIDES:
            shares = {split: corpus.unknown_share(side) for split, corpus in corpora.items()}
            shares = {"train": self._train.unknown_share(side, self._usable), **shares}
            unit = self.tokenizers[side].unit
            self.notes.append(quality.unknown_shares(f"{side} tokens", shares, unit, f"params.{side}_unit"))
        self.notes += self._cache.value("repeats", lambda: quality.repeats(pairs, "train", "pairs"))
        for split, found in others.items():
            self.notes += quality.repeats(found, split, "pairs")
        wanted = {source for found in others.values() for source, _ in found}
        cache = self._cache.given(sorted(wanted))
        sources = set(cache.value("leaks", lambda: list(wanted.intersection(source for source, _ in pairs))))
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

    def _fixed_batches(self, pairs: Sequence[Pair], split: str) -> list[PairBatch]:
        self.fingerprints[split] = _fingerprint(pairs)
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
        longest = np.maximum(*corpus.lengths.T) - 1
        usable = np.flatnonzero(longest <= self.params.max_length)
        dropped = f"{len(longest) - len(usable):,} of {len(longest):,} training pairs are longer than"
        dropped += f" params.max_length ({self.params.max_length} tokens)"
        if not len(usable):
            raise InputError(f"{dropped}. The shortest has {longest.min():,}.")
        if len(usable) < len(longest):
            warnings.warn(f"{dropped}, and are left out.", stacklevel=1)
        return usable

    def _held_out(self) -> tuple[StoredPairs, list[Pair]]:
        """Splits by a hash of the source, so that no source is on both sides and order does not matter."""
        pairs = self._stored()
        places = pairs.hashes()
        if places.min() == places.max():
            raise InputError(
                f"{', '.join(self.paths('train'))} has only one source, so none can be held out."
            )
        fraction = self.params.valid_fraction or min(0.1, _MOST_HELD_OUT / len(pairs))
        self._chose(valid_fraction=fraction)
        # However few the pairs, each side gets one.
        held = (places <= max(fraction, places.min())) & (places < places.max())
        return pairs.where(~held, fraction), pairs.where(held, -fraction).placed()

    def _stored(self) -> StoredPairs:
        """The training split, which may be too large for memory."""

        def chunks(rows: Iterator[Row]) -> Iterator[Arrays]:
            yield from with_progress(
                packed(rows), lambda n: f"Reading train: {n * CHUNK:,} pairs", self.log.is_shown
            )
            yield {"features": as_array(self._gives_features)}

        arrays, cache = stored_split(self, "train", partial(self._rows, "train"), chunks)
        self._gives_features |= from_array(arrays["features"])
        return StoredPairs(arrays, cache)

    def _read(self, split: str) -> list[Pair]:
        with self.read(split) as given:
            return [PlacedPair.at(*row) for row in self._rows(split, given)]

    def _rows(self, split: str, given: Any) -> Iterator[Row]:
        """A task with no files may yield without end, so only so many of its pairs are taken."""
        paths = self.paths(split)
        most = None if paths else _MOST_GENERATED if split == "train" else self.training.eval_examples
        taken = no_source = no_target = 0
        for row in self._checked(given):
            if taken == most:
                warn(f"only the task's first {most:,} pairs are used for the {split} split.")
                break
            if row[0]:
                taken, no_target = taken + 1, no_target + (not row[1])
                yield row
            else:
                no_source += bool(row[1])
        where = f"the {split} split ({', '.join(paths) or 'no --data was given'})"
        if not taken:
            raise InputError(f"{where} has no pairs.")
        if no_source:
            warn(f"{where}: pairs left out for their empty source: {no_source:,}.")
        if no_target:
            warn(f"{where}: pairs with an empty target, which are kept: {no_target:,}.")

    def _checked(self, given: Any) -> Iterator[Row]:
        """What the input function gave, stripped and in NFC."""
        wanted = f"the task '{self.task.name}' ({self.task.origin}) should yield (source, target) strings"
        if not isinstance(given, Iterable):
            raise InputError(f"{wanted}; it returned a {type(given).__name__}.")
        for number, pair in enumerate(given, 1):
            match pair:
                case [str(source), str(target)]:
                    features = None
                case [str(source), str(target), str(features)]:
                    pass
                case [str(source), str(target), tuple(symbols) | list(symbols)]:
                    features = ";".join(map(str, symbols))
                case _:
                    raise InputError(f"{wanted}; it yielded {repr(pair)[:80]}.")
            source, target = normalize("NFC", source.strip()), normalize("NFC", target.strip())
            if features is not None and source:
                self._gives_features = True
                source += "\t" + normalize("NFC", features.strip()).replace("\t", ";")
            file, line = getattr(pair, "file", None), getattr(pair, "line", None)
            yield source, target, file and str(file), line if isinstance(line, int) else number


def _fingerprint(pairs: Sequence[Pair]) -> Fingerprint:
    return Fingerprint.of(f"{len(pairs):,} pairs", chain.from_iterable(pairs))
