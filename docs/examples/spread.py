"""A kind of task from outside Seqyard: one number for a whole sequence, with its own loss and metric.

seqyard train --task spread --plugins docs/examples/spread.py
echo '0.5 -1 2' | seqyard predict runs/spread --plugins docs/examples/spread.py
"""

from collections.abc import Iterator
from itertools import count
from typing import Any

import keras
import numpy as np
from keras import ops

import seqyard
from seqyard import Answer, Batch, Metric, SequenceBatch, Shapes

Example = tuple[list[float], float]


def to_batch(examples: list[Example]) -> Batch:
    lengths = np.array([len(values) for values, _ in examples], np.int32)
    inputs = np.zeros((len(examples), lengths.max(), 1), np.float32)  # [B, T, 1]
    for row, (values, _) in enumerate(examples):
        inputs[row, : len(values), 0] = values
    labels = np.array([label for _, label in examples], np.float32)  # [B]
    return Batch(
        {"inputs": inputs, "seq_length": lengths}, {"labels": labels}, {"labels": np.ones_like(labels)}
    )


class NumberDataset(seqyard.Dataset):
    """Its plugins yield `(values, number)`."""

    def prepare(self) -> tuple[Shapes, list[Batch]]:
        self._train = self._examples("train")
        return Shapes(features=1, tokens=None, outputs=1, classes=0, kind="number"), self.evaluation_batches(
            "valid"
        )

    def training_batches(self, seed: int, start: int = 0) -> Iterator[Batch]:
        for step in count(start):
            rows = np.random.default_rng([seed, step]).choice(len(self._train), self.params.batch_size)
            yield to_batch([self._train[row] for row in rows])

    def evaluation_batches(self, split: str) -> list[Batch]:
        examples = self._examples(split)
        return [to_batch(examples[at : at + 100]) for at in range(0, len(examples), 100)]

    def describe(self, row: Batch) -> tuple[str, str]:
        return " ".join(map(str, row.inputs[0, : row.seq_length[0], 0])), f"{row.labels[0]:.2f}"

    def _examples(self, split: str) -> list[Example]:
        with self.read(split) as given:
            examples = list(given)
        self.fingerprints[split] = seqyard.Fingerprint.of(f"{len(examples)} examples", map(repr, examples))
        return examples


class SquaredError(seqyard.Objective):
    def losses(self, outputs: Any, targets: Any) -> Any:
        return ops.square(outputs - targets["labels"])


class NumberPredictor(seqyard.Predictor):
    def parse(self, line: str) -> tuple[list[float], int]:
        values = [float(word) for word in line.split()]
        return values, len(values)

    def answer(self, lines: list[str], questions: list[list[float]]) -> list[list[Answer]]:
        outputs, _ = self.model(to_batch([(values, 0.0) for values in questions]).features())
        return [[Answer(f"{output:.2f}")] for output in np.asarray(outputs)]


def absolute_errors(results: Any) -> list[tuple[float, int]]:
    return [(error, 1) for error in np.abs(results.predictions - results.batch.labels)]


@seqyard.register_kind
class Number(seqyard.Kind):
    name = "number"
    dataset = NumberDataset
    model = "pooled"
    metrics = (Metric("mae", absolute_errors, best="lowest"),)
    any_length = True

    def objective(self, data: NumberDataset) -> SquaredError:
        return SquaredError()

    def predictor(self, model: Any, data: NumberDataset, decoding: Any) -> NumberPredictor:
        return NumberPredictor(model, data)


@seqyard.register_model("pooled")
class Pooled(seqyard.SequenceModel):
    kinds = ("number",)

    def __init__(self, shapes: Shapes, settings: Any) -> None:
        super().__init__(shapes, settings)
        self.each, self.head = keras.layers.Dense(32), keras.layers.Dense(1)

    def call(self, features: Any, labels: Any = None, state: Any = (), training: bool = False) -> Any:
        real = ops.arange(ops.shape(features["inputs"])[1], dtype="int32") < features["seq_length"][:, None]
        return self.head(SequenceBatch(self.each(features["inputs"]), real).reduce_max())[:, 0], ()


@seqyard.register("spread", kind="number")
def input_fn(data_sources: list[str], params: Any, training: bool) -> Iterator[Example]:
    """Say how far the largest of some numbers is above the smallest."""
    for _ in range(2000 if training else 200):  # `np.random` is seeded, and differently for each split.
        values = np.random.normal(size=np.random.randint(2, 9)).tolist()
        yield values, max(values) - min(values)
