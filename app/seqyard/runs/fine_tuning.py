"""What `--pretrained` changes in a run's settings."""

from collections.abc import Mapping
from typing import Any

from seqyard.config.layers import Layer, merge
from seqyard.config.schema import Settings
from seqyard.errors import InputError
from seqyard.kinds.base import FineTuning
from seqyard.plugin.task import Task
from seqyard.pretrained.families import model_settings
from seqyard.pretrained.hub import ModelFiles
from seqyard.spelling import option

_DEFAULTS: Layer = {
    "optimizer": {"warmup_fraction": 0.06, "decay_fraction": 0.94, "beta_2": 0.999},
    "training": {"patience": 4},
}


def pretrained_files(settings: Settings) -> ModelFiles:
    assert settings.pretrained
    return ModelFiles(settings.pretrained, settings.pretrained_revision)


def checkpoint_settings(task: Task, asked: Settings) -> tuple[dict[str, Any], str | None]:
    """The `model` section of the checkpoint that is asked for, and its revision."""
    tunings = _tunings(task)
    files = pretrained_files(asked)
    model = model_settings(files)
    if model["name"] not in tunings:
        fitting = ", or ".join(f"a {name} model, such as {one.example}" for name, one in tunings.items())
        raise files.error(
            f"it is a {model['name']} model, which does not fit the task '{task.name}'. That takes {fitting}."
        )
    return model, files.revision


def fine_tuning_defaults(task: Task, recipe: Layer, model: dict[str, Any]) -> Layer:
    own = merge(_DEFAULTS, {"model": model}, _tunings(task)[model["name"]].defaults(model))
    return merge(own, recipe) if recipe.get("pretrained") else merge(fine_tuning_recipe(recipe), own)


def fine_tuning_recipe(recipe: Layer) -> Layer:
    """Of a recipe that was written for another model, only what describes the data is kept."""
    return {key: recipe[key] for key in recipe if recipe.get("pretrained") or key in ("data", "params")}


def require_own_model(task: Task, settings: Settings) -> None:
    if settings.pretrained and (name := settings.model.get("name")) not in _tunings(task):
        raise InputError(
            f"{option('pretrained', settings.pretrained)} brings its own model, so remove model.name={name}."
        )
    if settings.pretrained_revision and not settings.pretrained:
        raise InputError(f"pretrained_revision needs {option('pretrained')}.")
    if settings.pretrained_prefix and not (settings.pretrained and settings.model["name"] == "t5"):
        raise InputError(f"pretrained_prefix needs {option('pretrained')} with a T5 model.")


def _tunings(task: Task) -> Mapping[str, FineTuning]:
    tunings: Mapping[str, FineTuning] = task.kind.fine_tuning
    if not tunings:
        raise InputError(
            f"{option('pretrained')} is for tasks that read text: classify, tag, pairs and text. "
            f"'{task.name}' is of the kind {task.kind.name}."
        )
    return tunings
