"""The SavedModel of a tagger, from text to tags and spans."""

from typing import Any

import numpy as np
import tensorflow as tf

from seqyard.backend import Tensor
from seqyard.config.schema import DecodingSettings
from seqyard.export.savedmodel.base import COUNTS, IDS, TAKES_IDS, Signature
from seqyard.export.savedmodel.tag_text import TagText, Tokens
from seqyard.export.savedmodel.text import by_length
from seqyard.kinds.tag.graphs import graphs
from seqyard.kinds.tag.preprocessor import TagPreprocessor
from seqyard.kinds.tag.probabilities import Scores, span_probabilities
from seqyard.kinds.tag.spans import LETTERS, OUTSIDE, Span
from seqyard.kinds.tag.splitting import HAS_SPELLING
from seqyard.kinds.tag.windows import OVERLAP, SEAMS, TOKENS_AT_ONCE
from seqyard.models.base import SequenceModel


def signature(model: SequenceModel, data: TagPreprocessor, decoding: DecodingSettings) -> Signature:
    predicted = graphs(model, data)[0].function

    def paths_of(features: dict[str, Tensor]) -> Tensor:
        """`[B, T, 2]`: each token's tag, and the probability of a span that ends there."""
        if not data.scheme:
            ids = tf.cast(predicted(features), tf.float32)
            return tf.stack([ids, tf.zeros_like(ids)], axis=2)
        scores = Scores(*predicted(features))
        found = span_probabilities(scores, data.rules, tf.experimental.numpy, tf.scan)
        return tf.stack([tf.cast(one, tf.float32) for one in (scores.tags, found)], axis=2)

    def of_ids(inputs: Tensor, seq_length: Tensor, starts: Tensor, words: Tensor) -> dict[str, Tensor]:
        paths = paths_of({"inputs": inputs, "seq_length": seq_length, "starts": starts, "words": words})
        path, line_words = paths[paths[..., 0] >= 0], tf.ragged.range(tf.cast(words, tf.int64))
        places = tf.range(tf.size(line_words.values, tf.int64))
        if data.scheme:
            return _with_spans(data, path, places, line_words)[0]
        return {"tags": _lines(line_words, tf.gather(data.tags, tf.cast(path[:, 0], tf.int32)))}

    if data.pretrained:
        inputs = {"inputs": IDS, "seq_length": COUNTS, "starts": IDS, "words": COUNTS}
        places = "`starts` has the place of each word's first piece, and `words` their number."
        return Signature(of_ids, inputs, notes=[TAKES_IDS, places])
    coder = TagText(data)

    def in_windows(words: Tensor) -> Tensor:
        """From ragged `words` to their paths in a row, `[N, 2]`."""
        offsets = tf.ragged.range(
            0 * words.row_lengths(), tf.maximum(words.row_lengths() - OVERLAP, 1), data.window - OVERLAP
        )
        lines = offsets.value_rowids()  # Of each window
        starts = tf.gather(words.row_starts(), lines) + offsets.values
        ends = tf.minimum(starts + data.window, tf.gather(words.row_limits(), lines))
        windows = tf.gather(words.values, tf.ragged.range(starts, ends))
        width = tf.cast(windows.bounding_shape(1), tf.int32) + 1  # `features` adds a step.

        def padded(some: Tensor) -> Tensor:
            paths = paths_of(coder.features(some))
            return tf.pad(paths, [[0, 0], [0, width - tf.shape(paths)[1]], [0, 0]], constant_values=-1)

        paths = by_length(padded, windows, tf.zeros([0, width, 2]), TOKENS_AT_ONCE)
        ids = tf.cast(paths[..., 0], tf.int32)
        return paths[_is_kept(ids, offsets.values > 0, tf.constant(data.allowed), data.window)]

    def answer(text: Tensor) -> dict[str, Tensor]:
        tokens = coder.tokens(text)
        lines = tf.gather(tokens.line_words.value_rowids(), tokens.words)
        path = in_windows(_by_line(tokens.texts, lines, tokens.line_words))
        if not data.scheme:
            return {"tags": _without_spans(data, tf.cast(path[:, 0], tf.int32), tokens)}
        outputs, first, last = _with_spans(data, path, tokens.words, tokens.line_words)
        edges = {"start_char": tf.gather(tokens.starts, first), "end_char": tf.gather(tokens.ends, last)}
        return outputs | _padded(edges, tf.gather(lines, first), tokens.line_words)

    return Signature(answer, {"text": ([None], "string")}, coder)


