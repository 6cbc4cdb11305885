"""Tasks whose plugin makes batches of separate examples."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.config.schema import DecodingSettings
from seqyard.data.batch import Array
from seqyard.kinds.base import Kind, Signature
from seqyard.kinds.examples.dataset import ExampleDataset
from seqyard.kinds.examples.metrics import METRICS, compared
from seqyard.kinds.examples.objectives import objective_for
from seqyard.kinds.metrics import LOSS, Results

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel
    from seqyard.objectives.base import Objective


class Examples(Kind):
    name = "examples"
    dataset = ExampleDataset
    model = "rnn"
    metrics = METRICS
    options = ("parse", "format", "describe", "harder", "hold_out", "metrics", "objective", "stateless")
    unnamed_split = None

    def objective(self, data: ExampleDataset) -> "Objective":
        if data.target is None:
            return super().objective(data)
        return objective_for(data.task.objective, data.target, data.training.label_smoothing)

    def predictor(self, model: "SequenceModel", data: ExampleDataset, decoding: DecodingSettings) -> Any:
        from seqyard.kinds.examples.predictor import ExamplePredictor
        from seqyard.kinds.examples.target_predictor import TargetPredictor

        return ExamplePredictor(model, data) if data.target is None else TargetPredictor(model, data)

    def signature(
        self, model: "SequenceModel", data: ExampleDataset, decoding: DecodingSettings
    ) -> Signature:
        signature: Signature = self.predictor(model, data, decoding).signature()
        return signature

    def best_metric(self, data: ExampleDataset) -> str:
        """Floats have several objectives, and each is best judged by itself."""
        return LOSS.name if data.form == "floats" else super().best_metric(data)

    def compared(self, results: Results) -> Iterator[tuple[Array, Array]]:
        return compared(results)

    def contrasts(self, data: ExampleDataset, batch: Any) -> Iterator[tuple[Array, Array]]:
        labels, rng = batch.labels, np.random.default_rng(0)
        if data.form == "floats":
            guesses = labels + rng.normal(0, labels.std() or 1, labels.shape)
        else:
            guesses = rng.integers(0, max(2, labels.max() + 1), labels.shape)
        for row in np.flatnonzero(batch.scored_rows()):
            yield batch.answer(guesses, row), batch.answer(labels, row)
