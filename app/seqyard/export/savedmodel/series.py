"""The SavedModel of a classifier of numeric sequences, from values in their own units to a label."""

import tensorflow as tf

from seqyard.backend import Tensor
from seqyard.config.schema import DecodingSettings
from seqyard.data.reading import listed
from seqyard.export.savedmodel.base import COUNTS, Signature
from seqyard.export.savedmodel.classify import answer_tensors
from seqyard.kinds.classify.labels import Number
from seqyard.kinds.series.graphs import graphs
from seqyard.kinds.series.preprocessor import FURTHEST, SeriesPreprocessor
from seqyard.models.base import SequenceModel


def signature(model: SequenceModel, data: SeriesPreprocessor, decoding: DecodingSettings) -> Signature:
    predicted, channels = graphs(model, data)[0].function, data.channels
    center, spread = (tf.constant(data.fitted[name], tf.float64) for name in ("center", "spread"))

    def answer(inputs: Tensor, seq_length: Tensor) -> dict[str, Tensor]:
        counted = tf.range(1, tf.shape(inputs)[1] + 1)
        is_known = (counted <= seq_length[:, None])[..., None] & ~tf.math.is_nan(inputs)  # [B, T, C]
        lengths = tf.reduce_max(tf.where(tf.reduce_any(is_known, axis=2), counted, 0), axis=1)
        scores = tf.clip_by_value((tf.cast(inputs, tf.float64) - center) / spread, -FURTHEST, FURTHEST)
        scores = tf.cast(_filled(tf.where(is_known, scores, 0), is_known), tf.float32)
        scores = tf.ensure_shape(tf.where((counted <= lengths[:, None])[..., None], scores, 0), inputs.shape)
        found = answer_tensors(data.labels, predicted({"inputs": scores, "seq_length": lengths}))
        if "label" in found:
            found["label"] = tf.where(lengths > 0, found["label"], "")
        return found

    order = f" The channels are {listed(channels, 20)}." if all(channels) and channels[1:] else ""
    notes = [f"It takes values in their own units, with NaN where one is missing.{order}"]
    notes += [] if isinstance(data.labels, Number) else ["`labels` names the columns of `probabilities`."]
    return Signature(
        answer, {"inputs": ([None, None, len(channels)], "float32"), "seq_length": COUNTS}, notes=notes
    )


def _filled(values: Tensor, is_known: Tensor) -> Tensor:
    """`SeriesPreprocessor.scaled`'s straight lines, for `values` `[B, T, C]` that are 0 in their gaps."""
    values, is_known = (tf.transpose(one, [0, 2, 1]) for one in (values, is_known))
    seen = tf.cumsum(tf.cast(is_known, tf.int32), axis=2)  # How many values there are up to each step
    total = seen[..., -1:]
    before, after = (tf.searchsorted(seen, tf.minimum(tf.maximum(nth, 1), total)) for nth in (seen, seen + 1))
    along = (tf.range(tf.shape(seen)[2]) - before) / tf.maximum(after - before, 1)
    start, end = (tf.gather(values, places, batch_dims=2) for places in (before, after))
    return tf.transpose(start + along * (end - start), [0, 2, 1])
