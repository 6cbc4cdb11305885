"""What runs that were stored by earlier releases leave unsaid. These lists never grow."""

from typing import Any

from seqyard.plugin.registry import Source
from seqyard.plugin.task import TASKS, Task

# The tasks that were built in before a run recorded its `sources`, by the run's `replaceable_task`
_TASKS = {False: ("addition", "pairs", "ptb", "sort", "text"), True: ("copy", "parity", "reverse")}
_MODELS = (
    *("act", "attention", "column_transformer", "columns", "lstm_lm"),
    *("pointer", "rnn", "transformer", "transformer_lm"),
)
_FORMER_PARAMS: dict[str, dict[str, Any]] = {"addition": {"carry_share": 0.0}, "text": {"table": False}}
_FORMER_KIND_PARAMS: dict[str, dict[str, Any]] = {
    "classify": {"group_copies": False},
    "tag": {"group_copies": False, "part_length": None},
}


def task_source(name: str, replaceable: bool) -> Source:
    """For a run with no `sources`. A user's file with a built-in file's name then took its place."""
    is_edited = any(e.source == "plugin" and e.origin.file.stem == name for e in TASKS.claims(name))
    return "built-in" if name in _TASKS[replaceable] and not is_edited else "plugin"


def model_source(name: str) -> Source:
    """For a run or a `.keras` file that recorded only the name, which no plugin could then take."""
    return "built-in" if name in _MODELS else "plugin"


def former_params(task: Task) -> dict[str, Any]:
    """The values that a run which lacks these parameters was trained with, where the default now differs."""
    own = _FORMER_PARAMS.get(task.name, {}) if task.source == "built-in" else {}
    of_kind = _FORMER_KIND_PARAMS.get(task.kind.name, {})
    return {name: value for name, value in of_kind.items() if name in task.params.model_fields} | own
