"""What the training loop tells those who watch it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from seqyard.data.batch import Array
from seqyard.kinds.protocols import ByDifficulty, ForecastPlot, HeatMap

# Each is a line, the model's answer and the expected one.
Examples = Sequence[tuple[str, str, str]]


class Embeddings(NamedTuple):
    vectors: Array  # [tokens, width]
    tokens: list[str]


@dataclass
class Inspection:
    """What an evaluation shows of a model, beside its metrics."""

    heat_maps: dict[str, HeatMap] = field(default_factory=dict)
    by_difficulty: dict[str, ByDifficulty] = field(default_factory=dict)
    charts: dict[str, HeatMap | ForecastPlot] = field(default_factory=dict)
    samples: list[str] = field(default_factory=list)
    weights: dict[str, Array] = field(default_factory=dict)
    gradients: dict[str, Array] = field(default_factory=dict)  # Some values of each, before clipping
    embeddings: dict[str, Embeddings] = field(default_factory=dict)


class Reporter:
    """Ignores everything. A subclass overrides what it shows."""

    def began(self, step: int) -> None:
        """Before the first step, with the step of the checkpoint that training continues from, or 0."""

    def stepped(self, step: int, loss: float) -> None:
        """After each step."""

    def logged(self, step: int, values: Mapping[str, float]) -> None:
        """Every `log_every` steps, with the means since the last time."""

    def validated(self, step: int, values: Mapping[str, Any], examples: Examples) -> None:
        """After each evaluation."""

    def inspected(self, step: int, inspection: Inspection) -> None:
        """After each evaluation, if `board.show` is `all`."""

    def best_chosen(self, step: int, best: Mapping[str, Any]) -> None:
        """After each evaluation and on resuming, with the best checkpoint's metrics."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """When training stops, for whatever reason."""
