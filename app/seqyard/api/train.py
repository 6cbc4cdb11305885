"""`seqyard.train`."""

from contextlib import ExitStack
from os import PathLike
from pathlib import Path

from seqyard.api.run import Run
from seqyard.api.settings import Config, resolve_settings
from seqyard.config.layers import Overrides
from seqyard.errors import InputError
from seqyard.runs.checkpoints import Checkpoints
from seqyard.runs.folder import RunFolder, require_unused
from seqyard.startup import load_engine
from seqyard.tasks.discovery import Paths, as_list, discover
from seqyard.tasks.kinds import open_task
from seqyard.tasks.sources import as_entries, find_sources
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
    quiet: bool = False,
) -> Run:
    """Trains a task, as `seqyard train` does, and returns the run with its best checkpoint loaded.

    Args:
        task: its name; optional if `config` names it.
        config: a YAML file, the name of a recipe, or a mapping of settings.
        data: folders, files or `SPLIT=FILE` entries.
        run: the folder to create; by default a new one under `./runs`.
        overrides: single settings, as `{"model.units": 32}` or `["model.units=32"]`.
        plugins: files or folders to search as well as the usual places.
        quiet: shows no progress.

    Raises:
        InputError: the settings, the data or the plugin are at fault.
        CheckFailed: an assertion stopped training.
        Interrupted: a signal stopped training, after a checkpoint was saved.
    """
    discover(plugins)
    flags = {"task": task, "data": as_list(data), "training.steps": steps, "training.seed": seed}
    chosen, settings = resolve_settings(config, overrides, flags)
    sources = find_sources(settings.data, None if chosen.kind == "examples" else "train", chosen.files)
    start = RunFolder(Path(settings.training.init_from).expanduser()) if settings.training.init_from else None
    _, start_shapes, tokenizers = start.read() if start else (None, None, {})
    if start and start_shapes and start_shapes.kind != chosen.kind:
        raise InputError(
            f"training.init_from: {start.path} is for {start_shapes.kind}, and this task for {chosen.kind}."
        )
    task_data = open_task(chosen, settings, sources, tokenizers)
    path = None if run is None else Path(run).expanduser()
    if path:
        require_unused(path)

    # The engine takes seconds to load, so the mistakes that can be caught without it come first.
    load_engine()
    import keras

    from seqyard.models.registry import build_model, resolve_model
    from seqyard.ops.backend import device_name
    from seqyard.reporting.board import Board
    from seqyard.reporting.reporter import Reporter
    from seqyard.reporting.terminal import Terminal
    from seqyard.training.loop import Trainer
    from seqyard.training.pretrained import load_embeddings

    model_section = resolve_model(settings.model)
    shapes, validation = task_data.prepare()
    training = planned(settings, task_data)
    assert training.steps
    params = task_data.params.model_dump(mode="json")
    settings = settings.model_copy(
        update={"data": as_entries(sources), "params": params, "model": model_section, "training": training}
    )

    keras.utils.set_random_seed(training.seed)
    model = build_model(settings.model, start_shapes or shapes, validation)
    notes = task_data.notes
    if start:
        step = Checkpoints(start.checkpoints).load_weights(model)
        notes.append(
            f"Starting from step {step} of {start.path}" + (", with its vocabulary" if tokenizers else "")
        )
    elif (counts := task_data.class_counts()) is not None:
        model.prime(counts)
    notes += load_embeddings(model, task_data.tokenizers, training.embeddings)

    folder = RunFolder.create(path, settings, model.shapes, task_data.tokenizers)
    notes.append(
        f"Training {chosen.name} with the model {settings.model['name']} ({model.count_params():,} weights) "
        f"on the {device_name()}, into {folder.path}"
    )
    reporters: list[Reporter] = [Board(folder.tensorboard)]
    if not quiet:
        reporters.append(Terminal(training.steps, "\n".join(notes)))
    with ExitStack() as stack:
        trainer = Trainer(
            settings, model, task_data, validation, folder, list(map(stack.enter_context, reporters))
        )
        trainer.run()
    result = Run(folder, chosen, settings, model, task_data.tokenizers, "best")
    result.metrics = {"step": trainer.step, **trainer.best}
    result.examples = trainer.examples
    return result
