"""`register_model`."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from seqyard.config.schema import Options
from seqyard.config.validation import from_defaults
from seqyard.errors import InputError
from seqyard.models.base import SequenceModel
from seqyard.models.plain import adapt
from seqyard.plugin.registry import MODELS, Origin

Maker = TypeVar("Maker", bound=Callable[..., Any])


def register_model(
    name: str, *, settings: type[Options] | Mapping[str, Any] | None = None
) -> Callable[[Maker], Maker]:
    """Makes a model available as `model.name`. See docs/plugins.md.

    It decorates a subclass of `SequenceModel`, or any function or class that takes `(shapes, settings)`
    and gives a Keras model from inputs to logits. `settings` declares the options of the latter, as a
    mapping of defaults or a subclass of `Options`.
    """
    origin = Origin.of_caller()
    if callable(name):
        raise InputError('register_model needs the name of the model: write @register_model("name").')
    options = from_defaults(settings, Options) if isinstance(settings, Mapping) else settings

    def decorate(maker: Maker) -> Maker:
        if not (isinstance(maker, type) and issubclass(maker, SequenceModel)):
            MODELS.add(name, adapt(maker, options or Options), origin)
        elif options:
            raise InputError(f"{maker.__name__} declares its options in its own attribute Settings.")
        else:
            MODELS.add(name, maker, origin)
        return maker

    return decorate
