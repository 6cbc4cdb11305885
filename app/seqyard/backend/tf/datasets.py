"""Batches in the form that `Model.fit` takes on TensorFlow."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from seqyard.backend.tf.inputs import on_demand


def keras_dataset(batch: Callable[[int], Any], length: int, specs: Any) -> Any:
    """`specs` has a `KerasTensor` for each array. Left to itself, Keras fixes each size that the first two
    batches share.
    """
    signature = tf.nest.map_structure(lambda spec: tf.TensorSpec(spec.shape, spec.dtype), specs)
    batches = tf.data.Dataset.from_generator(lambda: map(batch, range(length)), output_signature=signature)
    return on_demand(batches.apply(tf.data.experimental.assert_cardinality(length)))
