"""Rules that hold for the names which were built in when run format 2 came. Their lists never grow."""

from typing import Any

from seqyard.plugin.registry import Source
from seqyard.plugin.task import TASKS, Task

# A user's file of one of these names is taken for an edited copy, and keeps the built-in task's recipe.
KEEP_THEIR_RECIPE = ("addition", "pairs", "ptb", "sort", "text")
_WERE_REPLACEABLE = ("copy", "parity", "reverse")
REPLACED_BY_FILE_NAME = KEEP_THEIR_RECIPE + _WERE_REPLACEABLE

_MODELS = (
    *("act", "attention", "column_transformer", "columns", "lstm_lm"),
    *("pointer", "rnn", "transformer", "transformer_lm"),
)
_FORMER_PARAMS: dict[str, dict[str, Any]] = {"addition": {"carry_share": 0.0}, "text": {"table": False}}


def task_source(name: str, replaceable: bool) -> Source:
    """For a run that recorded only whether its task was replaceable."""
    own: Source = "replaceable" if replaceable else "plugin"
    is_edited = any(entry.source == own and entry.origin.file.stem == name for entry in TASKS.claims(name))
    was_built_in = name in (_WERE_REPLACEABLE if replaceable else KEEP_THEIR_RECIPE)
    return "built-in" if was_built_in and not is_edited else own


def model_source(name: str) -> Source:
    """For a run or a `.keras` file that recorded only the name, which no plugin could then take."""
    return "built-in" if name in _MODELS else "plugin"


def former_params(task: Task) -> dict[str, Any]:
    """The values that a run which lacks these parameters was trained with, where the default now differs."""
    return dict(_FORMER_PARAMS.get(task.name, {})) if task.source == "built-in" else {}
