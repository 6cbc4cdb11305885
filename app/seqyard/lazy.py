"""`keras.ops`, `keras.tree` and `seqyard.backend`, imported when they are first used.

An ONNX export answers with the same modules as a run. It never calls their functions of tensors, whose graphs
it holds, so it needs no Keras.
"""

from importlib import import_module
from typing import Any, TypeAlias

Tensor: TypeAlias = Any


class _Module:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("_"):  # Tools that inspect a module's globals ask for these.
            raise AttributeError(attribute)
        return getattr(import_module(self._name), attribute)


ops, tree, backend = map(_Module, ("keras.ops", "keras.tree", "seqyard.backend"))
