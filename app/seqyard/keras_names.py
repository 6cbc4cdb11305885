"""Lets Keras load a saved Seqyard model after a bare `import seqyard`, which imports no engine."""

from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

_CLASSES = {
    "Model": "SequenceModel",
    "LSTM": "LSTM",
    "GRU": "GRU",
    "MaskedSequenceLoss": "MaskedSequenceLoss",
}


def announce(keras: Any) -> None:
    """Registers a stand-in for each class. The class itself may be half imported at this point."""
    for name, public in _CLASSES.items():
        stand_in = SimpleNamespace(from_config=partial(_from_config, public))
        keras.saving.get_custom_objects().setdefault(f"seqyard>{name}", stand_in)


def _from_config(public: str, config: Any) -> Any:
    return getattr(import_module("seqyard"), public).from_config(config)