def _is_kept(paths: Tensor, continues: Tensor, allowed: Tensor, window: int) -> Tensor:
    """Where the windows' `paths` `[N, T]` hold their lines' tags, given whether each `continues` the last."""
    step, stride = tf.range(tf.shape(paths)[1]), window - OVERLAP
    before = tf.gather(tf.roll(paths, 1, 0), tf.minimum(stride + SEAMS - 1, step[-1]), axis=1)
    after = tf.gather(paths, tf.minimum(SEAMS, step[-1]), axis=1)
    fits = tf.gather_nd(allowed, tf.maximum(tf.stack([before, after], axis=2), 0))
    best = tf.reduce_min(tf.where(fits, tf.range(len(SEAMS)), len(SEAMS)), axis=1) % len(SEAMS)
    starts = tf.where(continues, tf.gather(SEAMS, best), 0)
    ends = tf.roll(tf.where(continues, stride + starts, window), -1, 0)
    return (starts[:, None] <= step) & (step < ends[:, None]) & (paths >= 0)


def _without_spans(data: TagPreprocessor, ids: Tensor, tokens: Tokens) -> Tensor:
    """As `answer_without_spans`."""
    count, is_spelt = tf.size(ids), tf.strings.regex_full_match(tokens.texts, f".*{HAS_SPELLING}.*")
    first = tf.math.segment_min(tf.range(count) + tf.where(is_spelt, 0, count), tokens.words) % count
    return _lines(tokens.line_words, tf.gather(data.tags, tf.gather(ids, first)))


def _with_spans(
    data: TagPreprocessor, path: Tensor, words: Tensor, line_words: Tensor
) -> tuple[dict[str, Tensor], Tensor, Tensor]:
    """The outputs, and each span's first and last token. `words` `[N]` has each token's word."""
    ids, lines = tf.cast(path[:, 0], tf.int32), tf.gather(line_words.value_rowids(), words)
    goes_on = tf.gather_nd(data.rules.continues, tf.stack([_before(ids), ids], axis=1)) & (
        _before(lines, -1) == lines
    )
    is_inside = tf.gather(np.array(data.tags) != OUTSIDE, ids)
    first, last = (tf.where(is_inside & ~one)[:, 0] for one in (goes_on, tf.roll(goes_on, -1, 0)))  # [S]

    own, span_lines = tf.gather(ids, first), tf.gather(lines, first)
    starts, ends = tf.gather(words, first), tf.gather(words, last) + 1
    earlier = tf.gather(line_words.row_starts(), span_lines)
    spans = {
        "label": tf.gather([data.label_of(Span(tag[1:], 0, 0)) for tag in data.tags], own),
        "start": tf.cast(starts - earlier, tf.int32),
        "end": tf.cast(ends - earlier, tf.int32),
        "probability": tf.gather(path[:, 1], last),
    }
    tags = _word_tags(data, tf.gather([tag[1:] for tag in data.tags], own), starts, ends, line_words)
    return {"tags": _lines(line_words, tags), **_padded(spans, span_lines, line_words)}, first, last


def _word_tags(
    data: TagPreprocessor, suffixes: Tensor, starts: Tensor, ends: Tensor, line_words: Tensor
) -> Tensor:
    """As `word_tags`, for all the lines' words in a row."""
    lines = line_words.value_rowids()
    word = tf.range(tf.size(lines, tf.int64))
    span = tf.searchsorted(ends, word, "right")  # The first that ends after it
    is_inside = tf.gather(tf.pad(starts, [[0, 1]], constant_values=tf.int64.max), span) <= word
    span = tf.where(is_inside, span, -1)
    suffix = tf.gather(tf.pad(suffixes, [[1, 0]], constant_values=" "), span + 1)
    is_first = span != _before(span, -1)
    is_last = span != tf.pad(span, [[0, 1]], constant_values=-1)[1:]
    first, inner, last, only = tuple(LETTERS[data.fitted["scheme"]])
    letter = tf.where(is_first, tf.where(is_last, only, first), tf.where(is_last, last, inner))
    if data.scheme == "IOB1":
        letter = tf.where(
            is_first & (_before(suffix, " ") == suffix) & (_before(lines) == lines), "B", letter
        )
    return tf.where(is_inside, letter + suffix, OUTSIDE)


def _before(values: Tensor, first: Any = 0) -> Tensor:
    return tf.pad(values, [[1, 0]], constant_values=first)[:-1]


def _by_line(values: Tensor, lines: Tensor, line_words: Tensor) -> Tensor:
    return tf.RaggedTensor.from_value_rowids(values, lines, line_words.nrows(), validate=False)


def _padded(spans: dict[str, Tensor], lines: Tensor, line_words: Tensor) -> dict[str, Tensor]:
    """Each as `[B, S]`, with zeros or empty strings after a line's last span."""
    return {f"span_{name}": _by_line(values, lines, line_words).to_tensor() for name, values in spans.items()}


def _lines(line_words: Tensor, tags: Tensor) -> Tensor:
    return tf.strings.reduce_join(line_words.with_values(tags), axis=1, separator=" ")
