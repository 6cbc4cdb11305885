"""Readable names for a model's layers and weights.

Keras's own paths number them across the whole process, so they say little and differ from run to run.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import keras

from seqyard.backend import all_layers


def attribute_paths(model: Any) -> dict[int, str]:
    """By the id of each layer and weight, a path such as `blocks/0/mixer/gate/kernel`. Each is unique."""
    paths: dict[int, str] = {}
    taken: set[str] = set()

    def visit(value: Any, path: str) -> None:
        if isinstance(value, keras.Layer | keras.Variable):
            if id(value) in paths:
                return
            while path in taken:
                path += "_"
            paths[id(value)] = path
            taken.add(path)
        for key, part in _parts(value):
            visit(part, f"{path}/{key}" if path else str(key))

    visit(model, "")
    return paths


def _parts(value: Any) -> Iterator[tuple[Any, Any]]:
    """What it holds. Where a part comes several times, its best name is the first."""
    if isinstance(value, Mapping | list | tuple):
        yield from value.items() if isinstance(value, Mapping) else enumerate(value)
    elif isinstance(value, keras.Layer):
        attributes = vars(value)
        yield from ((key, part) for key, part in attributes.items() if key[0] != "_" and key != "optimizer")
        # Keras's private lists, and the functional model inside a Sequential, only repeat the parts.
        for key, part in attributes.items():
            if isinstance(part, keras.Layer | keras.Variable) and key != "_functional":
                yield key.lstrip("_"), part
        for place, layer in enumerate(getattr(value, "layers", None) or all_layers(value)[1:]):
            yield place if _is_automatic(layer.name, type(layer).__name__) else layer.name, layer
        for place, weight in enumerate(value.weights):
            yield f"weight_{place}" if _is_automatic(weight.name, "variable") else weight.name, weight


def _is_automatic(name: str, kind: str) -> bool:
    return re.sub(r"_\d+$", "", name).replace("_", "") == kind.lower().replace("_", "")
