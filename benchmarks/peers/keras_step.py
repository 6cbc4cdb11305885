"""Trains one workload in stock Keras: python -m peers.keras_step NAME LOG"""

import sys
from itertools import cycle
from typing import Any

import keras
from keras import layers

from workloads import WORKLOADS, Array, Workload, batches, repeat


def main(work: Workload, log: str) -> None:
    keras.utils.set_random_seed(0)
    is_stream, is_sgd = not work.features, work.optimizer == "sgd"
    shape = (work.batch, work.length) if is_stream else (work.batch, work.length, work.features)
    stack: list[Any] = [
        keras.Input(batch_shape=shape, dtype="int32" if is_stream else "float32"),
        layers.Embedding(work.classes, work.embedding) if is_stream else layers.Dense(work.embedding),
    ]
    for _ in range(work.layers):
        stack += [
            layers.Dropout(work.dropout),
            layers.LSTM(
                work.units, return_sequences=True, stateful=is_stream, recurrent_initializer="uniform"
            ),
        ]
    model = keras.Sequential([*stack, layers.Dropout(work.dropout), layers.Dense(work.classes)])
    kind, rate = (keras.optimizers.SGD, 1.0) if is_sgd else (keras.optimizers.Adam, 1e-4)
    model.compile(
        kind(rate, global_clipnorm=work.clip_norm),
        keras.losses.SparseCategoricalCrossentropy(from_logits=True, reduction="sum"),
    )

    def step(x: Array, y: Array, mask: Array) -> float:
        divisor = work.batch if is_sgd else mask.sum()
        model.reset_metrics()
        return float(model.train_on_batch(x, y, mask / divisor) * divisor / mask.sum())

    source = cycle(list(batches(work)))
    repeat(lambda: step(*next(source)), log)


if __name__ == "__main__":
    main(WORKLOADS[sys.argv[1]], sys.argv[2])
