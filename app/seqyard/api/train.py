"""`seqyard.train`."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from os import PathLike
from pathlib import Path

from seqyard.api.resume import require_one_run, require_same_data, require_same_settings
from seqyard.api.run import Run
from seqyard.api.settings import Config, resolve_settings, sources_of
from seqyard.config.layers import Overrides
from seqyard.config.schema import Settings
from seqyard.data.splits import as_entries
from seqyard.errors import InputError
from seqyard.kinds.registry import open_task
from seqyard.plugin.discovery import Paths, as_list, discover
from seqyard.plugin.task import Task
from seqyard.runs.checkpoints import Checkpoints
from seqyard.runs.folder import RunFolder, newest_run, require_unused
from seqyard.startup import load_engine
from seqyard.training.distributed.cluster import Cluster, join_cluster
from seqyard.training.plan import planned


def train(
    task: str | None = None,
    *,
    config: Config = None,
    data: Paths = (),
    run: str | PathLike[str] | None = None,
    steps: int | None = None,
    seed: int | None = None,
    overrides: Overrides = (),
    plugins: Paths = (),
    resume: bool = False,
    quiet: bool = False,
    require_gpu: bool = False,
) -> Run:
    """Trains a task, as `seqyard train` does, and returns the run with its best checkpoint loaded.

    Args:
        task: its name; optional if `config` names it.
        config: a YAML file, the name of a recipe, or a mapping of settings.
        data: folders, files or `SPLIT=FILE` entries.
        run: the folder to create; by default a new one under `./runs`.
        overrides: single settings, as `{"model.units": 32}` or `["model.units=32"]`.
        plugins: files or folders to search as well as the usual places.
        resume: continues `run`, or else the task's newest run under `./runs`, if there is one. Settings
            that are not given are that run's, and only a larger `steps` may differ.
        quiet: shows no progress.
        require_gpu: fails, with the likely cause, where there is no GPU to use.

    Raises:
        InputError: the settings, the data or the plugin are at fault, or the disk is full.
        CheckFailed: an assertion stopped training.
        Interrupted: a signal stopped training, after a checkpoint was saved.
        WorkerLost: with `TF_CONFIG`, another worker has failed.
    """
    flags = {"task": task, "data": as_list(data), "training.steps": steps, "training.seed": seed}
    overrides = overrides if isinstance(overrides, str | Mapping) else list(overrides)
    path = None if run is None else Path(run).expanduser()
    cluster = join_cluster(quiet)
    with cluster.together(), ExitStack() as cleanup:
        discover(plugins)
        if resume and not path:
            path = newest_run(resolve_settings(config, overrides, flags)[0].name)
        stopped = RunFolder(path) if resume and path and RunFolder(path).exists() else None
        if stopped and cluster.is_chief:
            stopped.lock()
            cleanup.callback(stopped.unlock)
        chosen, settings = resolve_settings(config, overrides, flags, stopped.read()[0] if stopped else None)
        return _train(chosen, settings, path, stopped, cluster, quiet, require_gpu, cleanup)


def _train(
    task: Task,
    settings: Settings,
    path: Path | None,
    stopped: RunFolder | None,
    cluster: Cluster,
    quiet: bool,
    needs_gpu: bool,
    cleanup: ExitStack,
) -> Run:
    resumes = stopped is not None and Checkpoints(stopped.checkpoints).exist()
    init_from = None if resumes else settings.training.init_from
    start = RunFolder(Path(init_from).expanduser()) if init_from else None
    stored, known_shapes, tokenizers = parent.read() if (parent := stopped or start) else (None, None, {})
    if stopped and stored and stored.task != settings.task:
        require_same_settings(stopped, stored, settings)
    if stopped:
        stopped.require_task(task)
    if start and known_shapes and known_shapes.kind != task.kind:
        raise InputError(
            f"training.init_from: {start.path} is for {known_shapes.kind}, and this task for {task.kind}."
        )
    sources = sources_of(task, settings)
    open_data = partial(open_task, task, settings, sources, tokenizers)
    data = open_data()
    if path and not stopped and cluster.is_chief:
        require_unused(path)

    # The engine takes seconds to load, so the mistakes that can be caught without it come first.
    load_engine()
    from seqyard.models.registry import resolve_model
    from seqyard.reporting.board import board_reporters
    from seqyard.reporting.terminal import Terminal
    from seqyard.training.distributed.devices import choose_devices
    from seqyard.training.distributed.gpu import require_gpu
    from seqyard.training.initialization import initialise, new_model
    from seqyard.training.loop import Trainer

    if needs_gpu:
        require_gpu()
    devices = choose_devices(settings.training.devices, cluster)
    model_section = resolve_model(settings.model)
    shapes, validation = data.prepare()
    training = planned(settings.training, data, settings.optimizer)
    assert training.steps
    params = data.params.model_dump(mode="json")
    settings = settings.model_copy(
        update={"data": as_entries(sources), "params": params, "model": model_section, "training": training}
    )
    if stopped and stored:
        # A later release may have more options, and the run has them at their defaults.
        own = task.make_params(stored.params, training.batch_size).model_dump(mode="json")
        stored = stored.model_copy(update={"model": resolve_model(stored.model), "params": own})
        require_same_settings(stopped, stored, settings)
        require_same_data(stopped, data, open_data)
    require_one_run(cluster, settings, data, resumes)

    with devices.scope():
        model = new_model(settings, known_shapes or shapes, validation)
    notes = data.notes + ([] if resumes else initialise(model, data, start))
    folder = None
    if cluster.is_chief:
        folder = stopped or RunFolder.create(
            path, settings, model.shapes, data.tokenizers, data.fingerprints, task.replaceable
        )
        cleanup.callback(folder.unlock)
    path = Path(cluster.gather(str(folder.path) if folder else None)[0])
    reporters = board_reporters(folder.tensorboard, settings, str(path)) if folder else []
    if not quiet:
        notes.append(
            f"Training {task.name} with the model {settings.model['name']} "
            f"({model.count_params():,} weights) on {devices}, into {path}"
        )
        reporters.append(Terminal(training.steps, "\n".join(notes)))
    trainer = Trainer(settings, model, data, validation, folder, reporters, devices)
    trainer.run()

    best = cluster.gather(Checkpoints(folder.checkpoints).load_weights(model) if folder else None)[0]
    cluster.share_weights(model)
    result = Run(RunFolder(path), task, settings, model, data.tokenizers, best)
    result.metrics = {"step": trainer.step, **trainer.best}
    result.examples = trainer.examples
    return result
