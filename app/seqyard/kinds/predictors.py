"""Which predictor serves which kind of task."""

from seqyard.config.schema import DecodingSettings
from seqyard.kinds.aligned import AlignedPredictor
from seqyard.kinds.dataset import AlignedDataset, Dataset
from seqyard.kinds.pairs.dataset import PairDataset
from seqyard.kinds.pairs.predictor import PairPredictor
from seqyard.kinds.predictor import Predictor
from seqyard.models.base import SequenceModel


def predictor_for(model: SequenceModel, data: Dataset, decoding: DecodingSettings) -> Predictor:
    if isinstance(data, PairDataset):
        return PairPredictor(model, data, decoding)
    assert isinstance(data, AlignedDataset)
    return AlignedPredictor(model, data)
