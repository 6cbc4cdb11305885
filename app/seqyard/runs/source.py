"""`source/`: copies of the plugins that a run was trained with. They are for people, and are never run."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from shutil import copyfile
from types import ModuleType
from typing import Any

from seqyard.errors import InputError
from seqyard.models.protocols import HasMixers
from seqyard.plugin.discovery import PACKAGE
from seqyard.plugin.registry import MODELS, Origin
from seqyard.plugin.task import Task
from seqyard.runs.files import write_atomically

_FOLDER = "source"


def keep_source(run: Path, task: Task, model: Any, others: Sequence[Origin] = ()) -> None:
    """`others` are those of the optimizer and the callbacks."""
    try:
        for name, file in _files(task, model, others).items():
            (run / _FOLDER).mkdir(exist_ok=True)
            write_atomically(run / _FOLDER / name, partial(copyfile, file))
    except OSError as error:
        raise InputError(f"cannot write to {run}: {error.strerror}.") from None


def edited_source(run: Path, task: Task, model: Any) -> list[tuple[Path, Path]]:
    """Each plugin file that differs from the run's copy, with that copy."""
    both = ((file, run / _FOLDER / name) for name, file in _files(task, model).items())
    return [(file, copy) for file, copy in both if copy.is_file() and copy.read_bytes() != file.read_bytes()]


def origins_of(task: Task, model: Any) -> list[Origin]:
    """Where the code stands that a run needs in order to answer."""
    return [task.origin, *_model_origins(model)]


def _files(task: Task, model: Any, others: Sequence[Origin] = ()) -> dict[str, Path]:
    """The user's files that register the parts of a run, and the plugin files that they import from."""
    origins = [origin for origin in (*origins_of(task, model), *others) if not origin.is_built_in]
    files = dict.fromkeys(origin.file for origin in origins)
    modules = [origin.module for origin in origins if origin.module in sys.modules]
    for module in modules:  # The list grows.
        for value in list(vars(sys.modules[module]).values()):
            name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
            is_plugin = isinstance(name, str) and name.startswith(f"{PACKAGE}.") and name in sys.modules
            if is_plugin and name not in (*modules, f"{PACKAGE}.registry"):
                modules.append(str(name))
                files[Path(str(sys.modules[str(name)].__file__)).resolve()] = None
    counts, named = Counter[str](), {}
    for file in filter(Path.is_file, files):  # A notebook's cell has no file.
        counts[file.name] += 1
        named[f"{file.name}.txt" if counts[file.name] == 1 else f"{file.name}.{counts[file.name]}.txt"] = file
    return named


def _model_origins(model: Any) -> list[Origin]:
    """Of the model and its mixers, or of an ensemble's members."""
    built = json.loads(model.built_from)
    if (built["model"]["name"], built["source"]) == ("ensemble", "built-in"):
        return [origin for member in model.members for origin in _model_origins(member)]
    mixers = model.mixer_entries() if isinstance(model, HasMixers) else []
    return [entry.origin for entry in (MODELS.entry(built["model"]["name"], built["source"]), *mixers)]
