"""From what a caller gives to the settings of a new run."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

from seqyard.config.layers import Overrides, config_layer, merge, override_layer, task_recipe
from seqyard.config.schema import Settings, validate
from seqyard.config.yaml_text import read_yaml
from seqyard.errors import InputError
from seqyard.tasks.registry import TASKS, Task

Config = str | PathLike[str] | Mapping[str, Any] | None


def resolve_settings(config: Config, overrides: Overrides, flags: Mapping[str, Any]) -> tuple[Task, Settings]:
    """Later wins: defaults, the task's recipe, `config`, `overrides`, and those `flags` that are given."""
    given = {key: value for key, value in flags.items() if value not in (None, [])}
    layers = [config_layer(config), override_layer(overrides), override_layer(given)]
    name = merge(*layers).get("task")
    if name is None:
        raise InputError(f"no task is named. Give --task with one of: {', '.join(TASKS.names())}.")
    task = TASKS.get(str(name))
    recipe = task_recipe(task.name, task.origin.file)
    return task, validate(Settings, merge(read_yaml(recipe) if recipe else {}, *layers))
