"""The twin of `text/words.py` and `WordCorpus` in a graph, so that a SavedModel reads text."""

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from seqyard.backend import Tensor
from seqyard.backend.tf.unicode import Normalizer, lookup
from seqyard.kinds.words.corpus import BETWEEN_TEXTS
from seqyard.text.tokens import split_tensor
from seqyard.text.vocabulary import END_ID, UNKNOWN_ID
from seqyard.text.words import AFFIX_SIZES, SHAPES, STANDS_ALONE


class WordText(tf.Module):
    def __init__(self, tokenizers: Mapping[str, Any]) -> None:
        super().__init__()
        self._normalized = Normalizer("NFKC")
        self._word_ids, self._piece_ids = (
            lookup({**tokenizers[name].vocabulary.ids, "": padding}, tf.string, tf.int32, UNKNOWN_ID)
            for name, padding in (("source", END_ID), ("pieces", UNKNOWN_ID))
        )

    @staticmethod
    def between_spaces(texts: Tensor) -> Tensor:
        """Strings `[B]` to ragged words. Faulty bytes become U+FFFD."""
        words = split_tensor(tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8"), None)
        return tf.ragged.boolean_mask(words, words != "")

    def split_words(self, texts: Tensor) -> Tensor:
        texts = self._normalized(tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8"))
        return self.between_spaces(tf.strings.regex_replace(texts, STANDS_ALONE, r" \0 "))

    def features(self, words: Tensor, two_texts: bool = False) -> dict[str, Tensor]:
        """From ragged words. A step of padding is added, so that a batch of blank lines can be run."""
        types, places = tf.unique(words.values)
        shape = self._normalized(types)  # [N]
        lower = tf.strings.lower(shape, "utf-8")
        for pattern, letter in SHAPES:
            shape = tf.strings.regex_replace(shape, pattern, letter)
        size, pieces = tf.strings.length(lower, "UTF8_CHAR"), []
        for n in AFFIX_SIZES:
            first, last = (
                tf.strings.substr(lower, start, tf.fill(tf.shape(size), n), "UTF8_CHAR")
                for start in (tf.zeros_like(size), tf.maximum(size - n, 0))
            )
            pieces += [tf.where(n <= size, piece, "") for piece in ("^" + first, last + "$")]
        # The first row of each table is for padding.
        grid = tf.pad(words.with_values(places + 1).to_tensor(), [[0, 0], [0, 1]])  # [B, T]
        lower = tf.pad(lower, [[1, 0]], constant_values="")
        spelt = tf.pad(tf.stack([*pieces, "=" + shape], axis=1), [[1, 0], [0, 0]], constant_values="")
        features = {
            "inputs": tf.gather(self._word_ids.lookup(lower), grid),
            "seq_length": tf.cast(words.row_lengths(), tf.int32),
            "pieces": tf.gather(self._piece_ids.lookup(spelt), grid),
        }
        if two_texts:
            second = tf.cumsum(tf.gather(tf.cast(lower == BETWEEN_TEXTS, tf.int32), grid), axis=1)
            rows = tf.shape(grid)[0]
            keys = tf.gather(tf.unique(lower).idx, grid) * rows + tf.range(rows)[:, None]  # A word in a row
            first, last = (
                tf.gather(extreme(second, keys, tf.size(lower) * rows), keys)
                for extreme in (tf.math.unsorted_segment_min, tf.math.unsorted_segment_max)
            )
            features["roles"] = second + 2 * (last - first)
        return features


def by_length(function: Callable[[Tensor], Tensor], words: Tensor, empty: Tensor, most_tokens: int) -> Tensor:
    """`function` of ragged `words`, a few rows of like length at a time. `empty` is its result for no row."""
    lengths = tf.cast(words.row_lengths(), tf.int32)
    order = tf.argsort(lengths, direction="DESCENDING")

    def extended(found: Tensor) -> list[Tensor]:
        rows = order[tf.shape(found)[0] :]
        rows = rows[: tf.maximum(1, most_tokens // tf.maximum(1, lengths[rows[0]]))]
        return [tf.concat([found, function(tf.gather(words, rows))], axis=0)]

    (found,) = tf.while_loop(
        lambda found: tf.shape(found)[0] < tf.size(order),
        extended,
        [empty],
        [tf.TensorShape([None, *empty.shape[1:]])],
        parallel_iterations=1,
    )
    return tf.gather(found, tf.math.invert_permutation(order))
