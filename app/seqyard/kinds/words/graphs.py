"""The one graph of a classifier or a tagger."""

from collections.abc import Callable
from typing import Any

from seqyard.kinds.graphs import Graph, Spec
from seqyard.kinds.words.preprocessor import WordPreprocessor


def predicted_graph(function: Callable[..., Any], preprocessor: WordPreprocessor) -> Graph:
    """`function` goes from a batch's features to its predictions."""

    def inputs(_: Any) -> list[dict[str, Spec]]:
        features = preprocessor.question([preprocessor.words("a\tb")]).x
        return [{name: Spec.like(values, free=2) for name, values in features.items()}]

    return Graph("predicted", function, inputs, any_length=True)
