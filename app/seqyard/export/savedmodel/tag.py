"""The SavedModel of a tagger, from text to tags."""

import tensorflow as tf

from seqyard.backend import Tensor
from seqyard.config.schema import DecodingSettings
from seqyard.export.savedmodel.base import COUNTS, IDS, TAKES_IDS, Signature
from seqyard.export.savedmodel.text import WordText, by_length
from seqyard.kinds.tag.graphs import graphs
from seqyard.kinds.tag.preprocessor import TagPreprocessor
from seqyard.kinds.tag.windows import OVERLAP, SEAMS, TOKENS_AT_ONCE
from seqyard.models.base import SequenceModel


def signature(model: SequenceModel, data: TagPreprocessor, decoding: DecodingSettings) -> Signature:
    predicted = graphs(model, data)[0].function

    def written(ids: Tensor) -> dict[str, Tensor]:
        return {"tags": tf.strings.reduce_join(tf.gather(tf.constant(data.tags), ids), axis=1, separator=" ")}

    def of_ids(inputs: Tensor, seq_length: Tensor, starts: Tensor, words: Tensor) -> dict[str, Tensor]:
        ids = predicted({"inputs": inputs, "seq_length": seq_length, "starts": starts, "words": words})
        return written(tf.ragged.boolean_mask(ids, ids >= 0))

    if data.pretrained:
        inputs = {"inputs": IDS, "seq_length": COUNTS, "starts": IDS, "words": COUNTS}
        places = "`starts` has the place of each word's first piece, and `words` their number."
        return Signature(of_ids, inputs, notes=[TAKES_IDS, places])
    coder = WordText(data.tokenizers)

    def answer(text: Tensor) -> dict[str, Tensor]:
        words = coder.between_spaces(text)
        offsets = tf.ragged.range(
            0 * words.row_lengths(), tf.maximum(words.row_lengths() - OVERLAP, 1), data.window - OVERLAP
        )
        lines = offsets.value_rowids()  # [N], of each window
        starts = tf.gather(words.row_starts(), lines) + offsets.values
        ends = tf.minimum(starts + data.window, tf.gather(words.row_limits(), lines))
        windows = tf.gather(words.values, tf.ragged.range(starts, ends))
        width = tf.cast(windows.bounding_shape(1), tf.int32) + 1  # `features` adds a step.

        def tags_of(some: Tensor) -> Tensor:
            ids = predicted(coder.features(some))
            return tf.pad(ids, [[0, 0], [0, width - tf.shape(ids)[1]]], constant_values=-1)

        paths = by_length(tags_of, windows, tf.zeros([0, width], tf.int32), TOKENS_AT_ONCE)
        return written(
            words.with_values(_joined(paths, offsets.values > 0, tf.constant(data.allowed), data.window))
        )

    return Signature(answer, {"text": ([None], "string")}, coder)


def _joined(paths: Tensor, continues: Tensor, allowed: Tensor, window: int) -> Tensor:
    """All lines' tags in a row, from `paths` `[N, T]` and whether each `continues` the one before."""
    step, stride = tf.range(tf.shape(paths)[1]), window - OVERLAP
    before = tf.gather(tf.roll(paths, 1, 0), tf.minimum(stride + SEAMS - 1, step[-1]), axis=1)
    after = tf.gather(paths, tf.minimum(SEAMS, step[-1]), axis=1)
    fits = tf.gather_nd(allowed, tf.maximum(tf.stack([before, after], axis=2), 0))
    best = tf.reduce_min(tf.where(fits, tf.range(len(SEAMS)), len(SEAMS)), axis=1) % len(SEAMS)
    starts = tf.where(continues, tf.gather(SEAMS, best), 0)
    ends = tf.roll(tf.where(continues, stride + starts, window), -1, 0)
    return tf.boolean_mask(paths, (starts[:, None] <= step) & (step < ends[:, None]) & (paths >= 0))
