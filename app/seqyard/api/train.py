"""`seqyard.train`."""

import math
import time
import warnings
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from seqyard.api.run import Run
from seqyard.config.layers import Overrides
from seqyard.config.schema import Settings, TrainingSettings
from seqyard.console import print_message
from seqyard.data.reading import stored_rules
from seqyard.data.shapes import Shapes
from seqyard.data.splits import as_entries
from seqyard.errors import InputError, memory_errors
from seqyard.kinds.protocols import EncodesOnce
from seqyard.kinds.registry import open_dataset
from seqyard.plugin.adapters import preserved_random_state
from seqyard.plugin.discovery import Paths, discover
from seqyard.plugin.registry import MODELS
from seqyard.plugin.task import Task
from seqyard.reporting.reporter import Reporter
from seqyard.runs.checkpoints import Checkpoints
from seqyard.runs.fine_tuning import files_of
from seqyard.runs.fitted import save_fitted
from seqyard.runs.folder import FORMAT, Manifest, RunFolder, newest_run, require_unused, require_valid_name
from seqyard.runs.settings import (
    Config,
    Data,
    data_entries,
    name_notices,
    named_task,
    resolve_settings,
    sources_of,
)
from seqyard.runs.source import keep_source
from seqyard.runs.stored import StoredRun
from seqyard.startup import load_engine
from seqyard.training.distributed import choose_devices, join_cluster
from seqyard.training.distributed.cluster import Cluster
from seqyard.training.plan import planned, planned_optimizer
from seqyard.training.refit import CarriedTemperature, held_out
from seqyard.training.resume import require_one_run, require_same_data, require_same_settings


