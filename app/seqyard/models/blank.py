"""A batch of zeros, and building a model's layers by running it."""

from collections import UserDict
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import ops

from seqyard.backend import Tensor, build_by
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.models.protocols import Features

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel


def blank_batch(shapes: Shapes, steps: int) -> tuple[dict[str, Any], Any]:
    """The features and labels of one example."""
    extras = {
        name: np.zeros([1, *(steps if size is None else size for size in sizes)], dtype)
        for name, (sizes, dtype) in shapes.extras.items()
    }
    if shapes.features:
        inputs = np.zeros((1, steps, shapes.features), np.float32)
    else:
        inputs = np.zeros((1, steps), np.int32)
    labels = np.zeros((1, steps, shapes.outputs), np.int32)
    asked = np.broadcast_to(np.arange(steps)[:, None] > 0, labels.shape)
    return {**extras, "inputs": inputs, "seq_length": np.array([steps], np.int32), "asked": asked}, labels


def build_layers(model: "SequenceModel") -> frozenset[str]:
    """Returns the names of the features that `call` looks up, if the task has extra ones."""
    shapes, read = model.shapes, set[str]()
    features, labels = model.blank_batch()

    def run() -> None:
        given = {"labels": ops.convert_to_tensor(labels), "state": model.initial_state(1)}
        outputs = keras.tree.flatten(model(features, **given)[0])[0]
        if shapes.output is not None and tuple(outputs.shape[2 - shapes.pooled :]) != shapes.output:
            raise InputError(
                f"{type(model).__name__} gives outputs of the shape {list(outputs.shape)} for one example; "
                f"wanted {shapes.output_shape_text()}."
            )
        if shapes.extras:
            watched = _Watched(keras.tree.map_structure(ops.convert_to_tensor, features))
            model.call(watched, **given)
            read.update(watched.read)

    build_by(run)
    return frozenset(read)


class _Watched(UserDict[str, Tensor]):
    """Features that note which of them are looked up."""

    def __init__(self, features: Features) -> None:
        super().__init__(features)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Tensor:
        self.read.add(name)
        return super().__getitem__(name)
