"""What an export keeps of its run: what answering needs, and no path or example."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqyard.config.schema import Settings
from seqyard.data.tables.columns import FIRST_ROW
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.protocols import REHEARSED
from seqyard.plugin.params import TableParams
from seqyard.plugin.task import Task

_FOR_BASELINES = ("trivial", "counts", "commonest")  # Of `fitted`. They tell what the training data held.


def needs_plugin(task: Task) -> bool:
    has_code = task.parse or task.format or not isinstance(task.objective, str | None)
    return bool(has_code or _is_own_kind(task) or task.source == "built-in")


def kept_fitted(data: Dataset) -> dict[str, Any]:
    left_out = (REHEARSED, *(() if _is_own_kind(data.task) else _FOR_BASELINES))
    return {name: value for name, value in data.fitted.items() if name not in left_out}


def kept_columns(data: Dataset) -> dict[str, Any]:
    return {name: value for name, value in data.log.columns.items() if name != FIRST_ROW}


def kept_settings(settings: Settings, data: Dataset) -> Settings:
    """With every parameter that answering reads, so that no later default changes it."""
    params = data.params.model_dump(mode="json")
    if not needs_plugin(data.task):
        layout = TableParams.model_fields if isinstance(data.params, TableParams) else {}
        params = {name: params[name] for name in data.task.kind.params.model_fields | layout}
    name = settings.pretrained
    is_folder = name and (name.count("/") > 1 or name.startswith(("/", ".", "~")) or Path(name).is_dir())
    return settings.model_copy(
        update={
            "data": (),
            "params": params,
            "model": kept_model(settings.model),
            "pretrained": Path(name).name if name and is_folder else name,
            "training": settings.training.model_copy(update={"init_from": None, "embeddings": {}}),
        }
    )


def kept_model(model: Mapping[str, Any]) -> dict[str, Any]:
    """The `model` section, without the folders of an ensemble's runs."""
    if model["name"] != "ensemble":
        return dict(model)
    members = [{**one, "run": "", "model": kept_model(one["model"])} for one in model["members"]]
    return {**model, "members": members}


def _is_own_kind(task: Task) -> bool:
    return not type(task.kind).__module__.startswith("seqyard.kinds.")
