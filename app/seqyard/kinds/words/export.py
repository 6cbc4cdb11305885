"""The twin of `text/words.py` and `WordCorpus` in a graph, so that a SavedModel reads text."""

from collections.abc import Mapping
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
        shape = self._normalized(words.values)  # [N]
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
        lower, spelt = (
            tf.pad(words.with_values(values).to_tensor(""), [[0, 0], [0, 1], *more], constant_values="")
            for values, more in ((lower, []), (tf.stack([*pieces, "=" + shape], axis=1), [[0, 0]]))
        )
        features = {
            "inputs": self._word_ids.lookup(lower),
            "seq_length": tf.cast(words.row_lengths(), tf.int32),
            "pieces": self._piece_ids.lookup(spelt),
        }
        if two_texts:
            second = tf.cumsum(tf.cast(lower == BETWEEN_TEXTS, tf.int32), axis=1)
            shared = (lower[:, :, None] == lower[:, None]) & (second[:, :, None] != second[:, None])
            features["roles"] = second + 2 * tf.cast(tf.reduce_any(shared, axis=2), tf.int32)
        return features
