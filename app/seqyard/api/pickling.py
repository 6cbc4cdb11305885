"""A `Run` in a pickle. It holds the weights, so the run's folder is not needed again.

As pickle does with any class, it names a plugin's code and does not copy it.
"""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from seqyard.kinds.registry import for_model, of_kind
from seqyard.plugin.adapters import preserved_random_state
from seqyard.plugin.discovery import PACKAGE, discover
from seqyard.plugin.registry import Origin
from seqyard.plugin.task import TASKS
from seqyard.runs.loaded import LoadedRun
from seqyard.runs.source import origins_of
from seqyard.serving.model import ExportedModel
from seqyard.serving.stored import ExportManifest, read_manifest
from seqyard.serving.task import task_of
from seqyard.startup import load_engine

_PLAIN = ("path", "settings", "manifest", "assets", "step")


class _UnpickledExport(ExportedModel):
    """Its files are on disk only while onnxruntime reads them."""

    def __init__(self, files: dict[str, bytes], manifest: ExportManifest) -> None:
        self.files = files
        with TemporaryDirectory() as folder:
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            super().__init__(Path(folder), manifest)
            self.load_graphs()


def packed(run: LoadedRun) -> dict[str, Any]:
    """The run's parts, as values that can be pickled."""
    parts = {name: getattr(run, name) for name in _PLAIN}
    if run.is_export:
        return parts | {"origins": [run.task.origin], "files": _files_of(run)}
    from seqyard.models.base import SequenceModel

    return parts | {
        "origins": origins_of(run.task, run.model),
        "task_source": run.task.source,
        "config": SequenceModel.get_config(run.model),  # A plugin's model may have another of its own.
        "weights": run.model.get_weights(),
    }


def unpacked(run_class: type[LoadedRun], parts: dict[str, Any]) -> LoadedRun:
    path, settings, manifest, assets, step = (parts[name] for name in _PLAIN)
    model: Any
    if "files" in parts:
        model = _UnpickledExport(parts["files"], manifest)
        task = task_of(manifest, _find_plugins(parts["origins"]) if manifest.needs_plugin else ())
        return run_class(path, task, settings, manifest, model, assets, step)
    discover(_find_plugins(parts["origins"]))
    task = for_model(of_kind(TASKS.get(settings.task, parts["task_source"]), manifest.shapes.kind), settings)
    load_engine()
    from seqyard.models.base import SequenceModel

    with preserved_random_state():
        model = SequenceModel.from_config(parts["config"])
    model.set_weights(parts["weights"])
    return run_class(path, task, settings, manifest, model, assets, step)


def _files_of(export: LoadedRun) -> dict[str, bytes]:
    model: Any = export.model
    if isinstance(model, _UnpickledExport):
        return model.files
    return {name: (export.path / name).read_bytes() for name in read_manifest(export.path).graph_checksums}


def _find_plugins(origins: Sequence[Origin]) -> list[Path]:
    """Imports the ordinary modules among them, and returns the plugin files that are still there."""
    files = []
    for origin in origins:
        if origin.module.startswith(f"{PACKAGE}."):
            files += [origin.file] if origin.file.is_file() and not origin.is_built_in else []
        elif origin.source != "built-in":
            import_module(origin.module)
    return files
