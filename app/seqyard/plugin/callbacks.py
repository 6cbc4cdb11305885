"""The Keras callbacks that `training.callbacks` can name."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from seqyard.config.validation import validate
from seqyard.errors import InputError
from seqyard.plugin.arguments import arguments_schema
from seqyard.plugin.registry import Origin, Registry

Maker = TypeVar("Maker", bound=Callable[..., Any])

CALLBACKS: Registry[Callable[..., Any]] = Registry("callback")
_OF_KERAS = {
    "csv_logger": "CSVLogger",
    "early_stopping": "EarlyStopping",
    "model_checkpoint": "ModelCheckpoint",
    "reduce_lr_on_plateau": "ReduceLROnPlateau",
    "terminate_on_nan": "TerminateOnNaN",
}


def register_callback(name: str) -> Callable[[Maker], Maker]:
    """Lets `training.callbacks` name a Keras callback's class, or a function that makes one.

    Its arguments are the settings under `training.callbacks.NAME`. See docs/loop.md.
    """
    origin = Origin.of_caller()
    if not isinstance(name, str):
        raise InputError('register_callback needs a name: write @register_callback("name").')

    def decorate(maker: Maker) -> Maker:
        if not callable(maker):
            raise InputError(
                f"the callback '{name}' should be a class, or a function that makes a callback, so that each "
                f"run gets its own; found a {type(maker).__name__}."
            )
        CALLBACKS.add(name, maker, origin)
        return maker

    return decorate


def named_callbacks(section: Mapping[str, Mapping[str, Any]]) -> list[Any]:
    """A new callback for each entry of `training.callbacks`."""
    import keras

    for name, of_keras in _OF_KERAS.items():
        CALLBACKS.add(name, getattr(keras.callbacks, of_keras), Origin(__name__, Path(__file__).resolve(), 0))
    made = []
    for name, given in section.items():
        maker, key = CALLBACKS.get(name), f"training.callbacks.{name}"
        arguments = validate(arguments_schema(maker), given, key).model_dump(exclude_unset=True)
        try:
            made.append(maker(**arguments))
        except ValueError as error:
            raise InputError(f"{key}: {error}") from error
    return made
