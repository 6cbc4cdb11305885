"""How a message names an option: as a flag within a command, and otherwise as Python's argument.

No message outside `cli` spells a flag itself. It calls one of these when it is raised, not at import.
"""

import json
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

_FLAGS = {"overrides": "set", "table": "input"}  # The others have their argument's name.
_commands_running = 0  # Not a context variable, since a command's other threads raise errors too
_OPTION_FOR: ContextVar[Mapping[str, str] | None] = ContextVar("option_for", default=None)


@contextmanager
def as_flags() -> Iterator[None]:
    """Around a command."""
    global _commands_running
    _commands_running += 1
    try:
        yield
    finally:
        _commands_running -= 1


@contextmanager
def options_for_settings(options: Mapping[str, str]) -> Iterator[None]:
    """Around a call that has its own option for some settings, as in `{"params.source": "column"}`."""
    token = _OPTION_FOR.set(options)
    try:
        yield
    finally:
        _OPTION_FOR.reset(token)


def option(name: str, value: Any = None, *, metavar: str = "") -> str:
    """`--format onnx` or `format='onnx'`; for True, `--resume` or `resume=True`; or only the name."""
    if not _commands_running:
        return f"`{name}`" if value is None else f"{name}={value!r}"
    flag = "--" + _FLAGS.get(name, name).replace("_", "-")
    return flag if value is True else f"{flag} {metavar if value is None else value}".rstrip()


def split_option(*splits: str, path: str | Path | None = None) -> str:
    """`--data valid=FILE` or `data={'valid': FILE}`."""
    if _commands_running:
        return " ".join("--data " + shlex.quote(f"{split}={path or 'FILE'}") for split in splits)
    return "data={" + ", ".join(f"{split!r}: {repr(str(path)) if path else 'FILE'}" for split in splits) + "}"


def set_option(values: Mapping[str, Any]) -> str:
    """`--set model.units=32` or `overrides={'model.units': 32}`."""
    own = _OPTION_FOR.get() or {}
    if _commands_running:
        flags = {key: option(own[key]) if key in own else f"--set {key}" for key in values}
        return " ".join(f"{flags[key]}={shlex.quote(_typed(value))}" for key, value in values.items())
    others = {key: value for key, value in values.items() if key not in own}
    arguments = [option(own[key], value) for key, value in values.items() if key in own]
    return ", ".join([*arguments, option("overrides", others)] if others else arguments)


def setting_name(key: str) -> str:
    """The key itself, unless it stands for an option. Sweeps and benchmarks store theirs as `--seeds`."""
    name = key[2:] if key.startswith("--") else (_OPTION_FOR.get() or {}).get(key)
    return option(name) if name else key


def _typed(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_typed, value))}]"
    return value if isinstance(value, str) and value.isprintable() else json.dumps(value)
