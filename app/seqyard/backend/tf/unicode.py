"""Unicode normalisation in a graph, with tables from Python's `unicodedata`. TensorFlow has no such op.

It follows the standard's three steps (UAX #15): decompose, order the marks, and compose.
"""

import sys
import unicodedata
from collections.abc import Mapping
from functools import cache
from typing import Any, Literal

import tensorflow as tf

from seqyard.backend import Tensor

Form = Literal["NFC", "NFD", "NFKC", "NFKD"]
_CODES = sys.maxunicode + 1


def lookup(mapping: Mapping[Any, Any], key_type: Any, value_type: Any, default: Any) -> Any:
    pairs = tf.constant(list(mapping), key_type), tf.constant(list(mapping.values()), value_type)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(*pairs), default)


class Normalizer(tf.Module):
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
