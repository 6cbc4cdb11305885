"""Pairs of texts, split into tokens and ready to be batched."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from seqyard.data.batch import Array, StepBatch, padded
from seqyard.data.batching import Ragged, bucket, objects
from seqyard.data.cache import Arrays
from seqyard.text.splitter import Splitter
from seqyard.text.tokenizer import Tokenizer

Pair = tuple[str, str]
Place = tuple[str | None, int]  # A file and a line, or else None and a number in the split
SIDES = ("source", "target")


class Example(NamedTuple):
    """In evaluation, the rows that give one source several right answers share one of these."""

    number: int
    references: tuple[str, ...]
    place: Place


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
        one, read = self.row(row), slice(self.seq_length[row])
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


class SplitPairs:
    """Pairs that have been split into tokens, each held as its place in `types`.

    Both sides share that list, so that a token is recognised in both even if neither vocabulary has it.
    """

    def __init__(self, splitters: Mapping[str, Splitter | Tokenizer], pairs: Sequence[Pair]) -> None:
        types: dict[str, int] = {}
        self.source = Ragged.of_tokens((splitters["source"].split(text) for text, _ in pairs), types)
        self.target = Ragged.of_tokens((splitters["target"].split(text) for _, text in pairs), types)
        self.types = list(types)

    def __len__(self) -> int:
        return len(self.source.lengths)

    def tokens(self, side: Ragged, row: int) -> list[str]:
        return [self.types[at] for at in side.flat[side.starts[row] :][: side.lengths[row]].tolist()]

    def counts(self, side: Ragged, counted: Array) -> dict[str, int]:
        """Of the tokens in the rows for which `counted` is true."""
        found = np.bincount(side.flat[np.repeat(counted, side.lengths)], minlength=len(self.types))
        return {token: count for token, count in zip(self.types, found.tolist(), strict=True) if count}


def encoded(tokenizers: Mapping[str, Tokenizer], pairs: Sequence[Pair] | SplitPairs) -> Arrays:
    """All pairs' tokens one after another, with no `<eos>`.

    `source` `[tokens, 2]` has the input ids and the copy ids, and `target` `[tokens]` the labels. `lengths`
    and `unknown` `[N, 2]` count each side's tokens, and those that its vocabulary lacks.
    """
    reader, writer = tokenizers["source"], tokenizers["target"]
    split = pairs if isinstance(pairs, SplitPairs) else SplitPairs(tokenizers, pairs)
    source, target, types = split.source, split.target, split.types
    inputs, as_target = reader.encode(types)[source.flat], writer.encode(types)
    source_rows, target_rows = (np.repeat(np.arange(len(pairs)), side.lengths) for side in (source, target))
    # Each row's distinct source tokens, and where each first stands. The last is past them all.
    keys = np.append(source_rows * len(types) + source.flat, len(pairs) * len(types))
    known, firsts = np.unique(keys, return_index=True)

    def target_ids(side: Ragged, rows: Array) -> Array:
        ids = as_target[side.flat]
        at = np.flatnonzero(ids == writer.unknown)
        found = known.searchsorted(wanted := rows[at] * len(types) + side.flat[at])
        copied = len(writer.tokens) + firsts[found] - source.starts[rows[at]]
        ids[at] = np.where(known[found] == wanted, copied, writer.unknown)
        return np.asarray(ids)

    lacking = source_rows[inputs == reader.unknown], target_rows[as_target[target.flat] == writer.unknown]
    return {
        "source": np.stack([inputs, target_ids(source, source_rows)], axis=1),
        "target": target_ids(target, target_rows),
        "lengths": np.stack([source.lengths, target.lengths], axis=1),
        "unknown": np.stack([np.bincount(rows, minlength=len(pairs)) for rows in lacking], 1, dtype=np.int32),
    }


class PairCorpus:
    """`arrays` are what `encoded` gives for `pairs`."""

    def __init__(self, pairs: Sequence[Pair], arrays: Arrays, tokenizers: Mapping[str, Tokenizer]) -> None:
        self.pairs = pairs
        self.lengths = arrays["lengths"] + 1  # [N, 2], with <eos>
        self._source, self._target = (
            Ragged(arrays[side], arrays["lengths"][:, at]) for at, side in enumerate(SIDES)
        )
        self._unknown = arrays["unknown"]
        self._ends = [tokenizers[side].end for side in SIDES]

    def unknown_share(self, side: str, rows: Array | slice = slice(None)) -> float:
        at = SIDES.index(side)
        return float(self._unknown[rows, at].sum() / max(1, (self.lengths[rows, at] - 1).sum()))

    def batch(self, rows: Array, shape: tuple[int, int] | None = None) -> PairBatch:
        """With `shape`, it is padded to that many rows and steps; the added rows are not scored."""
        real = len(rows)
        rows = np.resize(rows, shape[0]) if shape else rows
        lengths = self.lengths[rows]
        widths = (shape[1], shape[1]) if shape else lengths.max(axis=0)
        inputs, copy_ids = np.moveaxis(self._source.padded(rows, widths[0], self._ends), 2, 0).copy()
        labels = self._target.padded(rows, widths[1], self._ends[1])
        scored = (np.arange(widths[1]) < lengths[:, 1:]) & (np.arange(len(rows)) < real)[:, None]
        return PairBatch(
            {"inputs": inputs, "seq_length": lengths[:, 0], "copy_ids": copy_ids},
            {"labels": np.where(scored, labels, np.int32(-1))[..., None]},
            {"labels": scored[..., None].astype(np.float32)},
            {"pairs": objects(self.pairs[row] for row in rows)},
        )


def examples_of(pairs: Sequence[Pair], places: Sequence[Place]) -> list[Example]:
    """Each pair's example. Pairs with one source and different targets are one, at the first one's number."""
    targets: dict[str, dict[str, None]] = {}
    for source, target in pairs:
        targets.setdefault(source, {})[target] = None
    shared: dict[str, Example] = {}
    examples = []
    for number, ((source, _), place) in enumerate(zip(pairs, places, strict=True)):
        example = Example(number, tuple(targets[source]), place)
        examples.append(shared.setdefault(source, example) if len(example.references) > 1 else example)
    return examples
