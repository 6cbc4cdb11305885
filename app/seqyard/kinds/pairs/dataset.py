"""Choosing the tokens of pairs, and batching them by length."""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from seqyard.data import quality
from seqyard.data.batch import Array, Batch
from seqyard.data.batching import batches_after, bucket, by_length, objects
from seqyard.data.cache import Arrays, Cache
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.kinds.dataset import Defaults, tuning_rate
from seqyard.kinds.pairs.corpus import SIDES, PairBatch, PairCorpus, SplitPairs, encoded, examples_of
from seqyard.kinds.pairs.fitting import LONGEST_TEXT, MOST_FITTED, fit_length_limit, fit_tokenizers
from seqyard.kinds.pairs.metrics import bleu_tokenizer, has_bleu
from seqyard.kinds.pairs.preprocessor import PairPreprocessor
from seqyard.kinds.pairs.splits import PairSplits
from seqyard.kinds.pairs.stored import CHUNK, StoredPairs
from seqyard.kinds.stored_split import stored_tokenizers, tokenize, tokenized_cache
from seqyard.spelling import set_option
from seqyard.text.choice import sample
from seqyard.text.tokenizer import Tokenizer

_MAX_LENGTHS = (256, 512, LONGEST_TEXT)  # What is tried where max_length is not set
_MOST_FINE_TUNING_EPOCHS = 20
_FEW = 0.01  # Of the training pairs
_SHARED = 0.9  # Of the target's tokens
_EVAL_ROWS, _EVAL_TOKENS = 100, 2048


