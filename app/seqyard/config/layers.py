"""Settings arrive in layers (recipe, config file, `--set`, flags), and a later layer wins."""

from collections.abc import Iterable, Iterator, Mapping
from importlib import resources
from os import PathLike
from pathlib import Path
from typing import Any

from seqyard.config.schema import Settings
from seqyard.config.yaml_text import parse_yaml, read_yaml
from seqyard.errors import InputError, suggest

Layer = dict[str, Any]
Overrides = Mapping[str, Any] | Iterable[str]


def shipped_recipes() -> dict[str, Path]:
    folder = Path(str(resources.files("seqyard.configs")))
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def task_recipe(task: str, plugin_file: Path) -> Path | None:
    """`configs/<task>.yaml` beside the plugin's folder, or else the shipped recipe of that name."""
    beside = plugin_file.parent.parent / "configs" / f"{task}.yaml"
    return beside if beside.is_file() else shipped_recipes().get(task)


def config_layer(config: str | PathLike[str] | Mapping[str, Any] | None) -> Layer:
    """What `--config` names: a file, a recipe in `./configs`, or a shipped recipe."""
    if config is None or isinstance(config, Mapping):
        return dict(config or {})
    recipes = shipped_recipes() | {path.stem: path for path in Path("configs").glob("*.yaml")}
    path = Path(config) if Path(config).is_file() else recipes.get(str(config))
    if path is None:
        raise InputError(
            f"--config {config}: no such file or recipe.{suggest(str(config), recipes)} "
            f"Recipes: {', '.join(recipes)}."
        )
    return read_yaml(path)


def override_layer(overrides: Overrides) -> Layer:
    """Nests dotted keys, given as a mapping or as `KEY=VALUE` strings with YAML values."""
    if isinstance(overrides, str):
        overrides = [overrides]
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_split, overrides)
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


def _split(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals or not all(key.strip().split(".")):
        raise InputError(f"--set {text}: write it as KEY=VALUE, such as --set training.steps=500.")
    return key.strip(), parse_yaml(value, f"--set {text}")


def merge(*layers: Layer) -> Layer:
    """One layer from several.

    Naming another model drops the options given for the last one, and giving epochs drops earlier steps.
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
        if _given(layer, "training", "epochs") and _given(result, "training", "steps"):
            result["training"] = {**result["training"], "steps": None}
        result = _merged(result, layer)
    return result


def _given(layer: Layer, section: str, key: str) -> Any:
    return layer[section].get(key) if isinstance(layer.get(section), Mapping) else None


def _merged(base: Mapping[str, Any], top: Mapping[str, Any]) -> Layer:
    result = dict(base)
    for key, value in top.items():
        both_sections = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = _merged(result[key], value) if both_sections else value
    return result
