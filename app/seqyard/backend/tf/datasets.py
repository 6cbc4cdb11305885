"""Batches in the form that `Model.fit` takes on TensorFlow."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from seqyard.backend.tf.inputs import on_demand


def keras_dataset(batch: Callable[[int], Any], length: int, specs: Any) -> Any:
    """`specs` has a `KerasTensor` for each array. Left to itself, Keras fixes each size that the first two
    batches share.
    """
    flat = tf.nest.flatten(specs)

    def fetch(index: Any) -> Any:
        arrays = tf.numpy_function(
            lambda at: tf.nest.flatten(batch(at)), [index], [one.dtype for one in flat]
        )
        shaped = [tf.ensure_shape(array, one.shape) for array, one in zip(arrays, flat, strict=True)]
        return tf.nest.pack_sequence_as(specs, shaped)

    return on_demand(tf.data.Dataset.range(length).map(tf.autograph.experimental.do_not_convert(fetch)))
