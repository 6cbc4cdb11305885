"""The weights of a pretrained model that training leaves alone. A run holds them once, for all checkpoints.

A checkpoint's own file then has only the weights that differ from these, each under its attribute path.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from seqyard.data.batch import Array
from seqyard.runs.files import write_atomically


def write_base(path: Path, model: Any) -> None:
    frozen = set(map(id, model.frozen_weights()))
    arrays = {name: _packed(one.numpy()) for name, one in _by_path(model).items() if id(one) in frozen}
    write_atomically(path, lambda partial: np.savez(partial, allow_pickle=False, **arrays))


def beside_base(path: Path, model: Any) -> dict[str, Array]:
    """Those that the base lacks, and any of its own that a callback has changed."""
    with np.load(path) as base:
        values = ((name, weight.numpy()) for name, weight in _by_path(model).items())
        return {
            name: value
            for name, value in values
            if name not in base or not np.array_equal(value, _unpacked(base[name]))
        }


def load_with_base(path: Path, model: Any, own: Mapping[str, Array]) -> None:
    weights = _by_path(model)
    with np.load(path) as base:
        if odd := weights.keys() ^ {*base, *own}:
            raise ValueError(f"only the {'model' if min(odd) in weights else 'file'} has {min(odd)}")
        for name, weight in weights.items():
            weight.assign(own[name] if name in own else _unpacked(base[name]))


def _by_path(model: Any) -> dict[str, Any]:
    from seqyard.models.names import attribute_paths  # It needs Keras, which an export does without.

    paths = attribute_paths(model)
    return {paths[id(weight)].replace("/", "."): weight for weight in model.weights}


def _packed(values: Array) -> Array:
    """Weights that came as bfloat16 have nothing in their lower 16 bits, so only the upper are kept."""
    bits = values.view(np.uint32)
    return values if (bits & 0xFFFF).any() else (bits >> 16).astype(np.uint16)


def _unpacked(stored: Array) -> Array:
    return (stored.astype(np.uint32) << 16).view(np.float32) if stored.dtype == np.uint16 else stored
