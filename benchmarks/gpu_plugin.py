"""The tasks and the model with which `gpu.py` tries assertions and cuDNN's masks."""

from collections.abc import Iterator
from itertools import count
from typing import Any

import keras
import numpy as np

from seqyard import GRU, LSTM, Shapes, register, register_model


@register("faulty", params={"fault": ""})
def faulty(data_sources: list[str], params: Any, training: bool) -> Iterator[Any]:
    """Training batch 30 has a fault."""
    for number in count(1):
        x = np.random.normal(size=(params.batch_size, 4, 1))
        y, mask = (x[..., 0] > 0).astype(int), np.ones(x.shape[:2])
        if training and number == 30:
            faulty_part, value = {"label": (y[1], 7), "mask": (mask, 0), "input": (x[1], np.nan)}[
                params.fault
            ]
            faulty_part[...] = value
        yield {"inputs": x, "target_mask": mask}, y


@register("holes")
def holes(data_sources: list[str], params: Any, training: bool) -> Iterator[Any]:
    """Token 0 is padding, which may stand anywhere and fills the first row."""
    while True:
        x = np.random.randint(0, 3, (params.batch_size, 6))
        x[0] = 0
        yield {"inputs": x}, x.cumsum(axis=1) % 2


@register_model("masked")
def masked(shapes: Shapes, settings: Any) -> Any:
    layers = [LSTM(16, return_sequences=True), keras.layers.Bidirectional(GRU(16, return_sequences=True))]
    return keras.Sequential([keras.layers.Embedding(3, 8, mask_zero=True), *layers, keras.layers.Dense(2)])
