"""`seqyard.train`."""

import math
import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from seqyard.api.run import Run
from seqyard.config.layers import Overrides
from seqyard.errors import InputError, memory_errors
from seqyard.plugin.adapters import preserved_random_state
from seqyard.plugin.discovery import Paths, discover
from seqyard.runs.assets import Assets
from seqyard.runs.folder import RunFolder, newest_run, require_unused, require_valid_name
from seqyard.runs.settings import (
    Config,
    Data,
    data_entries,
    named_task,
    resolve_settings,
)
from seqyard.spelling import option
from seqyard.startup import load_engine
from seqyard.training.distributed import join_cluster
from seqyard.training.setup import Setup, reopened


def train(
    task: str | None = None,
    *,
    config: Config = None,
    data: Data = (),
    run: str | PathLike[str] | None = None,
    steps: int | None = None,
    seed: int | None = None,
    overrides: Overrides = (),
    plugins: Paths = (),
    resume: bool = False,
    quiet: bool = False,
    require_gpu: bool = False,
    pretrained: str | PathLike[str] | None = None,
    minutes: float | None = None,
    refit: bool = False,
    callbacks: Sequence[Any] | None = None,
) -> Run:
    """Trains a task, as `seqyard train` does, and returns the run with its best checkpoint loaded.

    Args:
        task: its name; optional if `config` names it.
        config: a YAML file, the name of a recipe, or a mapping of settings.
        data: folders, files or `SPLIT=FILE` entries. Or a list of rows, a pandas or polars frame, or a
            mapping of splits to those; the run keeps a copy of them.
        run: the folder to create; by default a new one under `./runs`.
        overrides: single settings, as `{"model.units": 32}` or `["model.units=32"]`.
        plugins: files or folders to search as well as the usual places.
        resume: continues `run`, or else the task's newest run under `./runs`, if there is one. Settings
            that are not given are that run's, and only a larger `steps` may differ.
        quiet: shows no progress.
        require_gpu: fails, with the likely cause, where there is no GPU to use.
        pretrained: a model to start from, by its name on huggingface.co or as a folder.
        minutes: chooses `steps` so that this call takes about so long. A resumed run keeps its own.
        refit: trains on the validation data too, as a forecast does by default. It sets `training.refit`.
            A classifier or a forecast is first trained without that data, to be calibrated and scored.
        callbacks: Keras callbacks. Their epoch is the steps between two validations. See docs/loop.md.

    Raises:
        InputError: the settings, the data or the plugin are at fault, or the disk is full.
        CheckFailed: an assertion stopped training.
        Interrupted: a signal stopped training, after a checkpoint was saved.
        WorkerLost: with `TF_CONFIG`, another worker has failed.
    """
    if minutes is not None and (steps or not 0 < minutes < math.inf):
        raise InputError(
            f"give {option('steps')} or {option('minutes')}, not both."
            if steps
            else f"{option('minutes')} should be above 0; found {minutes}."
        )
    deadline = None if minutes is None else time.monotonic() + 60 * minutes
    overrides = overrides if isinstance(overrides, str | Mapping) else list(overrides)
    callbacks = (
        list(callbacks) if isinstance(callbacks, Iterable) else [] if callbacks is None else [callbacks]
    )
    path = None if run is None else Path(run).expanduser()
    if path:
        require_valid_name(path)
    cluster = join_cluster(quiet)
    with cluster.together(), memory_errors(), preserved_random_state(), ExitStack() as cleanup:
        entries, rows = cleanup.enter_context(data_entries(data))
        flags = {"task": task, "data": entries, "training.steps": steps, "training.seed": seed}
        flags["pretrained"] = None if pretrained is None else fspath(pretrained)
        flags["training.refit"] = refit or None
        discover(plugins)
        if resume and not path:
            path = newest_run(named_task(config, overrides, flags).name)
        resumed = reopened(path, cluster, cleanup) if resume and path else None
        chosen, settings = resolve_settings(config, overrides, flags, resumed)
        setup = Setup(chosen, settings, resumed, callbacks)
        if path and not resumed and cluster.is_chief:
            require_unused(path)
        load_engine()  # It takes seconds, so the mistakes that can be caught without it have come first.
        from seqyard.training.job import Job

        job = Job(setup, cluster, quiet, require_gpu, deadline)
        trained = job.train(job.open_folder(path, rows, cleanup))
        located = RunFolder(trained.path).located(job.settings, job.manifest)
        assets = Assets(setup.data.tokenizers, setup.data.fitted)
        result = Run(trained.path, chosen, located, job.manifest, job.model, assets, trained.best_step)
        result.metrics, result.examples = trained.metrics, trained.examples
        result.stopped_by = trained.stopped_by
        if chosen.kind.fine_tuning and setup.data.defaults(job.settings.model).suggests_pretrained:
            result.suggested_model = next(iter(chosen.kind.fine_tuning.values())).example
        if "valid" in setup.data.leaks and cluster.is_chief:
            result.metrics |= _overlap(result)
        return result


def _overlap(run: Run) -> dict[str, Any]:
    """How many validation examples were trained on, and the figures for the others."""
    with warnings.catch_warnings(action="ignore"):  # Training has given them.
        values = run.evaluate(interval=False)
    return {key: values[key] for key in ("trained_on", "unseen_metrics") if key in values}
