"""Tasks whose plugin makes batches of separate examples."""

from typing import TYPE_CHECKING, Any

from seqyard.config.schema import DecodingSettings
from seqyard.kinds.base import Kind
from seqyard.kinds.examples.dataset import ExampleDataset
from seqyard.kinds.examples.graphs import graphs
from seqyard.kinds.examples.labels import LabelPredictor
from seqyard.kinds.examples.metrics import ANSWERS, METRICS
from seqyard.kinds.examples.objectives import objective_for
from seqyard.kinds.examples.predictor import StepPredictor, TargetPredictor
from seqyard.kinds.examples.preprocessor import ExamplePreprocessor
from seqyard.kinds.metrics import LOSS
from seqyard.kinds.predictor import Predictor

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel
    from seqyard.objectives.base import Objective


class Examples(Kind):
    name = "examples"
    dataset = ExampleDataset
    preprocessor = ExamplePreprocessor
    graphs = staticmethod(graphs)
    model = "rnn"
    metrics = METRICS
    answers = ANSWERS
    options = ("parse", "format", "describe", "harder", "hold_out", "metrics", "objective", "stateless")

    def objective(self, data: ExampleDataset) -> "Objective":
        return objective_for(data.task.objective, data.preprocessor.target, data.training.label_smoothing)

    def predictor(self, model: "SequenceModel", data: Any, decoding: DecodingSettings) -> Predictor:
        if data.has_one_label:
            return LabelPredictor(model, data, decoding.beam)
        return TargetPredictor(model, data) if data.target else StepPredictor(model, data)

    def best_metric(self, data: ExampleDataset) -> str:
        """Floats have several objectives, so they are judged by the loss of the one in use."""
        return LOSS.name if data.preprocessor.form == "floats" else super().best_metric(data)
