"""Settings arrive in layers (recipe, config file, `--set`, flags), and a later layer wins."""

import filecmp
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from seqyard.config.schema import OptimizerSettings, Settings
from seqyard.config.validation import fits, takes_text, type_at
from seqyard.config.yaml_text import parse_yaml, read_yaml
from seqyard.errors import InputError, suggest
from seqyard.spelling import option, set_option

Layer = dict[str, Any]
Overrides = Mapping[str, Any] | Iterable[str]


def shipped_recipes() -> dict[str, Path]:
    folder = Path(str(resources.files("seqyard.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def task_recipe(task: str, plugin_file: Path, takes_shipped: bool, built_in: Container[str]) -> Path | None:
    """`configs/<task>.yaml` beside the plugin's folder, or else the shipped one for a task that takes it."""
    beside, shipped = plugin_file.parent.parent / "configs" / f"{task}.yaml", shipped_recipes().get(task)
    # In a clone, a built-in task's recipe stands beside the user's plugins too.
    if beside.is_file() and not (shipped and task in built_in and filecmp.cmp(beside, shipped)):
        return beside
    return shipped if takes_shipped else None


def config_layer(config: str | PathLike[str] | Mapping[str, Any] | None) -> Layer:
    """What `--config` names: a file, a recipe in `./configs`, or a shipped recipe."""
    if config is None or isinstance(config, Mapping):
        return dict(config or {})
    recipes = shipped_recipes() | {path.stem: path for path in Path("configs").glob("*.yaml")}
    path = Path(config) if Path(config).is_file() else recipes.get(str(config))
    if path is None:
        raise InputError(
            f"{option('config', str(config))}: no such file or recipe.{suggest(str(config), recipes)} "
            f"Recipes: {', '.join(recipes)}."
        )
    return read_yaml(path)


def override_layer(overrides: Overrides, schemas: Mapping[str, type[BaseModel]] | None = None) -> Layer:
    """Nests dotted keys, given as a mapping or as `KEY=VALUE` strings.

    `schemas` are the classes of `params` and `model`, as far as they are known. They tell which are text.
    """
    if isinstance(overrides, str):
        overrides = [overrides]
    pairs = (
        overrides.items() if isinstance(overrides, Mapping) else (_split(o, schemas or {}) for o in overrides)
    )
    layer: Layer = {}
    for key, value in pairs:
        for part in reversed(key.split(".")):
            value = {part: value}
        layer = _merged(layer, value)
    return layer


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting under its dotted key."""
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _split(text: str, schemas: Mapping[str, type[BaseModel]]) -> tuple[str, Any]:
    key, equals, typed = text.partition("=")
    section, *path = key.strip().split(".")
    given = option("overrides", text)
    if not equals or not all([section, *path]):
        raise InputError(f"{given}: write it as KEY=VALUE, such as {set_option({'training.steps': 500})}.")
    wanted = type_at(schemas[section], path) if section in schemas else type_at(Settings, [section, *path])
    return key.strip(), _value(typed, wanted, given)


def _value(typed: str, wanted: Any, source: str) -> Any:
    """For a setting that may be text, `typed` itself, unless it is quoted or spells another type it takes."""
    if not takes_text(wanted):
        return parse_yaml(typed, source)
    try:
        value = parse_yaml(typed, source)
    except InputError:
        return typed
    if isinstance(value, str):
        is_meant = len(typed) > 1 and typed[0] == typed[-1] and typed[0] in "'\""
    elif isinstance(value, list | dict):  # YAML also finds these in `a: b` and `-`.
        is_meant = typed.lstrip().startswith(("[", "{"))
    else:  # And it finds null in `#`, and a number in `1 #`.
        is_meant = bool(re.fullmatch(r"[\w.+-]*", typed.strip())) and not (typed.isspace() or typed == "---")
    return value if is_meant and fits(value, wanted) else typed


def merge(*layers: Layer) -> Layer:
    """One layer from several.

    Naming another model or optimizer drops the options given for the last one, and giving epochs drops
    earlier steps.
    """
    result: Layer = {}
    for layer in layers:
        # A heading with nothing under it is YAML's null.
        layer = {k: v for k, v in layer.items() if v is not None or k not in Settings.model_fields}
        if isinstance(layer.get("data"), str):
            layer["data"] = [layer["data"]]
        old, new = _given(result, "model", "name"), _given(layer, "model", "name")
        if old and new and old != new:
            del result["model"]
        old, new = _given(result, "optimizer", "name"), _given(layer, "optimizer", "name")
        if isinstance(old, str) and isinstance(new, str):
            result["optimizer"] = OptimizerSettings.without_arguments(result["optimizer"], new)
        if _given(layer, "training", "epochs") and _given(result, "training", "steps"):
            result["training"] = {**result["training"], "steps": None}
        result = _merged(result, layer)
    return result


def for_optimizer_of(asked: Layer, defaults: Layer) -> Layer:
    """`defaults` without the arguments that were meant for another optimizer than the one that is `asked`."""
    name = _given(asked, "optimizer", "name")
    named = {"optimizer": {"name": OptimizerSettings().name}}, defaults, {"optimizer": {"name": name}}
    return merge(*named) if name else defaults


def _given(layer: Layer, section: str, key: str) -> Any:
    return layer[section].get(key) if isinstance(layer.get(section), Mapping) else None


def _merged(base: Mapping[str, Any], top: Mapping[str, Any]) -> Layer:
    result = dict(base)
    for key, value in top.items():
        both_sections = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = _merged(result[key], value) if both_sections else value
    return result
