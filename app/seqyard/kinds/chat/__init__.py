"""What a task of pairs becomes with a pretrained decoder, which reads each pair as a chat."""

from typing import TYPE_CHECKING

from seqyard.config.schema import DecodingSettings
from seqyard.errors import InputError
from seqyard.kinds.base import AnswerFormat, Kind, wrong_texts
from seqyard.kinds.chat.dataset import ChatDataset
from seqyard.kinds.chat.graphs import graphs
from seqyard.kinds.chat.metrics import METRICS
from seqyard.kinds.chat.predictor import ChatPredictor
from seqyard.kinds.chat.preprocessor import ChatPreprocessor
from seqyard.kinds.metrics import TOKEN_ACCURACY
from seqyard.kinds.pairs import Pairs
from seqyard.kinds.predictor import Predictor

if TYPE_CHECKING:
    from seqyard.models.base import SequenceModel
    from seqyard.objectives.base import Objective


class Chat(Kind):
    name = Pairs.name
    dataset = ChatDataset
    preprocessor = ChatPreprocessor
    graphs = staticmethod(graphs)
    model = "llama"
    metrics = METRICS
    answers = AnswerFormat(
        wrong_pairs=lambda _, batch: wrong_texts([text for _, text in batch.info["pairs"]])
    )
    params = Pairs.params
    any_length = True
    fine_tuning = Pairs.fine_tuning

    def objective(self, data: ChatDataset) -> "Objective":
        from seqyard.objectives.scored_places import ScoredCrossEntropy

        return ScoredCrossEntropy(data.training.label_smoothing)

    def predictor(
        self, model: "SequenceModel", data: ChatPreprocessor, decoding: DecodingSettings
    ) -> Predictor:
        if decoding.beam > 1:
            raise InputError(f"a chat model has no beam search, and decoding.beam is {decoding.beam}.")
        return ChatPredictor(model, data)

    def best_metric(self, data: ChatDataset) -> str:
        """Few answers are exactly right, or none, and the loss turns up while answers still improve."""
        return TOKEN_ACCURACY.name
