"""The steps between text and ids for a task of pairs, in a graph. Their twins are in `tasks/pair_*`."""

import tensorflow as tf

from seqyard.backend import Tensor
from seqyard.backend.tf.unicode import Normalizer, lookup
from seqyard.kinds.pairs.dataset import PairDataset
from seqyard.models.base import Features
from seqyard.text.tokens import WHITE_SPACE
from seqyard.text.vocabulary import END_ID, UNKNOWN_ID


class PairText(tf.Module):
    """For characters and words. Subwords would need SentencePiece's own ops."""

    def __init__(self, data: PairDataset) -> None:
        super().__init__()
        source, target = data.tokenizers["source"], data.tokenizers["target"]
        self._splitters = source.splitter, target.splitter
        self._normalizers = {form: Normalizer(form) for form in {"NFC", source.splitter.form}}
        # A table cannot be empty, and no token is.
        self._source_ids, self._target_ids = (
            lookup({**side.vocabulary.ids, "": END_ID}, tf.string, tf.int32, UNKNOWN_ID)
            for side in (source, target)
        )
        self._target_tokens = tf.constant(target.vocabulary.tokens)

    def tokens(self, texts: Tensor) -> Tensor:
        """`[B]` to `[B, S]`, with at least one empty string at the end of each row."""
        splitter = self._splitters[0]
        texts = self._normalizers[splitter.form](self.stripped(texts))
        if splitter.unit == "char":
            pieces = tf.strings.unicode_split(texts, "UTF-8")
        elif splitter.delimiter is None:
            pieces = tf.strings.split(tf.strings.regex_replace(texts, WHITE_SPACE, " "), " ")
        else:
            pieces = tf.strings.split(texts, splitter.delimiter)
        return tf.pad(
            tf.ragged.boolean_mask(pieces, pieces != "").to_tensor(""), [[0, 0], [0, 1]], constant_values=""
        )

    @staticmethod
    def stripped(texts: Tensor) -> Tensor:
        texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")  # Faulty bytes become U+FFFD.
        return tf.strings.regex_replace(texts, f"^{WHITE_SPACE}+|{WHITE_SPACE}+$", "")

    def features(self, tokens: Tensor) -> Features:
        known = self._target_ids.lookup(tokens)
        first_place = tf.argmax(tf.cast(tokens[..., None] == tokens[:, None], tf.int32), -1, tf.int32)
        return {
            "inputs": self._source_ids.lookup(tokens),
            "seq_length": tf.math.count_nonzero(tokens, axis=1, dtype=tf.int32) + 1,
            "copy_ids": tf.where(known == UNKNOWN_ID, tf.size(self._target_tokens) + first_place, known),
        }

    def text(self, ids: Tensor, tokens: Tensor) -> Tensor:
        """The answers `[B]` that `ids` `[B, T]` spell. An id past the vocabulary copies from `tokens`."""
        splitter, classes = self._splitters[1], tf.size(self._target_tokens)
        own = tf.gather(self._target_tokens, tf.clip_by_value(ids, 0, classes - 1))
        copied = tf.gather(tokens, tf.maximum(ids - classes, 0), batch_dims=1)
        written = tf.ragged.boolean_mask(tf.where(ids < classes, own, copied), ids >= 0)
        gap = (splitter.delimiter or " ") if splitter.unit == "word" else ""
        return self._normalizers["NFC"](tf.strings.reduce_join(written, axis=1, separator=gap))
