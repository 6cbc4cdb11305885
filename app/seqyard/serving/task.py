"""Finding the task of an ONNX export."""

from pydantic import create_model

from seqyard.kinds.registry import KINDS, for_model, of_kind
from seqyard.plugin.discovery import Paths, discover, discover_built_in
from seqyard.plugin.params import TableParams
from seqyard.plugin.registry import Origin
from seqyard.plugin.task import TASKS, Task
from seqyard.serving.stored import ExportManifest


def task_of(manifest: ExportManifest, plugins: Paths) -> Task:
    """It imports as little as it can, since a plugin may import TensorFlow or be on another machine."""
    name, source = manifest.settings.task, manifest.sources["task"]
    if source == "built-in":
        discover_built_in(name)
    elif manifest.needs_plugin:
        discover(plugins)
    else:
        kind = KINDS.get(manifest.shapes.kind, "built-in")
        params = create_model("Params", __base__=(TableParams, kind.params))
        task = Task(name, "", Origin.of_caller(), source, kind, None, params, objective=manifest.objective)
        return for_model(task, manifest.settings)
    return for_model(of_kind(TASKS.get(name, source), manifest.shapes.kind), manifest.settings)
