"""Tasks whose plugin makes batches of separate examples, with class ids at their steps."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from seqyard.config.schema import DecodingSettings
from seqyard.data.batch import Array, StepBatch
from seqyard.kinds.base import Kind, Signature
from seqyard.kinds.examples.dataset import ExampleDataset
from seqyard.kinds.metrics import (
    EXAMPLES,
    LOSS,
    TOKEN_ACCURACY,
    TOKENS,
    Metric,
    Results,
    by_level,
    wrong_places,
)
from seqyard.kinds.predictor import Predictor

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel

_TEMPLATE = '''"""NAME: at each step, name the largest token so far.

inputs    3 1 4 1 5 2
y         3 3 4 4 5 5
"""

import numpy as np

from seqyard import register


@register(
    "NAME",
    params={"min_length": 6, "max_length": 12, "symbols": 10},  # Change one with --set params.symbols=20
    harder=lambda params: {"max_length": 2 * params.max_length},  # For TensorBoard's error by difficulty
)
def input_fn(data_sources, params, training):
    """Name the largest token so far."""

    def next_batch(rng):
        lengths = rng.integers(params.min_length, params.max_length + 1, params.batch_size)  # [B]
        tokens = rng.integers(0, params.symbols, (params.batch_size, params.max_length))  # [B, T]
        # Steps past seq_length are padding. To score only some steps, add a target_mask [B, T].
        features = {"inputs": tokens, "seq_length": lengths, "difficulty": lengths}
        return features, np.maximum.accumulate(tokens, axis=1)

    return next_batch
'''


def _missed(results: Results) -> Array:
    """For each scored example, whether any of its outputs is wrong."""
    return np.asarray(wrong_places(results)[results.batch.scored_rows()].any(axis=(1, 2)))


def _missed_by_level(results: Results) -> Iterable[tuple[float, bool]]:
    levels = results.batch.difficulty
    return () if levels is None else zip(levels[results.batch.scored_rows()], _missed(results), strict=True)


class Examples(Kind):
    name = "examples"
    dataset = ExampleDataset
    model = "rnn"
    metrics = (
        Metric("sequence_error", lambda r: ((miss, 1) for miss in _missed(r)), best="lowest", style=".2%"),
        TOKEN_ACCURACY,
        LOSS,
        EXAMPLES,
        TOKENS,
        by_level(
            "by_difficulty", "error by difficulty", ".1%", totals=_missed_by_level, tag="error_by_difficulty"
        ),
    )
    options = ("parse", "format", "describe", "harder", "hold_out", "metrics")
    unnamed_split = None
    template = _TEMPLATE

    def predictor(
        self, model: "SequenceModel", data: ExampleDataset, decoding: DecodingSettings
    ) -> Predictor:
        from seqyard.kinds.examples.predictor import ExamplePredictor

        return ExamplePredictor(model, data)

    def signature(
        self, model: "SequenceModel", data: ExampleDataset, decoding: DecodingSettings
    ) -> Signature:
        from seqyard.kinds.examples.predictor import signature

        return signature(model)

    def compared(self, results: Results) -> Iterator[tuple[Array, Array]]:
        batch = results.batch
        for row in np.flatnonzero(batch.scored_rows()):
            yield batch.answer(results.predictions, row), batch.answer(batch.labels, row)

    def contrasts(self, data: ExampleDataset, batch: StepBatch) -> Iterator[tuple[Array, Array]]:
        guesses = np.random.default_rng(0).integers(0, max(2, batch.labels.max() + 1), batch.labels.shape)
        for row in np.flatnonzero(batch.scored_rows()):
            yield batch.answer(guesses, row), batch.answer(batch.labels, row)
