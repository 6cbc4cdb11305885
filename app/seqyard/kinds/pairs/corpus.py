"""Pairs of texts, split into tokens and ready to be batched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.data.batching import Ragged, bucket
from seqyard.text.splitter import Splitter
from seqyard.text.tokenizer import Tokenizer
from seqyard.text.vocabulary import END_ID, UNKNOWN_ID

Pair = tuple[str, str]


@dataclass(frozen=True)
class PairBatch(Batch):
    """`inputs` `[B, S]` and `labels` `[B, T, 1]` each end in `<eos>`, and S need not be T.

    With V target tokens, the id V + i stands for a token that is unknown to the target vocabulary and
    first occurs at position i of the source. A model that cannot copy reads it as `<unk>`.
    """

    copy_ids: Array = field(default_factory=lambda: np.zeros(0))  # [B, S] each source token as a target id
    pairs: tuple[Pair, ...] = ()

    def features(self) -> dict[str, Array]:
        return {**super().features(), "copy_ids": self.copy_ids}

    def rows(self, which: slice | Array) -> Self:
        pairs = tuple(self.pairs[row] for row in np.arange(len(self))[which]) if self.pairs else ()
        return replace(super().rows(which), copy_ids=self.copy_ids[which], pairs=pairs)

    def rounded_up(self) -> Self:
        batch, steps = (
            self.filled(int(bucket(len(self)))),
            bucket(max(self.inputs.shape[1], self.mask.shape[1])),
        )

        def padded(values: Array, fill: int) -> Array:
            widths = [(0, 0), (0, steps - values.shape[1]), (0, 0)][: values.ndim]
            return np.pad(values, widths, constant_values=fill)

        return replace(
            batch,
            inputs=padded(batch.inputs, END_ID),
            copy_ids=padded(batch.copy_ids, END_ID),
            labels=padded(batch.labels, -1),
            mask=padded(batch.mask, 0),
        )


class PairCorpus:
    def __init__(self, pairs: Sequence[Pair], source: Splitter, target: Splitter) -> None:
        self.pairs = pairs
        # One table for both sides, so that a token is recognised in both even if neither vocabulary has it.
        self._types: dict[str, int] = {}
        self._sides = {
            "source": Ragged((source.split(text) for text, _ in pairs), self._types),
            "target": Ragged((target.split(text) for _, text in pairs), self._types),
        }
        self.lengths = (
            np.stack([side.lengths for side in self._sides.values()], axis=1) + 1
        )  # [N, 2], with <eos>
        self._ids: dict[str, Array] = {}

    def counts(self, side: str) -> dict[str, int]:
        counts = np.bincount(self._sides[side].flat, minlength=len(self._types))
        return {token: count for token, count in zip(self._types, counts.tolist(), strict=True) if count}

    def look_up(self, tokenizers: Mapping[str, Tokenizer]) -> "PairCorpus":
        """Finds each token's ids. The last entry of a table is for the -1 that follows a sequence."""
        self._ids = {
            side: np.append(t.vocabulary.encode(self._types), np.int32(END_ID))
            for side, t in tokenizers.items()
        }
        self._classes = len(tokenizers["target"].vocabulary)
        return self

    def batch(self, rows: Array, shape: tuple[int, int] | None = None) -> PairBatch:
        """With `shape`, it is padded to that many rows and steps; the added rows are not scored."""
        real = len(rows)
        rows = np.resize(rows, shape[0]) if shape else rows
        lengths = self.lengths[rows]
        widths = (shape[1], shape[1]) if shape else lengths.max(axis=0)
        source, target = (
            side.padded(rows, width) for side, width in zip(self._sides.values(), widths, strict=True)
        )

        def as_target_ids(types: Array) -> Array:
            ids = self._ids["target"][types]
            row, step = np.nonzero(ids == UNKNOWN_ID)
            same = source[row] == types[row, step, None]  # [unknown tokens, S]
            ids[row, step] = np.where(same.any(axis=1), self._classes + same.argmax(axis=1), UNKNOWN_ID)
            return np.asarray(ids)

        scored = (np.arange(widths[1]) < lengths[:, 1:]) & (np.arange(len(rows)) < real)[:, None]
        return PairBatch(
            inputs=self._ids["source"][source],
            seq_length=lengths[:, 0],
            labels=np.where(scored, as_target_ids(target), np.int32(-1))[..., None],
            mask=scored[..., None].astype(np.float32),
            copy_ids=as_target_ids(source),
            pairs=tuple(self.pairs[row] for row in rows),
        )
