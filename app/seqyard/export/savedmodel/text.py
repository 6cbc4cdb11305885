"""Preprocessing in TensorFlow's ops, so that a SavedModel reads and writes text as its run does."""

import sys
import unicodedata
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import tensorflow as tf

from seqyard.backend import Tensor
from seqyard.kinds.words.corpus import BETWEEN_TEXTS
from seqyard.text.splitter import BETWEEN_FEATURES, Form
from seqyard.text.tokenizer import FittedTokenizer
from seqyard.text.tokens import WHITE_SPACE, split_tensor
from seqyard.text.vocabulary import END_ID, UNKNOWN_ID
from seqyard.text.words import AFFIX_SIZES, SHAPES, STANDS_ALONE

_CODES = sys.maxunicode + 1


def lookup(mapping: Mapping[Any, Any], key_type: Any, value_type: Any, default: Any) -> Any:
    pairs = tf.constant(list(mapping), key_type), tf.constant(list(mapping.values()), value_type)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(*pairs), default)


def _token_ids(tokenizer: FittedTokenizer, padding: int = END_ID) -> Any:
    """No token is empty, so the empty string stands for padding."""
    return lookup({**tokenizer.vocabulary.ids, "": padding}, tf.string, tf.int32, UNKNOWN_ID)


def _valid(texts: Tensor) -> Tensor:
    """Bytes that are not UTF-8 become U+FFFD."""
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")


def _without_empty(tokens: Tensor) -> Tensor:
    return tf.ragged.boolean_mask(tokens, tokens != "")


class WordText(tf.Module):
    """What `text/words.py` and `WordCorpus` do."""

    def __init__(self, tokenizers: Mapping[str, Any]) -> None:
        super().__init__()
        self._normalized = Normalizer("NFKC")
        self._word_ids = _token_ids(tokenizers["source"])
        self._piece_ids = _token_ids(tokenizers["pieces"], UNKNOWN_ID)

    @staticmethod
    def between_spaces(texts: Tensor) -> Tensor:
        """Strings `[B]` to ragged words."""
        return _without_empty(split_tensor(_valid(texts), None))

    def split_words(self, texts: Tensor) -> Tensor:
        texts = self._normalized(_valid(texts))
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


class PairText(tf.Module):
    """What `PairPreprocessor` does, for characters and words. Subwords need SentencePiece's ops."""

    def __init__(self, source: FittedTokenizer, target: FittedTokenizer) -> None:
        super().__init__()
        self._splitters = source.splitter, target.splitter
        self._normalizers = {form: Normalizer(form) for form in {"NFC", source.splitter.form}}
        self._source_ids, self._target_ids = _token_ids(source), _token_ids(target)
        self._target_tokens = tf.constant(target.vocabulary.tokens)

    def tokens(self, texts: Tensor) -> Tensor:
        """`[B]` to `[B, S]`, with at least one empty string at the end of each row."""
        splitter = self._splitters[0]
        texts = self._normalizers[splitter.form](self.stripped(texts))
        symbols = []
        if splitter.features:
            features = tf.strings.regex_replace(texts, r"(?s)^(.*\t|[^\t]*$)", "")
            found = tf.strings.split(tf.strings.regex_replace(features, BETWEEN_FEATURES, " "), " ")
            symbols.append(found.with_values(tf.where(found.values == "", "", "\t" + found.values)))
            texts = self.stripped(tf.strings.regex_replace(texts, r"\t[^\t]*$", ""))
        pieces = split_tensor(texts, "" if splitter.unit == "char" else splitter.delimiter)
        tokens = _without_empty(tf.concat([pieces, *symbols], 1)).to_tensor("")
        return tf.pad(tokens, [[0, 0], [0, 1]], constant_values="")

    @staticmethod
    def stripped(texts: Tensor) -> Tensor:
        return tf.strings.regex_replace(_valid(texts), f"^{WHITE_SPACE}+|{WHITE_SPACE}+$", "")

    def features(self, tokens: Tensor) -> dict[str, Tensor]:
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


