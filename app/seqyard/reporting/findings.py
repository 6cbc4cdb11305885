"""What an evaluation shows of a model, beside its metrics."""

from dataclasses import dataclass, field
from typing import NamedTuple

from seqyard.data.batch import Array


class HeatMap(NamedTuple):
    weights: Array  # [outputs, inputs], from 0 to 1
    outputs: list[str]
    inputs: list[str]


class ByDifficulty(NamedTuple):
    values: dict[float, float]
    trained: tuple[float, float] | None  # The lowest and highest difficulty in training


class Embeddings(NamedTuple):
    vectors: Array  # [tokens, width]
    tokens: list[str]


@dataclass
class Inspection:
    heat_maps: dict[str, HeatMap] = field(default_factory=dict)
    by_difficulty: dict[str, ByDifficulty] = field(default_factory=dict)
    samples: list[str] = field(default_factory=list)
    weights: dict[str, Array] = field(default_factory=dict)
    gradients: dict[str, Array] = field(default_factory=dict)  # Some values of each, before clipping
    embeddings: dict[str, Embeddings] = field(default_factory=dict)
