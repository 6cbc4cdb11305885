"""Batches in the form that `Model.fit` takes on JAX."""

from collections.abc import Callable
from typing import Any

import keras


def keras_dataset(batch: Callable[[int], Any], length: int, specs: Any) -> Any:
    class Batches(keras.utils.PyDataset):
        def __len__(self) -> int:
            return length

        def __getitem__(self, index: int) -> Any:
            return batch(index)

    return Batches()
