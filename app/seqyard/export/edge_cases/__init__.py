"""The inputs that the check of an export makes for itself: those that validation data seldom has."""

from collections.abc import Callable

from seqyard.config.schema import DecodingSettings
from seqyard.export.edge_cases.base import EdgeCases
from seqyard.export.edge_cases.chat import ChatCases
from seqyard.export.edge_cases.forecast import ForecastCases
from seqyard.export.edge_cases.lines import LabelCases, PairCases, TagCases
from seqyard.export.edge_cases.series import SeriesCases
from seqyard.export.edge_cases.tensors import ExampleCases, GraphInputs, LanguageCases, TensorCases
from seqyard.kinds.chat import Chat
from seqyard.kinds.classify import Classify
from seqyard.kinds.examples import Examples
from seqyard.kinds.forecast import Forecast
from seqyard.kinds.pairs import Pairs
from seqyard.kinds.predictor import Predictor
from seqyard.kinds.series import SeriesKind
from seqyard.kinds.stream import Stream
from seqyard.kinds.tag import Tag

_BY_KIND: dict[type, Callable[[Predictor, DecodingSettings], EdgeCases]] = {
    Chat: ChatCases,
    Classify: LabelCases,
    Examples: ExampleCases,
    Forecast: ForecastCases,
    Pairs: PairCases,
    SeriesKind: SeriesCases,
    Stream: LanguageCases,
    Tag: TagCases,
}


def edge_cases(predictor: Predictor, decoding: DecodingSettings, exported: GraphInputs) -> EdgeCases:
    """A plugin's kind is checked by calling the `exported` graphs."""
    own = _BY_KIND.get(type(predictor.data.task.kind))
    return own(predictor, decoding) if own else TensorCases(predictor, decoding, exported)
