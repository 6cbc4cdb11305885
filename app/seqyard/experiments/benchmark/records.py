"""What a benchmark stores of each task, and of each model on it, so that it refuses other settings later.

A record's `definition` holds what the user asked for. Seqyard's own defaults may change between releases, so
a model's record also has its whole `config`.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqyard.config.layers import Layer, flattened
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.metrics import Metric
from seqyard.kinds.protocols import HasUnits
from seqyard.spelling import option, setting_name

Record = dict[str, Any]


def key_of(*names: str) -> str:
    return json.dumps(names)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def definition_of(layer: Layer) -> Record:
    """As the journal will give it back. The data is known by its content, as hosts may have other paths."""
    kept = flattened({key: value for key, value in layer.items() if key not in ("data", "board")})
    return dict(json.loads(json.dumps(list(kept), default=str)))


def examples_of(data: Dataset, metric: Metric) -> dict[str, str]:
    """What two models must share for their figures to compare, each under a plural noun."""
    found = {name: fingerprint.sha256 for name, fingerprint in data.fingerprints.items()}
    shared = {"validation examples": found.get("valid")}
    if data.files_of("train"):  # Made examples follow the batch size, which may be a model's own.
        shared["training examples"] = found.get("train files", found.get("train"))
    basis = data.basis(metric.name) if isinstance(data, HasUnits) else {}
    return {noun: digest(value) for noun, value in {**shared, **basis}.items()}


def require_same(folder: Path, key: str, then: Mapping[str, Any] | None, now: Mapping[str, Any]) -> None:
    """`then` is the stored record under `key`, if there is one, and `now` a definition."""
    stored = then["definition"] if then else now
    if name := next((name for name in {**stored, **now} if stored.get(name) != now.get(name)), None):
        there, here = ("not set" if one.get(name) is None else one[name] for one in (stored, now))
        raise InputError(
            f"{folder} holds another benchmark: for {' on '.join(reversed(json.loads(key)))}, "
            f"{setting_name(name)} is {there} there, and {here} now. "
            f"Give the same settings to go on, or choose another {option('run')}."
        )
