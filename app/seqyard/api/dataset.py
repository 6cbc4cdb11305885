"""`seqyard.dataset`."""

import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice
from typing import Any

import numpy as np

from seqyard.config.layers import Overrides, config_layer, merge
from seqyard.data.batch import Array, Batch, StepBatch
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError, suggest
from seqyard.kinds.dataset import SPLITS
from seqyard.plugin.adapters import preserved_random_state
from seqyard.plugin.discovery import Paths
from seqyard.runs.settings import Config, Data, data_entries, open_data
from seqyard.startup import load_engine
from seqyard.training.plan import planned

_SAMPLE_BATCHES = 20


def dataset(
    task: str | None = None,
    split: str = "train",
    *,
    features: str | Sequence[str] = "inputs",
    config: Config = None,
    data: Data = (),
    overrides: Overrides = (),
    plugins: Paths = (),
) -> Any:
    """A split's batches as `(x, y, sample_weight)`, for the `fit` or `evaluate` of your own Keras model.

    It is a `tf.data.Dataset`, or on JAX a `keras.utils.PyDataset`. Its `shapes` has the sizes that a model
    needs, and its `tokenizers` those of a text task. Each pass over `train` goes on with new batches.

    Args:
        split: `train`, `valid` or `test`.
        features: the name of the one that is `x`, or several names, which make `x` a dict.

    The rest are `train`'s.
    """
    if split not in SPLITS:
        raise InputError(f"the split should be one of {', '.join(SPLITS)}; found {split!r}.")
    config = merge(config_layer(config), {"training": {"refit": False}})  # Which would join the splits
    with preserved_random_state(), ExitStack() as cleanup:
        entries, _ = cleanup.enter_context(data_entries(data))
        settings, opened = open_data(task, config, entries, overrides, plugins)
        load_engine()
        source = opened()
        source.log.is_shown = False
        shapes, validation = source.prepare()
        fixed = source.evaluation_batches(split) if split == "test" else validation
        sample = [*fixed, *islice(source.training_batches(settings.training.seed), _SAMPLE_BATCHES)]
        endless = source.training_batches(settings.training.seed)
        epoch = source.epoch_steps() or planned(settings, source, validation).eval_every
        weakref.finalize(source, cleanup.pop_all().close)  # Each epoch may read the rows' files again.
    import keras

    from seqyard.backend import keras_dataset

    def batch(index: int) -> Any:
        return _for_keras(next(endless) if split == "train" else fixed[index], features, shapes)

    def spec(*arrays: Array) -> Any:
        """Examples and steps may always vary, and other sizes if they do here."""
        sizes = [set(axis) for axis in zip(*(array.shape for array in arrays), strict=True)]
        known = [min(found) if len(found) == 1 and at > 1 else None for at, found in enumerate(sizes)]
        return keras.KerasTensor(known, arrays[0].dtype.name)

    specs = keras.tree.map_structure(spec, *(_for_keras(one, features, shapes) for one in sample))
    result = keras_dataset(batch, (epoch or 0) if split == "train" else len(fixed), specs)
    result.shapes, result.tokenizers = shapes, source.tokenizers
    return result


def _for_keras(batch: Batch, features: str | Sequence[str], shapes: Shapes) -> tuple[Any, Array, Array]:
    arrays = batch.arrays()
    y, weights = arrays.pop("y"), arrays["target_mask"]
    if y.shape == weights.shape:
        y = np.where(weights > 0, y, 0).astype(y.dtype)  # Keras's losses take no -1, even at a weight of 0.
    if isinstance(batch, StepBatch):  # What a decoder reads
        arrays["previous"] = np.concatenate([np.zeros_like(y[:, :1]), y[:, :-1]], axis=1)
    if y.dtype.kind == "f" and y.shape == weights.shape:
        # Keras averages a loss over the last axis, and then weighs it.
        y, weights = (y, weights.min(axis=-1)) if y.ndim > 2 - shapes.pooled else (y[..., None], weights)
    for name in [features] if isinstance(features, str) else features:
        if name not in arrays:
            raise InputError(
                f"the task has no feature '{name}'.{suggest(name, arrays)} It has: {', '.join(arrays)}."
            )
    return (
        arrays[features] if isinstance(features, str) else {name: arrays[name] for name in features},
        y,
        weights,
    )
