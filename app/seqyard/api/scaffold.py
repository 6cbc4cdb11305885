"""`seqyard new`."""

import re
from pathlib import Path

from seqyard.errors import InputError
from seqyard.kinds.registry import KINDS
from seqyard.plugin.discovery import Paths, discover
from seqyard.plugin.registry import MIXERS
from seqyard.plugin.task import TASKS
from seqyard.templates import template


def write_plugin(name: str, kind: str = "examples", plugins: Paths = ()) -> Path:
    """Writes `plugins/<name>.py`, and never over another file."""
    if not re.fullmatch(r"[^\W_][\w-]{0,99}", name) or name == "registry":
        raise InputError(
            "the name should be letters, digits, '_' and '-', begin with a letter or a digit, and not be "
            f"'registry'; found {name!r}."
        )
    path = Path("plugins", f"{name}.py")
    discover(plugins)
    noun, known = ("mixer", MIXERS) if kind == "mixer" else ("task", TASKS)
    for taken in known.claims(name):
        if taken.source == "plugin":
            raise InputError(
                f"the {noun} '{name}' already exists, in {taken.origin.file}. Choose another name."
            )
    source = template(kind if kind == "mixer" else KINDS.get(kind).name, name)
    try:
        path.parent.mkdir(exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(source)
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}.") from None
    return path
