"""Pairs of texts, split into tokens and ready to be batched."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from seqyard.data.batch import Array, StepBatch, padded
from seqyard.data.batching import Ragged, bucket, objects
from seqyard.text.tokenizer import Tokenizer

Pair = tuple[str, str]
Split = Callable[[str], list[str]]


class PlacedPair(tuple[str, str]):
    """A pair that knows where it stands: at a `line` of a `file`, or else at that number in its split."""

    file: str | None
    line: int


class Example(NamedTuple):
    """In evaluation, the rows that give one source several right answers share one of these."""

    number: int
    references: tuple[str, ...]
    place: tuple[str | None, int] | None


class PairBatch(StepBatch):
    """`inputs` `[B, S]` and `labels` `[B, T, 1]` each end in `<eos>`, and S need not be T.

    The feature `copy_ids` `[B, S]` has each source token as a target id. With V target tokens, the id V + i
    stands for a token that is unknown to the target vocabulary and first occurs at position i of the
    source. A model that cannot copy reads it as `<unk>`.

    `info` has the rows' `pairs`. In evaluation it has their `examples` too, and which row `leads` each.
    """

    @property
    def copy_ids(self) -> Array:
        return self.x["copy_ids"]

    @property
    def pairs(self) -> tuple[Pair, ...]:
        return tuple(self.info["pairs"])

    def unpadded(self, row: int) -> Self:
        one, read = self.rows(slice(row, row + 1)), slice(self.seq_length[row])
        return one.replaced(inputs=one.inputs[:, read], copy_ids=one.copy_ids[:, read])

    def bucketed(self) -> Self:
        batch, steps = (
            self.filled(int(bucket(len(self)))),
            bucket(max(self.inputs.shape[1], self.mask.shape[1])),
        )
        return batch.replaced(
            inputs=padded(batch.inputs, steps),
            copy_ids=padded(batch.copy_ids, steps),
            labels=padded(batch.labels, steps, -1),
            mask=padded(batch.mask, steps),
        )


class PairCorpus:
    def __init__(self, pairs: Sequence[Pair], source: Split, target: Split) -> None:
        self.pairs = pairs
        # One table for both sides, so that a token is recognised in both even if neither vocabulary has it.
        self._types: dict[str, int] = {}
        self._sides = {
            "source": Ragged((source(text) for text, _ in pairs), self._types),
            "target": Ragged((target(text) for _, text in pairs), self._types),
        }
        self.lengths = (
            np.stack([side.lengths for side in self._sides.values()], axis=1) + 1
        )  # [N, 2], with <eos>
        self._ids: dict[str, Array] = {}

    def counts(self, side: str, rows: Array) -> dict[str, int]:
        """Each token's count, in the pairs for which `rows` is true."""
        tokens = self._sides[side]
        counts = np.bincount(tokens.flat[np.repeat(rows, tokens.lengths)], minlength=len(self._types))
        return {token: count for token, count in zip(self._types, counts.tolist(), strict=True) if count}

    def unknown_share(self, side: str, tokenizer: Tokenizer, rows: Array | None = None) -> float:
        tokens = self._sides[side]
        flat = tokens.flat if rows is None else tokens.flat[np.repeat(rows, tokens.lengths)]
        return float(np.count_nonzero(self._ids[side][flat] == tokenizer.unknown) / max(1, len(flat)))

    def look_up(self, tokenizers: Mapping[str, Tokenizer]) -> "PairCorpus":
        """Finds each token's ids. The last entry of a table is for the -1 that follows a sequence."""
        self._ids = {
            side: np.append(t.encode(self._types), np.int32(t.end)) for side, t in tokenizers.items()
        }
        self._classes, self._unknown = len(tokenizers["target"].tokens), tokenizers["target"].unknown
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
            row, step = np.nonzero(ids == self._unknown)
            same = source[row] == types[row, step, None]  # [unknown tokens, S]
            ids[row, step] = np.where(same.any(axis=1), self._classes + same.argmax(axis=1), self._unknown)
            return np.asarray(ids)

        scored = (np.arange(widths[1]) < lengths[:, 1:]) & (np.arange(len(rows)) < real)[:, None]
        return PairBatch(
            {
                "inputs": self._ids["source"][source],
                "seq_length": lengths[:, 0],
                "copy_ids": as_target_ids(source),
            },
            {"labels": np.where(scored, as_target_ids(target), np.int32(-1))[..., None]},
            {"labels": scored[..., None].astype(np.float32)},
            {"pairs": objects(self.pairs[row] for row in rows)},
        )


def examples_of(pairs: Sequence[Pair]) -> list[Example]:
    """Each pair's example. Pairs with one source and different targets are one, at the first one's number."""
    targets: dict[str, dict[str, None]] = {}
    for source, target in pairs:
        targets.setdefault(source, {})[target] = None
    shared: dict[str, Example] = {}
    examples = []
    for number, pair in enumerate(pairs):
        place = (pair.file, pair.line) if isinstance(pair, PlacedPair) else None
        example = Example(number, tuple(targets[pair[0]]), place)
        examples.append(shared.setdefault(pair[0], example) if len(example.references) > 1 else example)
    return examples
