"""Which predictor serves which kind of task."""

from seqyard.config.schema import DecodingSettings
from seqyard.models.base import SequenceModel
from seqyard.runs.aligned_predictor import AlignedPredictor
from seqyard.runs.pair_predictor import PairPredictor
from seqyard.runs.predictor import Predictor
from seqyard.tasks.data import AlignedData, TaskData
from seqyard.tasks.pair_data import PairData


def predictor_for(model: SequenceModel, data: TaskData, decoding: DecodingSettings) -> Predictor:
    if isinstance(data, PairData):
        return PairPredictor(model, data, decoding)
    assert isinstance(data, AlignedData)
    return AlignedPredictor(model, data)
