"""Batches of chats."""

import math
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.batching import batches_after, by_length, objects
from seqyard.data.chats import is_chat, messages_of
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.kinds.chat.corpus import ChatBatch, ChatCorpus
from seqyard.kinds.chat.metrics import OF_WRITTEN_ANSWERS
from seqyard.kinds.chat.preprocessor import ChatPreprocessor, encoded_pairs, messages_before, source_of
from seqyard.kinds.dataset import Defaults, tuning_rate
from seqyard.kinds.pairs.corpus import examples_of
from seqyard.kinds.pairs.fitting import LONGEST_TEXT, PairParams
from seqyard.kinds.pairs.metrics import bleu_tokenizer
from seqyard.kinds.pairs.splits import PairSplits
from seqyard.kinds.pairs.stored import CHUNK, StoredPairs
from seqyard.kinds.stored_split import tokenize, tokenized_cache
from seqyard.spelling import set_option
from seqyard.text.choice import sample

_MANY_CUT = 0.1  # Of the training chats
_MOST_EPOCHS = 10
_LEAST_SLACK = 256
_LENGTH_NOISE = 0.12  # The share by which the long chats of a batch may differ in length
_EVAL_ROWS, _EVAL_TOKENS = 32, 1024


class ChatDataset(PairSplits):
    """A pair's source is all that comes before a chat's last answer, and its target that answer."""

    preprocessor: ChatPreprocessor
    _most_held_out = 200

    def prepare(self) -> tuple[Shapes, list[ChatBatch]]:
        own, (pairs, valid) = self.preprocessor, self._train_and_valid()
        self._note("train", pairs)
        self._fit(pairs)
        # Writing answers takes many times longer than scoring them.
        writes = bool(self.task.metrics) or self.training.best_metric in OF_WRITTEN_ANSWERS
        validation = self._fixed_batches(valid, "valid", writes)
        self._note_sizes("Chats", int(np.count_nonzero(self._train.rows)), len(valid))
        self.notes += [
            f"Template: {own.tokenizer}",
            f"Scored: {self._train.scored_tokens():,} of {self._train.lengths.sum():,} training tokens",
        ]
        if own.system is not None:
            self.notes.append("All chats have one system prompt, which the run and its exports keep")
        others = {"valid": valid}
        if test := self._read_test(self._read):
            others["test"] = test
            self._note("test", test)
        self._note_repeats(pairs, pairs.cache, others)
        tokens = len(own.tokenizer.tokens)
        return Shapes(None, tokens, 1, tokens, kind="pairs", more={"chat": True}), validation

    def training_batches(self, seed: int, start: int = 0) -> Iterator[ChatBatch]:
        batches = map(self._train.batch, batches_after(start, partial(self._epoch, seed)))
        return (batch.bucketed() if self.training.jit else batch for batch in batches)

    def evaluation_batches(self, split: str) -> list[ChatBatch]:
        return self._fixed_batches(self._split(split), split, writes=True)

    def epoch_steps(self) -> int:
        return self._epoch_steps

    def defaults(self, model: Mapping[str, Any]) -> Defaults:
        """More chats get more steps, but fewer passes over them."""
        epoch = self.epoch_steps()
        steps = max(epoch, min(max(100, _MOST_EPOCHS * epoch), round(50 * math.sqrt(epoch))))
        return Defaults(steps, tuning_rate(model, weights=0.15, adapters=0.45))

    def basis(self, metric: str) -> Mapping[str, Any]:
        tokens = {"tokens": self.preprocessor.tokenizer.tokens}
        bases: dict[str, dict[str, Any]] = {
            "loss": tokens,
            "token_accuracy": tokens,
            "symbol_error": {"symbols": False},
            "bleu": {"BLEU tokenizers": self.params.bleu_tokenizer},
        }
        return bases.get(metric, {})

    @cached_property
    def _epoch_steps(self) -> int:
        return len(self._epoch(0, 0))

    def _epoch(self, seed: int, epoch: int) -> list[Array]:
        """Chats of one length are often of one pattern, so all that can fill a batch are mixed at random."""
        rng, lengths = np.random.default_rng([seed, epoch]), _own_lengths(self._train)
        rows, tokens = self.params.batch_size, self.training.batch_tokens
        rough = np.ceil(lengths * rng.uniform(1, 1 + _LENGTH_NOISE, lengths.shape))
        return by_length(np.maximum(rough, tokens // rows), rows, tokens, rng)

    def _texts(self, pair: Any) -> tuple[str, str, bool] | None:
        match pair:
            case [messages, str(target)] if is_chat(messages):
                try:
                    return source_of(messages_of(messages)), target, False
                except ValueError as error:
                    raise InputError(f"the task '{self.task.name}' yielded a faulty chat: {error}.") from None
        texts = super()._texts(pair)
        return texts and (source_of([{"role": "user", "content": texts[0]}]), *texts[1:])

    def _fit(self, pairs: StoredPairs) -> None:
        own, asked = self.preprocessor, self.params
        is_given = "max_length" in asked.model_fields_set or asked.max_length != PairParams().max_length
        limit = min(own.tokenizer.context, asked.max_length if is_given else LONGEST_TEXT)
        own.fitted |= {"system": _shared_system(pairs), "features": pairs.has_features}
        encode = partial(encoded_pairs, own.tokenizer, own.system, limit)
        arrays = tokenized_cache(pairs.cache.given(limit), own.tokenizers).arrays(
            "ids", lambda: tokenize(self, "train", encode, pairs.chunks(), -(-len(pairs) // CHUNK))
        )
        self._train = corpus = ChatCorpus(pairs, arrays)
        cut = np.count_nonzero(corpus.last == 0)
        if not is_given and limit < own.tokenizer.context and cut > max(1, _MANY_CUT * len(pairs)):
            raise InputError(
                f"{cut:,} of {len(pairs):,} training chats have more than {limit:,} tokens. Use "
                f"{set_option({'params.max_length': limit})} to cut them there. Up to the model's "
                f"{own.tokenizer.context:,}, a higher value keeps more, and takes more memory."
            )
        self._tell_of_cuts(corpus, "train", limit)
        longest = limit if cut else int(corpus.last.max())
        own.set_params(
            max_length=limit,
            bleu_tokenizer=bleu_tokenizer(asked.bleu_tokenizer, [text for _, text in sample(pairs)]),
            length_ratio=asked.length_ratio or 0.0,
            length_slack=asked.length_slack or min(10_000, max(_LEAST_SLACK, longest * 3 // 2)),
        )

    def _tell_of_cuts(self, corpus: ChatCorpus, split: str, limit: int) -> None:
        is_context = limit == self.preprocessor.tokenizer.context
        bound = f"the {limit:,} tokens that {'the model reads' if is_context else 'params.max_length allows'}"
        total, lost = len(corpus.pairs), np.count_nonzero(corpus.rows == 0)
        if lost == total:
            raise InputError(f"no chat of {self._split_name(split)} reaches an answer within {bound}.")
        if cut := np.count_nonzero(corpus.last == 0):
            rest = f"; {lost:,} of those reach no answer, and are left out" if lost else ""
            warnings.warn(f"{cut:,} of {total:,} {split} chats are cut after {bound}{rest}.", stacklevel=1)

    def _fixed_batches(self, pairs: StoredPairs, split: str, writes: bool) -> list[ChatBatch]:
        self._note(split, pairs)
        own = self.preprocessor
        limit = min(own.tokenizer.context, max(LONGEST_TEXT, self.params.max_length))
        corpus = ChatCorpus(every := list(pairs), encoded_pairs(own.tokenizer, own.system, limit, every))
        self._tell_of_cuts(corpus, split, limit)
        examples, chats = objects(examples_of(every, pairs.places()))[corpus.chats], corpus.chats
        is_last = np.diff(chats, append=-1) != 0  # Of its chat's rows
        info = {
            "examples": examples,
            "leads": is_last & (np.array([example.number for example in examples]) == chats),
            "last": corpus.last[chats] * is_last,
            "writes": np.full(len(chats), writes),
        }
        batches = (
            (corpus.batch(rows), rows) for rows in by_length(_own_lengths(corpus), _EVAL_ROWS, _EVAL_TOKENS)
        )
        return [replace(b, info={**b.info, **{key: info[key][rows] for key in info}}) for b, rows in batches]


def _own_lengths(corpus: ChatCorpus) -> Array:
    """`[rows, 1]`, what each adds to the cost of a batch."""
    return np.asarray(corpus.lengths[:, None] - corpus.shared_tokens())


def _shared_system(pairs: StoredPairs) -> str | None:
    firsts = (messages_before(source)[0] for source, _ in pairs)
    first = next(firsts)
    is_shared = first["role"] == "system" and len(pairs) > 1 and all(other == first for other in firsts)
    return first["content"] if is_shared else None
