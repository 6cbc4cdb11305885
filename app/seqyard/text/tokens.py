"""Splitting text into tokens."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from seqyard.errors import InputError

# What `str.split()` treats as white space, for TensorFlow's regular expressions.
WHITE_SPACE = r"[\t-\r\x{1c}-\x{1f}\x{85}\p{Z}]"


@dataclass(frozen=True)
class SplitTokensDecoder:
    """Splits a string on `delimiter`: `""` into characters, `None` on any white space.

    Empty pieces are dropped, and the length counts `prepend_token` and `append_token`.
    """

    delimiter: str | None = " "
    tokens_feature_name: str = "tokens"
    length_feature_name: str = "length"
    prepend_token: str | None = None
    append_token: str | None = None

    def list_items(self) -> list[str]:
        return [self.tokens_feature_name, self.length_feature_name]

    def decode(self, data: Any, items: Sequence[str]) -> list[Any]:
        """The named items, in the order asked.

        A `str` or UTF-8 `bytes` gives a list and an int. A scalar string tensor gives tensors, so the
        decoder also works inside `tf.data.Dataset.map`.
        """
        before = [] if self.prepend_token is None else [self.prepend_token]
        after = [] if self.append_token is None else [self.append_token]
        if isinstance(data, str | bytes):
            text = data if isinstance(data, str) else data.decode()
            pieces = list(text) if self.delimiter == "" else text.split(self.delimiter)
            tokens = [*before, *filter(None, pieces), *after]
            values = [tokens, len(tokens)]
        else:
            values = self._decode_tensor(data, before, after)
        found = dict(zip(self.list_items(), values, strict=True))
        for item in items:
            if item not in found:
                raise InputError(f"unknown item '{item}'; this decoder has {self.list_items()}.")
        return [found[item] for item in items]

    def _decode_tensor(self, data: Any, before: list[str], after: list[str]) -> list[Any]:
        import tensorflow as tf

        pieces = split_tensor(data, self.delimiter)
        pieces = tf.boolean_mask(pieces, pieces != "")
        tokens = tf.concat([tf.constant(before, tf.string), pieces, tf.constant(after, tf.string)], 0)
        return [tokens, tf.size(tokens)]


def split_tensor(texts: Any, delimiter: str | None) -> Any:
    """Splits a string tensor as `SplitTokensDecoder` does, but keeps the empty pieces."""
    import tensorflow as tf

    if delimiter == "":
        return tf.strings.unicode_split(texts, "UTF-8")
    if delimiter is None:
        return tf.strings.split(tf.strings.regex_replace(texts, WHITE_SPACE, " "), " ")
    return tf.strings.split(texts, delimiter)
