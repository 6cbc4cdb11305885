"""From what a caller gives to the settings of a run."""

from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from seqyard.config.layers import Overrides, config_layer, merge, override_layer, task_recipe
from seqyard.config.schema import Settings, validate
from seqyard.config.yaml_text import read_yaml
from seqyard.data.splits import find_sources
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.registry import KINDS, open_task
from seqyard.plugin.discovery import Paths, as_list, discover
from seqyard.plugin.task import TASKS, Task
from seqyard.runs.folder import RunFolder

Config = str | PathLike[str] | Mapping[str, Any] | None


def resolve_settings(
    config: Config, overrides: Overrides, flags: Mapping[str, Any], stored: Settings | None = None
) -> tuple[Task, Settings]:
    """Later wins: defaults, the task's recipe, `config`, `overrides`, and those `flags` that are given.

    A run that `training.init_from` names supplies the model in place of the recipe. The `stored`
    settings of a run that is resumed take the place of both.
    """
    given = {key: value for key, value in flags.items() if value not in (None, [])}
    layers = [config_layer(config), override_layer(overrides), override_layer(given)]
    if stored:
        settings = validate(Settings, merge(stored.model_dump(), *layers))
        return TASKS.get(settings.task), settings
    name = merge(*layers).get("task")
    if name is None:
        raise InputError(f"no task is named. Give --task with one of: {', '.join(TASKS.names())}.")
    task = TASKS.get(str(name))
    recipe, kind = task_recipe(task.name, task.origin.file), KINDS[task.kind]
    base = merge(kind.defaults, {"model": {"name": kind.model}}, read_yaml(recipe) if recipe else {})
    settings = validate(Settings, merge(base, *layers))
    if settings.training.init_from:
        base["model"] = RunFolder(Path(settings.training.init_from).expanduser()).read()[0].model
        settings = validate(Settings, merge(base, *layers))
    return task, settings


def sources_of(task: Task, settings: Settings) -> dict[str, list[str]]:
    return find_sources(settings.data, None if task.kind == "examples" else "train", task.files)


def open_data(
    name: str | None, config: Config, data: Paths, overrides: Overrides, plugins: Paths
) -> tuple[Settings, Callable[[], Dataset]]:
    """The settings that `train` would use, and a function that opens their data afresh."""
    discover(plugins)
    task, settings = resolve_settings(config, overrides, {"task": name, "data": as_list(data)})
    return settings, partial(open_task, task, settings, sources_of(task, settings), {})


def changed(settings: Settings, overrides: Overrides) -> Settings:
    """A trained run's settings with `overrides`, which cannot touch what its weights depend on."""
    changes = override_layer(overrides)
    result = validate(Settings, merge(settings.model_dump(), changes))
    if fixed := set(changes) - {"params", "training", "decoding"}:
        raise InputError(
            f"'{min(fixed)}' is fixed by the run; only params, training and decoding can change."
        )
    return result
