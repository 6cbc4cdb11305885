"""What `kinds/tag/splitting.py` does, in TensorFlow's ops."""

from typing import NamedTuple

import tensorflow as tf

from seqyard.backend import Tensor
from seqyard.export.savedmodel.text import WordText, lookup
from seqyard.kinds.tag.preprocessor import TagPreprocessor
from seqyard.kinds.tag.splitting import CURLY, HAS_UNSPACED, KNOWN_PLACES, SKIPPABLE
from seqyard.text.tokens import split_tensor


class Tokens(NamedTuple):
    """Those of all the lines, in a row."""

    texts: Tensor  # [N], as the model reads them
    starts: Tensor  # [N], in characters of their own line
    ends: Tensor
    words: Tensor  # [N], counting on through all the lines
    line_words: Tensor  # Ragged [B, words]


class TagText(WordText):
    def __init__(self, data: TagPreprocessor) -> None:
        super().__init__(data.tokenizers)
        self._splitting = data.splitting
        self._known = lookup(dict.fromkeys([" ", *data.splitting.known], 1), tf.string, tf.int32, 0)
        # Traced once, as normalising is many operations
        self._is_known = tf.function(self._looked_up, [tf.TensorSpec([None], tf.string)], autograph=False)

    def tokens(self, texts: Tensor) -> Tokens:
        own = self._splitting
        spaced = split_tensor(tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8"), None)
        is_word = spaced != ""
        line_words = tf.ragged.boolean_mask(spaced, is_word)
        word_starts = _starts(spaced, gap=1)[is_word.values]
        words = line_words.values  # [W]
        words = tf.strings.regex_replace(words, CURLY, "'") if own.straightens else words

        is_segmented = self._is_segmented(words, line_words.value_rowids())
        parts = tf.strings.split(self._with_spaces(words, is_segmented, own.rounds), " ")
        parts = tf.ragged.boolean_mask(parts, parts != "")
        is_read = parts.with_values(
            ~tf.strings.regex_full_match(parts.values, SKIPPABLE) | self._is_known(parts.values)
        )
        tokens, starts = parts.values, _starts(parts, gap=0) + tf.gather(word_starts, parts.value_rowids())
        kept = is_read.values
        if own.reads_every_word:  # The whole word then takes the place of its first part.
            firsts = parts.row_starts()[~tf.reduce_any(is_read, axis=1)][:, None]
            tokens = tf.tensor_scatter_nd_update(tokens, firsts, words[~tf.reduce_any(is_read, axis=1)])
            kept = tf.tensor_scatter_nd_update(kept, firsts, tf.ones_like(firsts[:, 0], tf.bool))
        tokens, starts = tokens[kept], starts[kept]
        change_case = {"lower": tf.strings.lower, "upper": tf.strings.upper}.get(own.case or "")
        return Tokens(
            change_case(tokens, "utf-8") if change_case else tokens,
            starts,
            starts + tf.strings.length(tokens, "UTF8_CHAR"),
            parts.value_rowids()[kept],
            line_words,
        )

    def _with_spaces(self, texts: Tensor, is_segmented: Tensor, rounds: int) -> Tensor:
        """`[N]`, each of `texts` with spaces between its tokens."""
        own = self._splitting
        if not rounds:
            split = tf.strings.regex_replace(texts, own.pattern(False), r"\0 ")
            if not own.has_dictionary:
                return split
            return tf.where(is_segmented, tf.strings.regex_replace(texts, own.pattern(True), r"\0 "), split)
        ways = [tf.strings.regex_replace(texts, f"^{place}$", r"\1 \2 \3") for place in KNOWN_PLACES]
        ways = tf.stack([*ways, texts], axis=1)  # One that does not match stays in one piece.
        groups = tf.strings.split(ways, " ").to_tensor(shape=[None, len(KNOWN_PLACES) + 1, 3])
        is_known = tf.reshape(self._is_known(tf.reshape(groups[..., 1], [-1])), tf.shape(ways))
        first = tf.reduce_min(tf.where(is_known, tf.range(len(KNOWN_PLACES) + 1), len(KNOWN_PLACES)), axis=1)
        before, known, after = tf.unstack(tf.gather(groups, first, batch_dims=1), 3, axis=1)
        rest = self._with_spaces(tf.concat([before, after], 0), tf.tile(is_segmented, [2]), rounds - 1)
        before, after = tf.split(rest, 2)
        return tf.strings.join([before, known, after], " ")

    def _is_segmented(self, words: Tensor, lines: Tensor) -> Tensor:
        """`[W]`, of each word's line."""
        if not self._splitting.has_dictionary:
            return tf.zeros_like(words, tf.bool)
        votes = tf.where(self._is_known(words), 1, -1)
        votes = tf.where(tf.strings.regex_full_match(words, f".*{HAS_UNSPACED}.*"), votes, 0)
        return tf.gather(tf.math.segment_sum(votes, lines), lines) >= 0

    def _looked_up(self, tokens: Tensor) -> Tensor:
        return self._known.lookup(tf.strings.lower(self._normalized(tokens), "utf-8")) > 0


def _starts(parts: Tensor, gap: int) -> Tensor:
    """`[N]`: for ragged strings, the characters before each in its row, with `gap` more between two."""
    before = tf.cumsum(tf.strings.length(parts.values, "UTF8_CHAR") + gap, exclusive=True)
    return before - tf.gather(before, tf.gather(parts.row_starts(), parts.value_rowids()))
