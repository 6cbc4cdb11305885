"""Where a model looks as it gives its own answers, with the tokens that name the rows and columns."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from seqyard.backend import ON_TENSORFLOW
from seqyard.data.batch import Array, Batch
from seqyard.kinds.aligned import AlignedPredictor
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.examples import number_lines
from seqyard.kinds.examples.dataset import ExampleDataset
from seqyard.kinds.pairs.dataset import PairDataset
from seqyard.kinds.predictor import Predictor, WorkedExample
from seqyard.models.base import SequenceModel
from seqyard.models.compiling import compile_for, to_compile
from seqyard.reporting.findings import HeatMap
from seqyard.text.vocabulary import END_OF_LINE

_MOST_TOKENS = 60  # Of each side; a longer example is cropped.
_PAIRS = 2


def heat_maps(
    model: SequenceModel,
    data: Dataset,
    validation: Sequence[Batch],
    predictor: Predictor,
    examples: Sequence[WorkedExample],
) -> dict[str, HeatMap]:
    found: Iterator[tuple[str, HeatMap]] = iter(())
    if type(model).heat_maps is SequenceModel.heat_maps:
        pass
    elif isinstance(data, PairDataset):
        found = _of_pairs(model, data, examples[1:][:_PAIRS] or examples)
    elif isinstance(data, ExampleDataset) and isinstance(predictor, AlignedPredictor):
        found = _of_an_example(model, data, validation, predictor)
    most = slice(_MOST_TOKENS)
    return {tag: HeatMap(one.weights[most, most], one.outputs[most], one.inputs[most]) for tag, one in found}


def _of_pairs(
    model: SequenceModel, data: PairDataset, examples: Sequence[WorkedExample]
) -> Iterator[tuple[str, HeatMap]]:
    pairs = [(example.line, example.answer) for example in examples]
    for name, weights in _weights(model, data.corpus(pairs).batch(np.arange(len(pairs)))).items():
        for row, pair in enumerate(pairs):
            inputs, outputs = (
                [*data.tokenizers[side].splitter.split(text), END_OF_LINE]
                for side, text in zip(("source", "target"), pair, strict=True)
            )
            yield f"{name}/{row + 1}", HeatMap(weights[row, : len(outputs), : len(inputs)], outputs, inputs)


def _of_an_example(
    model: SequenceModel, data: ExampleDataset, validation: Sequence[Batch], predictor: AlignedPredictor
) -> Iterator[tuple[str, HeatMap]]:
    for line, row in data.samples(validation, 2)[:1]:  # Of middling difficulty
        answers = predictor.choose(row.features())
        asked = np.flatnonzero(row.features()["asked"][0, :, 0])
        points = "classes" in model.free_sizes  # Its answers are positions among the steps before them.
        count = asked[0] if points else row.seq_length[0]
        words = line.split()
        inputs = words if len(words) == count else number_lines.write(row.inputs[0, :count]).split()
        outputs = [
            inputs[min(ids[0], count - 1)] if points else ",".join(map(str, ids)) for ids in answers[0, asked]
        ]
        for name, weights in _weights(model, replace(row, labels=answers)).items():
            yield f"{name}/1", HeatMap(weights[0, asked, :count], outputs, inputs)


def _weights(model: SequenceModel, batch: Batch) -> dict[str, Array]:
    """On TensorFlow, tracing a graph would take longer than running these few rows eagerly."""
    batch = to_compile(batch)
    run: Any = model.heat_maps if ON_TENSORFLOW else compile_for(model, model.heat_maps)
    found = run(*keras.tree.map_structure(keras.ops.convert_to_tensor, (batch.features(), batch.labels)))
    return {name: np.asarray(weights, np.float32) for name, weights in found.items()}