class Normalizer(tf.Module):
    """Unicode normalisation, for which TensorFlow has no op, with tables from Python's `unicodedata`.

    It follows the standard's three steps (UAX #15): decompose, order the marks, and compose.
    """

    def __init__(self, form: Form) -> None:
        super().__init__()
        self._composes = form.endswith("C")
        self._parts = lookup(_decompositions("NFKD" if "K" in form else "NFD"), tf.string, tf.string, "")
        self._classes = lookup(_classes(), tf.int64, tf.int64, 0)
        self._composites = lookup(_composites(), tf.int64, tf.int64, 0)

    def __call__(self, texts: Tensor) -> Tensor:
        """Strings `[B]` to strings `[B]`."""
        letters = tf.strings.unicode_split(texts, "UTF-8")
        parts = self._parts.lookup(letters.values)
        texts = tf.strings.reduce_join(
            letters.with_values(tf.where(parts == "", letters.values, parts)), axis=1
        )
        decoded = tf.strings.unicode_decode(texts, "UTF-8")
        codes, rows = tf.cast(decoded.values, tf.int64), decoded.value_rowids()  # [N], of all the texts

        classes = self._classes.lookup(codes)
        cluster = tf.cumsum(tf.cast((classes == 0) | _begins(rows), tf.int64))
        codes = tf.gather(codes, tf.argsort(cluster * 256 + classes, stable=True))
        if self._composes:
            vector = tf.TensorShape([None])
            _, codes, rows = tf.while_loop(
                lambda changed, *_: changed,
                lambda _, codes, rows: self._composed(codes, rows),
                (True, codes, rows),
                shape_invariants=(tf.TensorShape([]), vector, vector),
            )
        whole = tf.RaggedTensor.from_value_rowids(
            tf.cast(codes, tf.int32), rows, decoded.nrows(), validate=False
        )
        return tf.strings.unicode_encode(whole, "UTF-8")

    def _composed(self, codes: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Joins each starter with the first character that it can reach and has a composite with."""
        place, classes, begins = tf.range(tf.size(codes)), self._classes.lookup(codes), _begins(rows)
        is_head = (classes == 0) | begins
        head = tf.gather(tf.boolean_mask(place, is_head), tf.cumsum(tf.cast(is_head, tf.int32)) - 1)
        starter, class_before = tf.roll(head, 1, 0), tf.roll(classes, 1, 0)
        composite = self._composites.lookup(tf.gather(codes, starter) * _CODES + codes)
        able = ~begins & ((class_before == 0) | (class_before < classes)) & (composite > 0)
        able &= ~tf.gather(able, starter)  # A starter that is itself about to be joined waits a round.
        first = tf.math.unsorted_segment_min(tf.where(able, place, tf.int32.max), starter, tf.size(codes))
        joined = place == tf.gather(first, starter)
        codes = tf.tensor_scatter_nd_update(codes, starter[joined][:, None], composite[joined])
        return tf.reduce_any(joined), codes[~joined], rows[~joined]


def _begins(rows: Tensor) -> Tensor:
    return (rows != tf.roll(rows, 1, 0)) | (tf.range(tf.size(rows)) == 0)


@cache
def _decompositions(form: Form) -> dict[str, str]:
    letters = map(chr, range(_CODES))
    return {c: unicodedata.normalize(form, c) for c in letters if not unicodedata.is_normalized(form, c)}


@cache
def _classes() -> dict[int, int]:
    return {code: found for code in range(_CODES) if (found := unicodedata.combining(chr(code)))}


@cache
def _composites() -> dict[int, int]:
    """Each pair that composes, as one number. Hangul's are by rule, so `decomposition` may not list them."""
    table = {}
    for letter, parts in _decompositions("NFD").items():
        if unicodedata.is_normalized("NFC", letter):
            listed = [chr(int(code, 16)) for code in unicodedata.decomposition(letter).split()]
            first, second = (
                listed if len(listed) == 2 else (unicodedata.normalize("NFC", parts[:-1]), parts[-1])
            )
            table[ord(first) * _CODES + ord(second)] = ord(letter)
    return table
