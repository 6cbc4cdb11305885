"""Importing plugins: the built-in ones, `./plugins`, `SEQYARD_PLUGINS`, `--plugins` and entry points."""

import os
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches, metadata, util
from pathlib import Path

from seqyard.errors import InputError
from seqyard.plugin.adapters import tf1_advice
from seqyard.plugin.registry import BUILT_IN_TASKS, PLUGINS, Registry, is_built_in_task
from seqyard.plugin.task import TASKS
from seqyard.spelling import option
from seqyard.startup import quiet_imports

PACKAGE = "seqyard.plugins"
_BUILT_IN = f"{PACKAGE}._built_in_"  # So that a user's `from .text import ...` finds the user's own file
_imported_sources: dict[str, bytes] = {}  # Of the built-in tasks
Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def as_list(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def discover(paths: Paths = ()) -> None:
    """Imports users' plugins afresh, so an edit takes effect and a path no longer given leaves nothing.

    A plugin that fails is reported as a warning and registers nothing.
    """
    from_environment = filter(None, os.environ.get("SEQYARD_PLUGINS", "").split(os.pathsep))
    given = [Path(path).expanduser() for path in [*from_environment, *as_list(paths)]]
    for path in given:
        if not path.is_dir() and not (path.is_file() and path.suffix == ".py"):
            raise InputError(f"{option('plugins', str(path))}: there is no such folder or .py file.")
    places = [path.resolve() for path in [PLUGINS, Path("plugins"), *given] if path.exists()]

    _reset_package(places)
    with quiet_imports():
        for name in BUILT_IN_TASKS:
            discover_built_in(name)
        for file in _plugin_files(places):
            with _reported(str(file), file):
                _import_file(file, f"{PACKAGE}.{file.stem.replace('.', '_')}")
        for entry in metadata.entry_points(group=PACKAGE):
            with _reported(f"{entry.name} ({entry.value})", None):
                entry.load()


def discover_built_in(name: str) -> None:
    """Imports it again only if it has been edited or forgotten."""
    if name not in BUILT_IN_TASKS:
        return
    file, module = PLUGINS / f"{name}.py", _BUILT_IN + name
    source = file.read_bytes()
    if _imported_sources.get(name) != source or all(e.origin.module != module for e in TASKS.claims(name)):
        _forget(lambda other: other == module)
        _import_file(file, module)
        _imported_sources[name] = source


def _forget(is_unwanted: Callable[[str], bool]) -> None:
    """Drops modules by their names, with all that they have registered."""
    Registry.forget(lambda origin: is_unwanted(origin.module))
    for name in filter(is_unwanted, list(sys.modules)):
        vars(import_module(PACKAGE)).pop(name.removeprefix(f"{PACKAGE}."), None)
        del sys.modules[name]


def _reset_package(places: list[Path]) -> None:
    package = import_module(PACKAGE)
    # Imported before users' folders join the package, so that a TF1 project's own registry.py is passed over.
    shim = import_module(f"{PACKAGE}.registry").__name__
    _forget(lambda name: name.startswith(f"{PACKAGE}.") and not name.startswith(_BUILT_IN) and name != shim)
    folders = [place if place.is_dir() else place.parent for place in reversed(places)]
    package.__path__ = [str(folder) for folder in dict.fromkeys(folders)]
    invalidate_caches()


def _plugin_files(places: list[Path]) -> list[Path]:
    """Each of the users' files once."""
    files: dict[Path, Path] = {}
    for place in places:
        for file in sorted(place.glob("[!_.]*.py")) if place.is_dir() else [place]:
            if file.name != "registry.py" and not is_built_in_task(file):
                files[file.resolve()] = file
    return list(files.values())


def _import_file(file: Path, name: str) -> None:
    while name in sys.modules:
        if sys.modules[name].__file__ == str(file):
            return  # Another plugin has imported it.
        name += "_"
    spec = util.spec_from_file_location(name, file)
    assert spec and spec.loader
    sys.modules[name] = module = util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


@contextmanager
def _reported(plugin: str, file: Path | None) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        # The top-level statements that were running, from the plugin's own to that of a module it imports.
        running = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
        failed = {Path(frame.filename).resolve() for frame in running}
        if file and file.stem in BUILT_IN_TASKS:  # The built-in task must not train in its place.
            failed.add(PLUGINS / file.name)
        Registry.forget(lambda origin: origin.file in failed)
        cause = f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}"
        cause = tf1_advice(error) or cause
        warnings.warn(f"the plugin {plugin} failed to import{_place(error, file)}: {cause}", stacklevel=1)


def _place(error: BaseException, file: Path | None) -> str:
    """The last line of the plugin's own file that ran, or the line with the syntax error."""
    frames = traceback.extract_tb(error.__traceback__)
    own = str(file) if file else next((f.filename for f in frames if f.name == "<module>"), None)
    places = [(frame.filename, frame.lineno) for frame in frames if frame.filename == own]
    if isinstance(error, SyntaxError) and error.filename:
        places.append((error.filename, error.lineno))
    return f" at {places[-1][0]}:{places[-1][1]}" if places else ""
