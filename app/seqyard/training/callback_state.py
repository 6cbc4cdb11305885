"""What a callback has changed in itself, as JSON and arrays, so that a resumed run can give it back."""

import hashlib
import json
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import keras
import numpy as np

from seqyard.data.batch import Array

_COLLECTIONS = {"list": list, "tuple": tuple, "set": set, "deque": deque}


class CallbackState:
    """Make it after `on_train_begin`. An attribute that never changes after that, such as `patience`, is not
    stored, so a resumed run may give it another value.
    """

    def __init__(self, callback: Any) -> None:
        self._callback = callback
        self._unchanged = {name: json.dumps(value) for name, value in self._attributes({}).items()}

    def saved(self, arrays: dict[str, Array]) -> dict[str, Any]:
        """The changed attributes. Their arrays are added to `arrays`."""
        found: dict[str, Array] = {}
        changed = {
            name: value
            for name, value in self._attributes(found).items()
            if json.dumps(value) != self._unchanged.get(name)
        }
        self._unchanged = {name: text for name, text in self._unchanged.items() if name not in changed}
        text = json.dumps(changed)
        arrays |= {key: array for key, array in found.items() if key in text}
        return changed

    def restore(self, saved: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
        for name, encoded in saved.items():
            value, present = _decoded(encoded, arrays), getattr(self._callback, name, None)
            self._unchanged.pop(name, None)
            if isinstance(present, keras.Variable):
                present.assign(value)
            elif isinstance(value, list | deque | dict | set) and isinstance(present, type(value)):
                present.clear()  # In place, as the caller may hold it too.
                (present.extend if isinstance(present, list | deque) else present.update)(value)
            else:
                setattr(self._callback, name, value)

    def _attributes(self, arrays: dict[str, Array]) -> dict[str, Any]:
        found = {}
        for name, value in vars(self._callback).items():
            # Keras negates `min_delta` at the first epoch that it sees, so also after resuming.
            if name != "params" and not (name == "min_delta" and hasattr(self._callback, "monitor_op")):
                with suppress(_NotData):
                    found[name] = _encoded(value, arrays)
        return found


class _NotData(Exception):
    """Such as a file or a function."""


def _encoded(value: Any, arrays: dict[str, Array]) -> Any:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, dict):
        return {"dict": [[_encoded(part, arrays) for part in item] for item in value.items()]}
    for name, kind in _COLLECTIONS.items():
        if isinstance(value, kind):
            return {name: [_encoded(part, arrays) for part in value]}
    is_array = isinstance(value, np.ndarray | np.generic | keras.Variable) or keras.ops.is_tensor(value)
    if not is_array or (array := np.array(value)).dtype.kind not in "biufcSU":
        raise _NotData
    key = "callback_" + hashlib.sha256(f"{array.dtype}{array.shape}".encode() + array.tobytes()).hexdigest()
    arrays[key] = array
    return {"array": key}


def _decoded(encoded: Any, arrays: Mapping[str, Array]) -> Any:
    if not isinstance(encoded, dict):
        return encoded
    ((kind, content),) = encoded.items()
    if kind == "array":
        return arrays[content].copy()[()]
    if kind == "dict":
        return {_decoded(key, arrays): _decoded(value, arrays) for key, value in content}
    return _COLLECTIONS[kind](_decoded(part, arrays) for part in content)
