"""From what a caller gives to the settings of a run."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

from seqyard.config.layers import (
    Layer,
    Overrides,
    config_layer,
    flattened,
    for_optimizer_of,
    merge,
    override_layer,
    task_recipe,
)
from seqyard.config.schema import OptimizerSettings, Options, Settings
from seqyard.config.validation import validate
from seqyard.config.yaml_text import read_yaml
from seqyard.data.frames import for_training
from seqyard.data.rows import is_rows, rows_as_files
from seqyard.data.splits import find_sources
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.registry import for_data, for_model, open_dataset
from seqyard.plugin.discovery import Paths, as_list, discover
from seqyard.plugin.optimizers import resolve_optimizer
from seqyard.plugin.registry import BUILT_IN_TASKS, MIXERS, MODELS, Source
from seqyard.plugin.task import TASKS, Task
from seqyard.runs.fine_tuning import (
    checkpoint_settings,
    fine_tuning_defaults,
    fine_tuning_recipe,
    pretrained_files,
    require_own_model,
)
from seqyard.runs.migrations import FORMER_PRECISION, former_defaults
from seqyard.runs.stored import StoredRun
from seqyard.spelling import option

FINE_TUNING = 0.1  # Of the rate that the task would have from scratch

# Paths; or rows, a pandas or polars frame, or a mapping of splits to any of those
Data = Any
Config = str | PathLike[str] | Mapping[str, Any] | None


def resolve_settings(
    config: Config, overrides: Overrides, flags: Mapping[str, Any], resumed: StoredRun | None = None
) -> tuple[Task, Settings]:
    """Later wins: defaults, the task's recipe, `config`, `overrides`, and those `flags` that are given.

    A pretrained model brings its own defaults. A run that `training.init_from` names supplies the model in
    place of the recipe, and the rate is lowered. The settings of a run that is `resumed` replace all those.
    """
    file_layer, flag_layer = config_layer(config), _flag_layer(flags)
    overrides = overrides if isinstance(overrides, str | Mapping) else list(overrides)
    # What a `--set` means depends on the task and the model, which a `--set` may name. So it is read twice.
    asked = merge(file_layer, override_layer(overrides), flag_layer)
    task = _task(asked, resumed)
    if resumed:
        base, fixed = (
            resumed.settings.model_dump(),
            {"pretrained_revision": resumed.settings.pretrained_revision},
        )
    else:
        base, fixed = _starting_point(task, asked)
        base = for_optimizer_of(asked, merge(base, former_defaults(task, file_layer)))
    schemas = _schemas(task, validate(Settings, merge(base, asked)).model.get("name"))
    layers = base, file_layer, override_layer(overrides, schemas), flag_layer, fixed
    settings = validate(Settings, merge(*layers))
    if resumed and settings.training.precision == "auto":  # It was chosen when the run began.
        settings = settings.with_precision(resumed.settings.training.precision)
    require_own_model(task, settings)
    optimizer = resolve_optimizer(settings.optimizer, resumed.optimizer_source(settings) if resumed else None)
    if settings.training.init_from and not resumed and "learning_rate" not in (asked.get("optimizer") or {}):
        optimizer.model_fields_set.discard("learning_rate")  # It stays open until the data has been read.
    return for_model(task, settings), settings.model_copy(update={"optimizer": optimizer})


def with_defaults_of(run: StoredRun, config: Config) -> tuple[Config, Layer]:
    """`config` over the defaults that `run` had and that have since changed, and those defaults."""
    task = run.task()
    former = former_defaults(task, run.settings.model_dump())
    if run.settings.training.init_from:  # These follow from the run that it started from.
        former = {key: former[key] for key in former if key not in ("model", "optimizer")}
    recipe = dict(flattened(fine_tuning_recipe(_recipe(task)) if run.settings.pretrained else _recipe(task)))
    under = override_layer({key: recipe.get(key, value) for key, value in flattened(former)})
    return merge(under, config_layer(config)) if former else config, former


def as_exact_as(run: StoredRun, config: Config) -> Config:
    """`config` for a new run that will be compared with `run`, which may be older than `auto`."""
    is_exact = run.settings.training.precision == "float32"
    return merge(FORMER_PRECISION, config_layer(config)) if is_exact else config


def named_task(config: Config, overrides: Overrides, flags: Mapping[str, Any]) -> Task:
    return _task(merge(config_layer(config), override_layer(overrides), _flag_layer(flags)), None)


def _flag_layer(flags: Mapping[str, Any]) -> Layer:
    return override_layer({key: value for key, value in flags.items() if value not in (None, [])})


def _starting_point(task: Task, asked: Layer) -> tuple[Layer, Layer]:
    """For a new run, the layer under what is `asked`, and the one over it."""
    recipe = _recipe(task)
    base = merge(dict(task.kind.defaults), {"model": {"name": task.kind.model}}, recipe)
    draft = validate(Settings, merge(base, asked))
    holds_nothing_out = task.kind.splits_apart and not (draft.data or task.default_data)
    if draft.training.refit and holds_nothing_out:
        base = merge(base, {"training": {"refit": False}})
    if draft.training.init_from:
        start = StoredRun(draft.training.init_from).settings
        if draft.pretrained not in (None, start.pretrained):
            raise InputError(
                f"give {option('pretrained')} or training.init_from, as each supplies the first weights."
            )
        base = fine_tuning_defaults(task, recipe, start.model) if start.pretrained else base
        rate = base.get("optimizer", {}).get("learning_rate", OptimizerSettings().learning_rate)
        rate = start.optimizer.learning_rate if start.pretrained else rate
        base = merge(
            {**base, "model": start.model}, {"optimizer": {"learning_rate": round(FINE_TUNING * rate, 12)}}
        )
        return base, start.model_dump(include={"pretrained", "pretrained_revision", "pretrained_prefix"})
    if draft.pretrained:
        model, revision = checkpoint_settings(task, draft)
        return fine_tuning_defaults(task, recipe, model), {"pretrained_revision": revision}
    return base, {}


def data_entries(data: Data, unnamed: str = "train") -> AbstractContextManager[tuple[list[str], Path | None]]:
    """`data` as `--data` entries. For rows, the temporary folder of their files comes second."""
    data = list(data) if isinstance(data, Iterator) else data
    return rows_as_files(for_training(data), unnamed) if is_rows(data) else nullcontext((as_list(data), None))


def sources_of(task: Task, settings: Settings) -> dict[str, list[str]]:
    """A file whose name tells no split is for training, if validation data can be held out of it."""
    holds_out = task.hold_out or "hold_out" not in task.kind.options
    return find_sources(settings.data, "train" if holds_out else None, task.files)


def open_data(
    name: str | None, config: Config, data: Paths, overrides: Overrides, plugins: Paths
) -> tuple[Settings, Callable[[], Dataset]]:
    """The settings that `train` would use, and a function that opens their data afresh."""
    discover(plugins)
    task, settings = resolve_settings(config, overrides, {"task": name, "data": as_list(data)})
    sources = sources_of(task, settings)

    def opened() -> Dataset:
        dataset = open_dataset(task, settings, sources, {})
        if settings.pretrained:
            dataset.preprocessor.use_tokenizer(
                pretrained_files(settings).tokenizer(), settings.pretrained_prefix
            )
        return dataset

    return settings, opened


def changed(task: Task, settings: Settings, overrides: Overrides) -> tuple[Settings, bool]:
    """A trained run's settings with `overrides`, and whether those name the precision.

    They cannot touch what the weights depend on.
    """
    changes = override_layer(overrides, {"params": task.params})
    result = validate(Settings, merge(settings.model_dump(), changes))
    if fixed := set(changes) - {"params", "training", "decoding"}:
        raise InputError(
            f"'{min(fixed)}' is fixed by the run; only params, training and decoding can change."
        )
    return result, "precision" in (changes.get("training") or {})


def name_notices(task: Task, settings: Settings, model_source: Source | None = None) -> list[str]:
    """A line for each task, model or mixer that has taken a built-in name. They must have been loaded."""
    lines = TASKS.notices(task.name, task.source) + MODELS.notices(settings.model["name"], model_source)
    for name, own in settings.model.items():
        if isinstance(own, Mapping) and "defined_by" in own:
            lines += MIXERS.notices(name, own["defined_by"])
    return lines


def _task(asked: Layer, resumed: StoredRun | None) -> Task:
    name = asked.get("task")
    if resumed and name in (None, resumed.settings.task):
        return resumed.task()
    if name is None:
        raise InputError(f"no task is named. Give {option('task')} with one of: {', '.join(TASKS.names())}.")
    task = TASKS.get(str(name))
    given = validate(Settings, {"task": task.name} | {k: asked[k] for k in ("data", "params") if k in asked})
    return for_data(task, given.params, lambda: sources_of(task, given).get("train", []))


def _recipe(task: Task) -> Layer:
    """A plugin that only shares a built-in name gets none."""
    recipe = task_recipe(task.name, task.origin.file, task.source == "built-in", BUILT_IN_TASKS)
    return read_yaml(recipe) if recipe else {}


def _schemas(task: Task, model: Any) -> dict[str, type[Options]]:
    """A built-in model is not loaded for this, as none has a setting of free text."""
    own = [entry.value.Settings for entry in MODELS.claims(model) if entry.source != "built-in"]
    return {"params": task.params, "model": own[-1] if own else Options}
