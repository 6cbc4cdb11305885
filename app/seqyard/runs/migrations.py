"""What runs and exports of earlier releases leave unsaid, or say in another way. These lists never grow.

Lower layers cannot import this, so they hold the rest: `plugin.registry.unrecorded_model_source` and
`Shapes.carries_state` for `.keras` files, `has_first_rules` for the readers, and `kinds.forecast.versions`.
"""

import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from seqyard.config.layers import merge
from seqyard.config.schema import Settings
from seqyard.data.tagged_files import TOKEN_ROWS
from seqyard.errors import InputError
from seqyard.plugin.registry import Source
from seqyard.plugin.task import TASKS, Task
from seqyard.runs.assets import VOCABULARY, Assets

# The tasks that were built in before a run recorded its `sources`, by the run's `replaceable_task`
_TASKS = {False: ("addition", "pairs", "ptb", "sort", "text"), True: ("copy", "parity", "reverse")}
_FORMER_PARAMS: dict[str, dict[str, Any]] = {"addition": {"carry_share": 0.0}, "text": {"table": False}}
_FORMER_KIND_PARAMS: dict[str, dict[str, Any]] = {
    "classify": {"group_copies": False},
    "forecast": {"version": 1},
    "tag": {"group_copies": False, "hash_words": False, "part_length": None},
}
_FORMER_KIND_DEFAULTS: dict[str, dict[str, Any]] = {
    "forecast": {
        "model": {"name": "forecaster"},
        "optimizer": {"learning_rate": 0.003},
        "training": {"batch_size": 32, "eval_every": None, "refit": False},
    },
    "tag": {"training": {"keep": "best"}},
}
_FORMER_TUNED_LENGTH = 4096
FORMER_PRECISION: dict[str, Any] = {"training": {"precision": "float32"}}
_ALWAYS_STORED = {"best_is", "checkpoint_every", "eval_examples", "log_every", "loss_per"}  # Under `training`


def upgraded_run(manifest: dict[str, Any]) -> dict[str, Any]:
    """The values of a `run.json` as the present format has them."""
    match manifest:
        case {"format": 1, "shapes": {"kind": "pairs" | "stream"}}:  # Format 1 lists no files.
            return {"checksums": {VOCABULARY: ""}} | manifest
        case {"sources": {"task": "replaceable"} as sources}:
            return manifest | {"sources": {**sources, "task": "plugin"}}
    return manifest


def task_source(name: str, replaceable: bool) -> Source:
    """For a run with no `sources`. A user's file with a built-in file's name then took its place."""
    is_edited = any(e.source == "plugin" and e.origin.file.stem == name for e in TASKS.claims(name))
    return "built-in" if name in _TASKS[replaceable] and not is_edited else "plugin"


def former_params(task: Task, settings: Settings) -> dict[str, Any]:
    """The parameters that a run's `settings` lack and whose default has changed, with the values it had."""
    of_kind = _FORMER_KIND_PARAMS.get(task.kind.name, {})
    former = {name: value for name, value in of_kind.items() if name in task.params.model_fields}
    if task.source == "built-in":
        former |= _FORMER_PARAMS.get(task.name, {})
    return {name: value for name, value in former.items() if name not in settings.params}


def former_defaults(task: Task, config: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults that have changed since a run stored `config`, as they were. A user's config has none."""
    training, params = config.get("training"), config.get("params")
    if not (
        isinstance(training, Mapping) and isinstance(params, Mapping) and training.keys() >= _ALWAYS_STORED
    ):
        return {}
    former = former_params(task, Settings(task=task.name))
    kept = {name: value for name, value in former.items() if params.get(name, value) == value}
    if task.kind.name == "forecast" and params.get("version") == 2:  # Its other defaults are today's.
        return {"params": {"version": 2}}
    changed = {**_FORMER_KIND_DEFAULTS.get(task.kind.name, {}), "params": kept} if kept else {}
    is_tuned = task.kind.name == "classify" and config.get("pretrained")
    if is_tuned and params.get("max_length") == _FORMER_TUNED_LENGTH:
        changed = merge(changed, {"params": {"max_length": _FORMER_TUNED_LENGTH}})
    return changed if "precision" in training else merge(changed, FORMER_PRECISION)


def with_former_precision(settings: Settings) -> Settings:
    """The first runs stored no precision."""
    is_stored = "precision" in settings.training.model_fields_set
    return settings if is_stored else settings.with_precision("float32")


def with_former_params(task: Task, settings: Settings) -> Settings:
    return settings.model_copy(update={"params": former_params(task, settings) | settings.params})


def with_former_fitted(assets: Assets, columns: Mapping[str, Any]) -> Assets:
    """A tagger used to record only among its columns that a table's rows were tokens."""
    return (
        assets._replace(fitted={**assets.fitted, "token_rows": True}) if columns.get(TOKEN_ROWS) else assets
    )


def warn_if_data_unrecorded(path: Path, fingerprints: Mapping[str, Any]) -> None:
    if not fingerprints:
        warnings.warn(
            f"{path} has run format 1, which cannot tell whether the data has changed.", stacklevel=1
        )


def input_guard(version: Path, format: int, model: dict[str, Any]) -> Callable[..., None]:
    """A check that refuses the arguments which an export's graphs would answer wrongly.

    In format 1, an encoder miscounts the windows of a text that is longer than its `positions`.
    """
    encoders = [one for one in _model_sections(model) if one["name"] == "bert"]
    if format > 1 or not encoders:
        return lambda *_: None
    most = min(one["positions"] for one in encoders)

    def require(features: dict[str, Any]) -> None:
        if (pieces := features["inputs"].shape[1]) > most:
            raise InputError(
                f"a text has {pieces:,} word pieces, and {version} is from an earlier Seqyard, whose exports "
                f"are wrong past {most:,}. Export the run again."
            )

    return require


def _model_sections(model: dict[str, Any]) -> list[dict[str, Any]]:
    """The `model` section of the settings, or those of an ensemble's members."""
    if model["name"] != "ensemble":
        return [model]
    return [section for member in model["members"] for section in _model_sections(member["model"])]
