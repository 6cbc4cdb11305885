"""`seqyard.load`."""

from os import PathLike
from pathlib import Path
from typing import Any

from seqyard.api.run import Run
from seqyard.config.layers import Overrides
from seqyard.errors import InputError, memory_errors
from seqyard.kinds.answer_options import require_options
from seqyard.plugin.adapters import preserved_random_state
from seqyard.plugin.discovery import Paths, discover
from seqyard.runs.assets import load_assets
from seqyard.runs.checkpoints import Which
from seqyard.runs.migrations import with_former_params
from seqyard.runs.settings import changed
from seqyard.runs.stored import StoredRun
from seqyard.serving.model import ExportedModel
from seqyard.serving.stored import export_at, read_manifest
from seqyard.serving.task import task_of
from seqyard.startup import load_engine


@memory_errors()
def load(
    run: str | PathLike[str], *, plugins: Paths = (), checkpoint: Which = "best", overrides: Overrides = ()
) -> Run:
    """Opens a run folder with its `best` or `latest` checkpoint, or an ONNX export, which loads no Keras.

    No code in the folder is run, so a task or model of your own must be found as it was for training. A model
    that no longer gives the outputs that were stored with its checkpoint is refused.
    `overrides` changes `params`, `training` or `decoding` for this `Run` alone. The model computes in
    float32 unless they name `training.precision`.
    """
    if version := export_at(run):
        return _load_export(version, plugins, checkpoint, overrides)
    stored = StoredRun(run)
    discover(plugins)
    task = stored.task()
    assets = stored.assets()
    settings, names_precision = changed(task, stored.settings, overrides)
    load_engine()
    from seqyard.models.building import build_model

    precision = settings.training.precision if names_precision else "float32"
    source = stored.model_source(settings.model["name"])
    with preserved_random_state():  # Keras seeds its initializers from `random`.
        model = build_model(settings.model, stored.manifest.shapes, (), precision, source)
    step = stored.load_weights(model, checkpoint)
    return _checked(Run(stored.folder.path, task, settings, stored.manifest, model, assets, step))


def _load_export(version: Path, plugins: Paths, checkpoint: Which, overrides: Overrides) -> Run:
    manifest = read_manifest(version)
    task = task_of(manifest, plugins)
    settings, names_precision = changed(task, with_former_params(task, manifest.settings), overrides)
    if names_precision or checkpoint != "best":
        fixed = "precision" if names_precision else "checkpoint"
        raise InputError(f"{version} is an export, whose {fixed} was chosen when it was made.")
    assets = load_assets(version, manifest.checksums)
    model: Any = ExportedModel(version, manifest)
    return _checked(Run(version, task, settings, manifest, model, assets, manifest.step))


def _checked(run: Run) -> Run:
    """A server should not start with a threshold that every request would be refused for."""
    if (min_probability := run.settings.decoding.min_probability) is not None:
        require_options(run.predictor(), min_probability)
    return run
