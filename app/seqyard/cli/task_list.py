"""What `seqyard tasks` prints."""

import json
import textwrap

from seqyard.api.settings import resolve_settings
from seqyard.errors import InputError
from seqyard.tasks.discovery import discover
from seqyard.tasks.registry import TASKS


def print_tasks(plugins: list[str]) -> None:
    """Each task with its parameters as its recipe sets them. Faults are raised after the rest is listed."""
    discover(plugins)
    width = max(map(len, TASKS.names()), default=0) + 2
    faults = []
    for name in TASKS.names():
        try:
            task, settings = resolve_settings(None, (), {"task": name})
        except InputError as error:
            faults.append(str(error))
            continue
        defaults = {
            key: "?" if f.is_required() else f.get_default(call_default_factory=True)
            for key, f in task.params.model_fields.items()
        }
        params = " ".join(f"{key}={_shown(value)}" for key, value in (defaults | settings.params).items())
        print(f"{name:<{width}}{task.summary}".rstrip())
        for line in [
            *textwrap.wrap(params, 100 - width, break_long_words=False, break_on_hyphens=False),
            str(task.origin.file),
        ]:
            print(" " * width + line)
    if faults:
        raise InputError("\n".join(faults))


def _shown(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str, separators=(",", ":"))
