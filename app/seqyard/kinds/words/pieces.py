"""Labels and tags for a pretrained encoder, which reads its own word pieces."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.data.shapes import Shapes
from seqyard.kinds.words.corpus import Corpus, Example, WordBatch
from seqyard.kinds.words.dataset import WordDataset
from seqyard.resources import spare_memory
from seqyard.text.pretrained import PretrainedTokenizer

_MOST_EPOCHS = 10
# What a SavedModel takes, since word pieces cannot be split inside a graph
PIECE_INPUTS: dict[str, Any] = {"inputs": ([None, None], "int32"), "seq_length": ([None], "int32")}
TAKES_IDS = "It takes the ids that the model's tokenizer gives, with its special tokens."


class PieceCorpus:
    """Each example is the features `[steps]` that it has, with `inputs` among them."""

    def __init__(self, examples: Iterable[dict[str, list[int]]], tokenizer: PretrainedTokenizer) -> None:
        self._examples = [{name: np.array(ids, np.int32) for name, ids in one.items()} for one in examples]
        self._unknown = tokenizer.unknown
        self.lengths = np.array([len(one["inputs"]) for one in self._examples], np.int32)

    def unknown_count(self) -> int:
        return sum(int((one["inputs"] == self._unknown).sum()) for one in self._examples)

    def features(self, rows: Array, two_texts: bool = False) -> dict[str, Array]:
        chosen = [self._examples[row] for row in rows]
        features = {name: _stacked([one[name] for one in chosen]) for name in chosen[0]}
        counts = (
            {"words": np.array([len(one["starts"]) for one in chosen], np.int32)}
            if "starts" in features
            else {}
        )
        return {**features, **counts, "seq_length": self.lengths[rows]}


class PieceDataset(WordDataset):
    """A kind's subclass writes `_features`, and inherits the rest from the kind's own dataset."""

    units = "word pieces"
    exports_text = False
    _encoded: dict[int, Array] | None = None  # For each training example

    @property
    def tokenizer(self) -> PretrainedTokenizer:
        tokenizer = self.tokenizers["source"]
        assert isinstance(tokenizer, PretrainedTokenizer)
        return tokenizer

    def _features(self, words: Sequence[str]) -> dict[str, list[int]]:
        """From what `words` gave."""
        raise NotImplementedError

    def _as_read(self, line: str) -> tuple[int, ...]:
        return tuple(self._features(self.words(line))["inputs"])

    def use_tokenizer(self, path: Path, prefix: str) -> None:
        self.tokenizers["source"] = PretrainedTokenizer(path)

    def corpus(self, sentences: Iterable[Sequence[str]]) -> Corpus:
        return PieceCorpus(map(self._features, sentences), self.tokenizer)

    def unknown_tokens(self, words: Sequence[str]) -> tuple[int, int]:
        ids = self._features(words)["inputs"][1:-1]
        return ids.count(self.tokenizer.unknown), len(ids)

    def usual_steps(self) -> int:
        epoch = self.epoch_steps()
        return max(epoch, min(max(100, _MOST_EPOCHS * epoch), round(85 * math.sqrt(epoch))))

    def is_small(self) -> bool:
        return False

    def encode_once(self, encode: Callable[[Batch], Array], validation: Sequence[Any]) -> list[Batch]:
        """In fixed batches, so that a resumed run gets the same vectors. Not if they crowd the memory."""
        validation = [
            replace(batch, x={**batch.x, "encoded": _cut(encode(batch), batch)}) for batch in validation
        ]
        size = sum(batch.x["encoded"].nbytes for batch in validation) / sum(map(len, validation))
        if size * len(self._train) < spare_memory() / 2:
            encoded: dict[int, Array] = {}
            for rows in self._fixed_rows(self._corpus):
                batch = self._batch(self._train, self._corpus, rows)
                own = (vectors[:count] for vectors, count in zip(encode(batch), _counts(batch), strict=False))
                encoded |= zip(rows.tolist(), own, strict=True)
            self._encoded = encoded
        return validation

    def _batch(
        self, examples: Sequence[Example], corpus: Corpus, rows: Array, training: bool = False
    ) -> WordBatch:
        batch = super()._batch(examples, corpus, rows, training)
        if not (training and self._encoded):
            return batch
        return replace(batch, x={**batch.x, "encoded": _stacked([self._encoded[row] for row in rows])})

    def _inputs(self, sentences: Iterable[Sequence[str]]) -> Shapes:
        self._corpus = self.corpus(sentences)
        self.notes.append(f"Tokens: {self.tokenizer}")
        return Shapes(None, len(self.tokenizer.tokens), 1, 0)


def _counts(batch: Batch) -> Array:
    """How many vectors each example has: one for each word, or one for the whole."""
    return batch.x.get("words", np.ones(len(batch), int))


def _cut(encoded: Array, batch: Batch) -> Array:
    return encoded[: len(batch), : _counts(batch).max()]


def _stacked(rows: Sequence[Array]) -> Array:
    """With zeros after each."""
    grid = np.zeros((len(rows), max(map(len, rows)), *rows[0].shape[1:]), rows[0].dtype)
    for line, row in zip(grid, rows, strict=True):
        line[: len(row)] = row
    return grid
