"""Choosing and building a model by name."""

import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import keras

from seqyard.backend import dtype_policy
from seqyard.config.schema import Options, Precision
from seqyard.config.validation import validate
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.models.protocols import FitsMachine, IsFamily
from seqyard.plugin.registry import MIXERS, MODELS, Registry, Source
from seqyard.spelling import set_option

_BUILT_IN = (
    "act",
    "attention",
    "classifier",
    "column_transformer",
    "columns",
    "ensemble",
    "forecaster",
    "hybrid",
    "lstm_lm",
    "pointer",
    "pretrained.bert",
    "pretrained.gpt2",
    "pretrained.llama",
    "pretrained.t5",
    "rnn",
    "rocket",
    "stack",
    "tagger",
    "transformer",
    "transformer_lm",
)


def models() -> Registry[Any]:
    """The table of `SequenceModel` classes, with the built-in ones in it."""
    for module in _BUILT_IN:
        import_module(f"seqyard.models.{module}")
    return MODELS


def mixers() -> Registry[Any]:
    """The table of mixers, with those of every file in `mixers/` in it."""
    for module in iter_modules(import_module("seqyard.models.mixers").__path__):
        import_module(f"seqyard.models.mixers.{module.name}")
    return MIXERS


def resolve_model(
    section: Mapping[str, Any], source: Source | None = None, shapes: Shapes | None = None
) -> dict[str, Any]:
    """The `model` section, validated, with every default filled in. Training gives `shapes`."""
    cls = models().get(name := str(section["name"]), source)
    settings = _settings(cls, section)
    if shapes and isinstance(cls, FitsMachine):
        settings = cls.for_machine(settings, shapes)
    return {"name": name, **settings.model_dump(mode="json")}


def build_model(
    section: Mapping[str, Any],
    shapes: Shapes,
    sample: Sequence[Batch] = (),
    precision: Precision = "float32",
    source: Source | None = None,
) -> Any:
    """A `SequenceModel` with fresh weights. It must fit `shapes` and the `sample` batches.

    `source` chooses among models of one name, as a stored run does.
    """
    name, cls, _, source = models().entry(section["name"], source)
    settings = _settings(cls, section)
    if cls.kinds and shapes.kind not in cls.kinds:
        others = [other for other in MODELS.names() if shapes.kind in MODELS.claims(other)[-1].value.kinds]
        raise InputError(
            f"the model '{name}' is not for tasks of the kind '{shapes.kind}'. "
            f"These are: {', '.join(others)}."
        )
    if isinstance(cls, IsFamily):
        cls = cls.class_for(shapes)
    if reason := cls.why_unsupported(shapes, settings, sample):
        raise InputError(f"the model '{name}' does not fit this task: {reason}.")
    policy = precision if precision.startswith("mixed_") else "float32"  # The others leave the layers alone.
    with nullcontext() if policy == "float32" else dtype_policy(policy):
        model = cls(shapes, settings)
        model.make_weights()
    arguments = {"model": resolve_model(section, source), "precision": policy, "source": source}
    model.built_from = json.dumps(arguments)
    # Unless a class has its own way, a `.keras` file calls it seqyard>Model and gives these arguments.
    if (
        cls.get_config.__qualname__ == "SequenceModel.get_config"
        and keras.saving.get_registered_name(cls) == cls.__name__
    ):
        keras.saving.register_keras_serializable("seqyard", "Model")(cls)
    return model


def _settings(cls: Any, section: Mapping[str, Any]) -> Options:
    own = {key: value for key, value in section.items() if key != "name"}
    if "mixer" in own and "mixer" not in cls.Settings.model_fields:
        raise InputError(
            f"the model '{section['name']}' has no mixer. Add {set_option({'model.name': 'stack'})}."
        )
    settings: Options = (
        cls.read_settings(own) if isinstance(cls, IsFamily) else validate(cls.Settings, own, "model")
    )
    return settings
