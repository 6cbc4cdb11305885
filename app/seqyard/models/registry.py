"""`register_model`, and choosing and building a model by name."""

import json
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, TypeVar

import keras

from seqyard.config.schema import Options, Precision, from_defaults, validate
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.models.base import SequenceModel
from seqyard.models.plain import adapt
from seqyard.plugin.registry import Origin, Registry

Maker = TypeVar("Maker", bound=Callable[..., Any])

_MODELS: Registry[type[SequenceModel]] = Registry("model")
_BUILT_IN = (
    "act",
    "attention",
    "column_transformer",
    "columns",
    "lstm_lm",
    "pointer",
    "rnn",
    "transformer",
    "transformer_lm",
)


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
            _MODELS.add(name, adapt(maker, options or Options), origin)
        elif options:
            raise InputError(f"{maker.__name__} declares its options in its own attribute Settings.")
        else:
            _MODELS.add(name, maker, origin)
        return maker

    return decorate


def models() -> Registry[type[SequenceModel]]:
    for module in _BUILT_IN:
        import_module(f"seqyard.models.{module}")
    return _MODELS


def resolve_model(section: Mapping[str, Any]) -> dict[str, Any]:
    """The `model` section, validated, with every default filled in."""
    name = str(section["name"])
    return {"name": name, **_settings(name, section).model_dump(mode="json")}


def build_model(
    section: Mapping[str, Any], shapes: Shapes, sample: Sequence[Batch] = (), precision: Precision = "float32"
) -> SequenceModel:
    """A model with fresh weights from a resolved section. It must fit `shapes` and the `sample` batches."""
    name = section["name"]
    kind, settings = models().get(name), _settings(name, section)
    if shapes.kind not in kind.kinds:
        others = [other for other in models().names() if shapes.kind in models().get(other).kinds]
        raise InputError(
            f"the model '{name}' is not for tasks of the kind '{shapes.kind}'. "
            f"These are: {', '.join(others)}."
        )
    if reason := kind.misfit(shapes, settings, sample):
        raise InputError(f"the model '{name}' does not fit this task: {reason}.")
    usual = keras.config.dtype_policy()
    keras.config.set_dtype_policy(usual if precision == "float32" else precision)
    try:
        model = kind(shapes, settings)
        model.make_weights()
    finally:
        keras.config.set_dtype_policy(usual)
    model.built_from = json.dumps({"model": resolve_model(section), "precision": precision})
    if (
        kind.get_config is SequenceModel.get_config
        and keras.saving.get_registered_name(kind) == kind.__name__
    ):
        keras.saving.register_keras_serializable("seqyard", "Model")(kind)  # `from_config` finds the class.
    return model


def _settings(name: str, section: Mapping[str, Any]) -> Options:
    return validate(models().get(name).Settings, {k: v for k, v in section.items() if k != "name"}, "model")