class Watcher(Reporter):
    """Attributes:
    reads_test: whether the test split is looked over for faults and leaks before training.
    """

    reads_test = True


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
    watcher: Watcher | None = None,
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
        refit: trains on the validation data too, and so validates nothing. It sets `training.refit`. A
            classifier is first trained without that data, to calibrate its probabilities.
        watcher: is told of each step and evaluation, and may raise to stop training. A sweep has one.

    Raises:
        InputError: the settings, the data or the plugin are at fault, or the disk is full.
        CheckFailed: an assertion stopped training.
        Interrupted: a signal stopped training, after a checkpoint was saved.
        WorkerLost: with `TF_CONFIG`, another worker has failed.
    """
    if minutes is not None and (steps or not 0 < minutes < math.inf):
        raise InputError(
            "give --steps or --minutes, not both."
            if steps
            else f"--minutes should be above 0; found {minutes}."
        )
    deadline = None if minutes is None else time.monotonic() + 60 * minutes
    overrides = overrides if isinstance(overrides, str | Mapping) else list(overrides)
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
        resumed = _reopened(path, cluster, cleanup) if resume and path else None
        chosen, settings = resolve_settings(config, overrides, flags, resumed)
        job = _Job(chosen, settings, resumed, cluster, watcher or Watcher())
        if path and not resumed and cluster.is_chief:
            require_unused(path)
        load_engine()  # It takes seconds, so the mistakes that can be caught without it have come first.
        job.prepare(require_gpu, quiet, deadline)
        result = job.run(job.open_folder(path, rows, cleanup), quiet)
        if job.has_leak and cluster.is_chief:
            result.metrics |= _overlap(result)
        return result


def _overlap(run: Run) -> dict[str, Any]:
    """How many validation examples were trained on, and the figures for the others."""
    with warnings.catch_warnings(action="ignore"):  # Training has given them.
        values = run.evaluate()
    return {key: values[key] for key in ("trained_on", "unseen_metrics") if key in values}


def _reopened(path: Path, cluster: Cluster, cleanup: ExitStack) -> StoredRun | None:
    """The run at `path`, if there is one. The chief locks it before reading it."""
    folder = RunFolder(path)
    if not folder.exists():
        return None
    if cluster.is_chief:
        folder.lock()
        cleanup.callback(folder.unlock)
    return StoredRun(path)


class _Job:
    """The stages of one call of `train`. Only making it needs no engine."""

    def __init__(
        self, task: Task, settings: Settings, resumed: StoredRun | None, cluster: Cluster, watcher: Watcher
    ) -> None:
        self._watcher = watcher
        self._task, self._settings, self._resumed, self._cluster = task, settings, resumed, cluster
        self._continues = resumed is not None and Checkpoints(resumed.folder.checkpoints).exist()
        init_from = None if self._continues else settings.training.init_from
        self._start = StoredRun(init_from) if init_from else None
        if resumed and resumed.settings.task != settings.task:
            require_same_settings(resumed.folder, resumed.settings, settings)
        if self._start and (kind := self._start.manifest.shapes.kind) != task.kind.name:
            raise InputError(
                f"training.init_from: {init_from} is for {kind}, and this task for {task.kind.name}."
            )
        # The run whose sizes, vocabulary and class of model this one keeps
        self._parent = parent = resumed or self._start
        self._model_source = parent.model_source(settings.model["name"]) if parent else None
        self._sources = sources_of(task, settings)
        tokenizers = parent.tokenizers(task) if parent else {}
        fitted = parent.fitted() if parent else {}
        rules = stored_rules(resumed.manifest.columns) if resumed else None
        self._open_data = partial(open_dataset, task, settings, self._sources, tokenizers, rules, fitted)
        self._data = self._open_data()
        self._data.reads_test = watcher.reads_test
        is_first = settings.pretrained and not (self._continues or self._start)
        self._pretrained = files_of(settings) if is_first else None
        if self._pretrained and not tokenizers:
            self._data.preprocessor.use_tokenizer(self._pretrained.tokenizer(), settings.pretrained_prefix)

    @property
    def has_leak(self) -> bool:
        return "valid" in self._data.leaks

    def prepare(self, needs_gpu: bool, quiet: bool, deadline: float | None) -> None:
        """Reads the data, fills in the settings that depend on it, and builds the model."""
        from seqyard.models.building import models, resolve_model
        from seqyard.training.distributed.gpu import card_notices, require_gpu
        from seqyard.training.initialization import (
            initialise,
            model_section,
            new_model,
            require_outputs,
            start_from,
        )

        if needs_gpu:
            require_gpu()
        data, asked = self._data, self._settings
        self._devices = choose_devices(asked.training.devices, self._cluster)
        for notice in card_notices():
            warnings.warn(notice, stacklevel=1)
        resolve_model(asked.model, self._model_source)  # A mistake in it should not wait for the data.
        if not models().get(asked.model["name"], self._model_source).is_trainable:
            raise InputError(
                "an ensemble cannot be trained. Train its members, and join them with `seqyard ensemble`."
            )
        data.log.is_shown = not quiet
        shapes, self._validation = data.prepare()
        filled_in = {
            "data": as_entries(self._sources),
            "params": data.params.model_dump(mode="json"),
            "model": model_section(asked.model, data, shapes, self._model_source),
            "optimizer": planned_optimizer(asked, data),
            "training": planned(asked, data, self._validation),
        }
        self._settings = settings = asked.model_copy(update=filled_in)
        if self._resumed:
            self._require_unchanged(self._resumed)
        require_one_run(self._cluster, settings, data, self._continues)
        shapes = self._parent.manifest.shapes if self._parent else shapes
        if deadline and not self._resumed:
            if settings.training.refit and shapes.calibrated:  # It trains twice.
                deadline = (time.monotonic() + deadline) / 2
            training = self._fitted_into(deadline, asked, shapes)
            self._settings = settings = settings.model_copy(update={"training": training})
        with self._devices.scope():
            self._model = new_model(settings, shapes, self._validation, self._model_source)
        if self._resumed and self._continues:
            with warnings.catch_warnings(action="ignore"):  # The trainer is about to report any damage.
                self._resumed.load_weights(self._model, "latest")
        else:
            require_outputs(self._model, data, self._validation)
        self._notes = [*name_notices(self._task, settings, self._model_source), *data.report()]
        if self._pretrained:
            self._notes.append(start_from(self._model, self._pretrained, quiet))
        if not self._continues:
            self._notes += initialise(self._model, data, self._start.folder if self._start else None)

    def _fitted_into(self, deadline: float, asked: Settings, shapes: Shapes) -> TrainingSettings:
        """The `training` settings that `--steps` would give, with the steps that end by `deadline`."""
        from seqyard.training.budget import steps_that_fit
        from seqyard.training.initialization import new_model

        if self._cluster.size > 1:
            raise InputError("--minutes is for one host, since each would choose other steps. Give --steps.")
        known = self._settings.training.model_dump(include={"best_metric", "best_is"})

        def plan(steps: int) -> TrainingSettings:
            training = asked.training.model_copy(update={**known, "steps": steps, "epochs": None})
            return planned(asked.model_copy(update={"training": training}), self._data, self._validation)

        with self._devices.scope(), warnings.catch_warnings(action="ignore"):  # The real model gives them.
            model = new_model(self._settings, shapes, self._validation, self._model_source)
        trial = model, self._data, self._validation, self._settings, self._devices
        return plan(steps_that_fit(deadline, *trial, lambda steps: plan(steps).eval_every or steps))

    def open_folder(self, path: Path | None, rows: Path | None, cleanup: ExitStack) -> RunFolder | None:
        """For the chief, a new run folder, or the resumed one in the present format and settings."""
        self._manifest = manifest = Manifest(
            format=FORMAT,
            shapes=self._model.shapes,
            data=self._data.fingerprints,
            columns=self._data.log.columns,
            own_data=self._own_data(rows),
            sources={
                "task": self._task.source,
                "model": MODELS.entry(self._settings.model["name"], self._model_source).source,
            },
        )
        if not self._cluster.is_chief:
            return None
        if self._resumed:
            if rows and manifest.own_data:
                self._resumed.folder.keep_rows(rows)
            save_fitted(self._resumed.folder.path, self._data.fitted)
            keep_source(self._resumed.folder.path, self._task, self._model)
            self._resumed.folder.describe(self._settings, manifest)
            return self._resumed.folder
        folder = RunFolder.create(
            path, self._settings, manifest, self._data.tokenizers, rows, self._data.fitted
        )
        cleanup.callback(folder.unlock)
        keep_source(folder.path, self._task, self._model)
        return folder

    def run(self, folder: RunFolder | None, quiet: bool) -> Run:
        from seqyard.reporting.board import board_reporters
        from seqyard.reporting.terminal import Terminal
        from seqyard.training.loop import Trainer

        task, settings, model, cluster = self._task, self._settings, self._model, self._cluster
        path, metrics = (
            Path(cluster.gather(folder and str(folder.path))[0]),
            task.kind.metrics_for(task, self._data),
        )
        reporters = board_reporters(folder.tensorboard, settings, str(path), metrics) if folder else []
        if not quiet:
            heading = (
                f"Training {task.name} with the model {settings.model['name']} "
                f"({model.count_params():,} weights) on {self._devices}, into {path}"
            )
            reporters.append(
                Terminal(settings.training.steps or 0, "\n".join([*self._notes, heading]), metrics)
            )
        if self._needs_calibration(RunFolder(path)):
            reporters.append(CarriedTemperature(model, self._held_out_temperature(RunFolder(path), quiet)))
        self._encode_once()
        trainer = Trainer(
            settings, model, self._data, self._validation, folder, [*reporters, self._watcher], self._devices
        )
        trainer.run()
        best = cluster.gather(folder and Checkpoints(folder.checkpoints).load_weights(model))[0]
        cluster.share_weights(model)
        result = Run(
            path,
            task,
            RunFolder(path).located(settings, self._manifest),
            self._manifest,
            model,
            self._data.tokenizers,
            best,
            self._data.fitted,
        )
        result.metrics, result.examples = {"step": trainer.step, **trainer.best}, trainer.examples
        if task.kind.fine_tuning and self._data.defaults(settings.model).suggests_pretrained:
            result.suggested_model = next(iter(task.kind.fine_tuning.values())).example
        if cluster.is_chief and (shortfall := metrics.shortfall(trainer.best, settings.training.best_metric)):
            warnings.warn(shortfall, stacklevel=1)
        return result

    def _needs_calibration(self, folder: RunFolder) -> bool:
        """A refit that an earlier release began has no first training, and goes on without one."""
        training = self._settings.training
        if not (training.refit and self._model.shapes.calibrated):
            return False
        if not self._continues:
            return True
        is_finished = Checkpoints(folder.checkpoints).steps().get("latest") == training.steps
        return folder.calibration.exists() and not is_finished

    def _held_out_temperature(self, folder: RunFolder, quiet: bool) -> float:
        """Starts or resumes the first training of a refit."""
        from seqyard.backend import graphs_released

        if not quiet:
            print_message(
                "Refit: first a training without the validation data, to calibrate probabilities on it"
            )
        cluster, watcher = self._cluster, Watcher()
        watcher.reads_test = False
        with preserved_random_state(), graphs_released(), ExitStack() as cleanup:
            resumed = _reopened(folder.calibration, cluster, cleanup)
            first = _Job(self._task, held_out(self._settings), resumed, cluster, watcher)
            first.prepare(False, quiet, None)
            own = first.open_folder(folder.calibration, None, cleanup)
            model = first.run(own, quiet).model
            if own:
                Checkpoints(own.checkpoints).load_weights(model, "latest")
            return float(cluster.gather(model.temperature.numpy().item())[0])

    def _encode_once(self) -> None:
        from seqyard.models.compiling import compile_for, to_compile

        if isinstance(self._data, EncodesOnce) and (encoder := self._model.unchanging_part()):
            encode = compile_for(self._model, encoder, any_length=True)
            self._validation = self._data.encode_once(
                lambda b: encode(dict(to_compile(self._model, b).x)), self._validation
            )

    def _own_data(self, rows: Path | None) -> dict[str, str]:
        """The file of each split that has just been given as rows, or that the resumed run already holds."""
        places = [
            rows,
            *([self._resumed.folder.data] if self._resumed and self._resumed.manifest.own_data else []),
        ]
        return {
            split: Path(paths[0]).name
            for split, paths in self._sources.items()
            if Path(paths[0]).parent in places
        }

    def _require_unchanged(self, run: StoredRun) -> None:
        from seqyard.models.building import resolve_model

        # A later release may have more options, and the run has them at their defaults.
        params = self._task.make_params(run.settings.params, 1).model_dump(mode="json")
        model = resolve_model(run.settings.model, run.model_source(run.settings.model["name"]))
        require_same_settings(
            run.folder, run.settings.model_copy(update={"model": model, "params": params}), self._settings
        )
        require_same_data(run, self._data, self._open_data)
