"""The two graphs with which a decoder writes."""

from typing import Any

from seqyard.kinds.graphs import Graph, Spec


def graphs(model: Any, data: Any) -> list[Graph]:
    ids, lengths, number = Spec((None, None)), Spec((None,)), Spec(())
    return [
        Graph("empty_cache", model.empty_cache, lambda _: [number, number]),
        Graph("extend", model.extend, lambda earlier: [ids, lengths, earlier["empty_cache"]]),
    ]
