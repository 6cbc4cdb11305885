"""Chats as rows of ids, of which the assistant's are scored."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from seqyard.data.batch import Array, StepBatch, padded
from seqyard.data.batching import Ragged, bucket, objects
from seqyard.data.cache import Arrays
from seqyard.kinds.pairs.corpus import Pair
from seqyard.text.chat import Turn


class ChatBatch(StepBatch):
    """Each row is its `prefix` `[B, P]` and then its `inputs` `[B, T]`.

    All rows have the same prefix, so a model reads it once. An id of -1 in it is padding. The `labels`
    `[B, A, 1]` are only the scored tokens, and `places` `[B, A]` has the step of `inputs` before each.

    `info` has the rows' `pairs`. In evaluation it has their `examples` too, which row `leads` each, how many
    of the labels are the `last` answer's, and whether the metrics are of answers that the model `writes`.
    """

    def bucketed(self) -> Self:
        batch = self.filled(1 << (len(self) - 1).bit_length())
        prefix, answers = batch.x["prefix"], bucket(self.mask.shape[1])
        return batch.replaced(
            prefix=padded(prefix, bucket(prefix.shape[1]), -1),
            inputs=padded(batch.inputs, bucket(self.inputs.shape[1])),
            places=padded(batch.x["places"], answers),
            labels=padded(batch.labels, answers, -1),
            mask=padded(batch.mask, answers),
        )

    def tokens(self, row: int) -> tuple[Array, Array]:
        """A row's ids, and which of them are scored."""
        prefix, asked = self.x["prefix"][row], self.mask[row, :, 0] > 0
        read = [*prefix[prefix >= 0], *self.inputs[row, : self.seq_length[row]]]
        places = len(read) - self.seq_length[row] + self.x["places"][row, asked] + 1
        return np.array([*read, self.labels[row, asked, 0][-1]]), np.isin(np.arange(len(read) + 1), places)


class _Row(NamedTuple):
    ids: list[int]
    scored: list[bool]


def _rows_of(turns: Iterable[Turn], limit: int) -> tuple[list[_Row], int]:
    """A chat's rows of at most `limit` tokens, and the length of its last answer, or 0 if the chat is cut.

    An answer joins the row before if that begins its prompt, as it does unless a template rewrites turns.
    """
    rows: list[_Row] = []
    for prompt, whole in turns:
        if (room := limit - len(prompt)) < min(2, len(whole)):
            return rows, 0
        answer = [*whole[:-1][: room - 1], whole[-1]]
        if not rows or prompt[: len(rows[-1].ids)] != rows[-1].ids:
            rows.append(_Row([], []))
        ids, scored = rows[-1]
        scored += [False] * (len(prompt) - len(ids)) + [True] * len(answer)
        ids[:] = prompt + answer
        if len(answer) < len(whole):
            return rows, 0
    return rows, len(answer)


def encoded(chats: Iterable[Iterable[Turn]], limit: int) -> Arrays:
    """`tokens` `[tokens, 2]` has every row's ids and whether each is scored, and `lengths` each row's.

    `chats` `[N, 2]` has each chat's number of rows, and the length of its last answer, or 0 if it is cut.
    """
    found = [_rows_of(turns, limit) for turns in chats]
    rows = [np.array(row, np.int32).T for own, _ in found for row in own]
    return {
        "tokens": np.concatenate([np.zeros((0, 2), np.int32), *rows]),
        "lengths": np.array(list(map(len, rows)), np.int32),
        "chats": np.array([(len(own), last) for own, last in found], np.int32),
    }


class ChatCorpus:
    """`arrays` are what `encoded` gives for `pairs`.

    Attributes:
        chats: `[rows]`, the pair that each row is of.
        rows, last: `[N]`, the two columns of `arrays["chats"]`.
    """

    def __init__(self, pairs: Sequence[Pair], arrays: Arrays) -> None:
        self.pairs, self.lengths = pairs, arrays["lengths"]
        self.rows, self.last = arrays["chats"].T
        self.chats = np.repeat(np.arange(len(pairs)), self.rows)
        self._tokens = Ragged(arrays["tokens"], self.lengths)

    def scored_tokens(self) -> int:
        return int(self._tokens.flat[:, 1].sum(dtype=np.int64))

    def shared_tokens(self) -> int:
        """How many all rows begin with, as far as a sample tells."""
        rows = np.arange(len(self.lengths))[:: -(-len(self.lengths) // 1000)]
        return _shared(*np.moveaxis(self._tokens.padded(rows, self.lengths.min(), 0), 2, 0))

    def batch(self, rows: Array) -> ChatBatch:
        ids, scored = np.moveaxis(self._tokens.padded(rows, self.lengths[rows].max(), 0), 2, 0)
        shared, counts = _shared(ids, scored), scored.sum(axis=1)
        asked = np.arange(counts.max()) < counts[:, None]  # [B, A]
        places, labels = np.zeros(asked.shape, np.int32), np.full(asked.shape, -1, np.int32)
        places[asked], labels[asked] = np.nonzero(scored)[1] - 1 - shared, ids[scored > 0]
        features = {
            "prefix": padded(ids[:, :shared], max(1, shared), -1),
            "inputs": ids[:, shared:-1].copy(),
            "seq_length": self.lengths[rows] - np.int32(1 + shared),
            "places": places,
        }
        return ChatBatch(
            features,
            {"labels": labels[..., None]},
            {"labels": asked[..., None].astype(np.float32)},
            {"pairs": objects(self.pairs[chat] for chat in self.chats[rows])},
        )


def _shared(ids: Array, scored: Array) -> int:
    """How many of the first of `ids` `[B, T]` all rows have, short of any that a scored token follows."""
    is_shared = (ids == ids[0]).all(axis=0)[:-1] & ~scored[:, 1:].any(axis=0)
    return int(np.cumprod(is_shared).sum())