class PairDataset(PairSplits):
    preprocessor: PairPreprocessor
    _train: PairCorpus
    _cache: Cache  # Of what follows from `_train`
    _usable: Array  # The rows of `_train` within max_length

    def prepare(self) -> tuple[Shapes, list[PairBatch]]:
        own, (pairs, valid) = self.preprocessor, self._train_and_valid()
        self._note("train", pairs)
        self._fit(pairs, pairs.has_features or valid.has_features)
        validation = self._fixed_batches(valid, "valid")
        self._note_sizes("Pairs", len(self._usable), len(valid))
        self.notes += [f"{side.title()}: {self.tokenizers[side]}" for side in SIDES]
        others = {"valid": valid}
        if test := self._read_test(self._read):
            others["test"] = test
            self._note("test", test)
        self._examine(others)
        more: dict[str, Any] = {}
        if own.is_pretrained:
            self._warn_of_unwritable_targets()
            more["unknown"] = own.target.unknown
        elif own.has_features:
            more["feature_ids"] = [at for at, token in enumerate(own.source.tokens) if token[:1] == "\t"]
        shapes = Shapes(None, len(own.source.tokens), 1, len(own.target.tokens), kind="pairs", more=more)
        return shapes, validation

    def training_batches(self, seed: int, start: int = 0) -> Iterator[PairBatch]:
        for rows in map(self._usable.take, batches_after(start, partial(self._epoch, seed))):
            yield self._train.batch(rows, self._compiled_shape(rows))

    def evaluation_batches(self, split: str) -> list[PairBatch]:
        return self._fixed_batches(self._split(split), split)

    def epoch_steps(self) -> int:
        return self._epoch_steps

    def defaults(self, model: Mapping[str, Any]) -> Defaults:
        """More pairs get more steps, but fewer passes over them."""
        own, epoch = self.preprocessor, self.epoch_steps()
        if own.is_pretrained:
            most = max(100, _MOST_FINE_TUNING_EPOCHS * epoch)
            steps = max(epoch, min(most, round(35 * math.sqrt(epoch))))
            return Defaults(steps, tuning_rate(model, weights=0.25, adapters=1.0))
        steps = max(2 * epoch, round((350 if own.has_features else 270) * math.sqrt(epoch)))
        if not (own.has_features and model["name"] == "attention"):
            return Defaults(steps)
        # An inflected form is mostly a copy of its source. What is left to learn is which words are
        # irregular, and a shallow encoder learns that sooner.
        return Defaults(steps, model={"copying": self._shares_alphabet, "encoder_layers": 1, "dropout": 0.15})

    def preview_arrays(self, split: str, batch: Batch) -> Mapping[str, Array]:
        return {name: values for name, values in batch.arrays().items() if name != "copy_ids"}

    def basis(self, metric: str) -> Mapping[str, Any]:
        target = self.tokenizers["target"]
        bases: dict[str, dict[str, Any]] = {
            "loss": {"tokens": target.tokens},
            "token_accuracy": {"tokens": target.tokens},
            "symbol_error": {"symbols": target.unit == "char"},
            "bleu": {"BLEU tokenizers": self.params.bleu_tokenizer},
        }
        return bases.get(metric, {})

    @cached_property
    def _shares_alphabet(self) -> bool:
        source, target = self.preprocessor.source, self.preprocessor.target
        known = set(source.tokens)
        shared = [token in known for _, text in sample(self._train.pairs) for token in target.split(text)]
        return sum(shared) > _SHARED * len(shared) and source.unit == target.unit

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

    def _fit(self, pairs: StoredPairs, features: bool) -> None:
        """Chooses the tokens unless the run has its own, and then all the parameters that are open."""
        own = self.preprocessor
        if own.is_pretrained:
            own.fitted.setdefault("features", features)
        if own.tokenizers and own.has_features != features:
            raise InputError(
                f"the run to start from has {'' if own.has_features else 'no '}features, unlike this data."
            )
        self._usable = self._short_enough(pairs, features)
        spread = self._usable[:: -(-len(self._usable) // MOST_FITTED)]
        own.set_params(
            source_unit=own.source.unit,
            target_unit=own.target.unit,
            bleu_tokenizer=bleu_tokenizer(own.params.bleu_tokenizer, [text for _, text in sample(pairs)]),
            **fit_length_limit(self._train.lengths[spread], own.params),
        )

    def _short_enough(self, pairs: StoredPairs, features: bool) -> Array:
        """Tokenizes the pairs, and gives the rows within max_length.

        Where that is not set, it becomes the lowest limit that leaves out only a few. New tokenizers depend
        on it, so they are fitted for each limit that is tried.
        """
        asked, is_new = self.params.max_length, not self.tokenizers
        given = "max_length" in self.params.model_fields_set or asked != _MAX_LENGTHS[0]  # Or by the task
        few = max(_FEW * len(pairs), len(pairs) >= 20)  # In a small file, one
        for limit in [asked] if given else _MAX_LENGTHS:
            self.preprocessor.set_params(max_length=limit)
            self._tokenize(pairs, features, is_new)
            longest = np.maximum(*self._train.lengths.T) - 1
            over = np.count_nonzero(longest > limit)
            if given or over <= few:
                break
        else:
            raise InputError(
                f"{over:,} of {len(pairs):,} training pairs have more than {limit:,} tokens, and the longest "
                f"has {longest.max():,}. Use {set_option({'params.max_length': int(longest.max())})} to "
                f"train on all, which takes more memory, or params.max_length={limit} to leave those out."
            )
        dropped = (
            f"{over:,} of {len(pairs):,} training pairs are longer than params.max_length ({limit} tokens)"
        )
        if over == len(pairs):
            raise InputError(f"{dropped}. The shortest has {longest.min():,}.")
        if over:
            warnings.warn(f"{dropped}, and are left out.", stacklevel=1)
        return np.flatnonzero(longest <= limit)

    def _tokenize(self, pairs: StoredPairs, features: bool, fits_tokenizers: bool) -> None:
        own = self.preprocessor
        split: SplitPairs | None = None

        def fit() -> dict[str, Tokenizer]:
            nonlocal split
            tokenizers, split = fit_tokenizers(pairs, own.params, features)
            return tokenizers

        def chunks() -> Iterable[Arrays]:
            if split and len(split) == len(pairs):  # Fitting has split them all.
                return [encoded(own.tokenizers, split)]
            encode = partial(encoded, own.tokenizers)
            return tokenize(self, "train", encode, pairs.chunks(), -(-len(pairs) // CHUNK))

        if fits_tokenizers:
            own.tokenizers = stored_tokenizers(pairs.cache.given(own.params.model_dump(mode="json")), fit)
        self._cache = tokenized_cache(pairs.cache, own.tokenizers)
        self._train = PairCorpus(pairs, self._cache.arrays("ids", chunks), own.tokenizers)

    def _examine(self, others: Mapping[str, StoredPairs]) -> None:
        """Notes what is wrong with the training pairs and with those of the `others` splits."""
        corpora = {split: self.preprocessor.corpus(found) for split, found in others.items()}
        for side in SIDES:
            shares = {split: corpus.unknown_share(side) for split, corpus in corpora.items()}
            shares = {"train": self._train.unknown_share(side, self._usable), **shares}
            unit = self.tokenizers[side].unit
            self.notes.append(quality.unknown_shares(f"{side} tokens", shares, unit, f"params.{side}_unit"))
        self._note_repeats(self._train.pairs, self._cache, others)
        targets = [target for _, target in others["valid"]]
        if self.training.best_metric == "bleu" and not has_bleu(targets, self.params.bleu_tokenizer):
            warnings.warn(
                "training.best_metric: the targets are too short for BLEU, so the loss chooses the best "
                "checkpoint. Use chrf or sequence_error.",
                stacklevel=1,
            )

    def _warn_of_unwritable_targets(self) -> None:
        target = self.preprocessor.target
        texts = [target.split(text) for _, text in sample(self._train.pairs)]
        lacking = [
            [t for t, i in zip(one, target.encode(one), strict=True) if i == target.unknown] for one in texts
        ]
        if len(spoilt := list(filter(None, lacking))) > _FEW * len(texts):
            warnings.warn(
                f"{len(spoilt) / len(texts):.0%} of the training targets have characters that the pretrained "
                f"model cannot write, such as {spoilt[0][0]!r}. Choose another, or train without one.",
                stacklevel=1,
            )

    def _fixed_batches(self, pairs: StoredPairs, split: str) -> list[PairBatch]:
        self._note(split, pairs)
        own = self.preprocessor
        corpus = own.corpus(list(pairs))
        fits = corpus.lengths.max(axis=1) - 1 <= own.longest_source
        if split == "valid" and self._holds_out() and fits.any() and not fits.all():
            # The user did not choose these for validation, so they go as they would from training.
            warnings.warn(
                f"{np.count_nonzero(~fits):,} of the held-out pairs are longer than {own.longest_source:,} "
                "tokens, and are left out.",
                stacklevel=1,
            )
            pairs = pairs.where(fits, fits.tolist())
            corpus = own.corpus(list(pairs))
        try:
            own.require_length(corpus.lengths.max() - 1)
        except InputError as error:
            longest = corpus.pairs[corpus.lengths.max(axis=1).argmax()][0]
            raise InputError(f"the {split} pair that begins {longest[:40]!r}: {error}.") from None
        examples = objects(examples_of(corpus.pairs, pairs.places()))
        leads = np.array([example.number for example in examples]) == np.arange(len(pairs))
        batches = ((corpus.batch(rows), rows) for rows in by_length(corpus.lengths, _EVAL_ROWS, _EVAL_TOKENS))
        return [
            replace(b, info={**b.info, "examples": examples[rows], "leads": leads[rows]})
            for b, rows in batches
        ]
