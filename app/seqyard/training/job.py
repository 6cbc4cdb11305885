"""One training, from reading the data to loading the best checkpoint."""

import time
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from seqyard.backend import graphs_released
from seqyard.config.schema import Settings, TrainingSettings
from seqyard.console import print_message
from seqyard.data.shapes import Shapes
from seqyard.data.splits import as_entries
from seqyard.errors import BelowBaseline, InputError
from seqyard.kinds.answer_options import require_options
from seqyard.kinds.predictor import WorkedExample
from seqyard.kinds.protocols import ADDED, EncodesOnce
from seqyard.models.building import models, resolve_model
from seqyard.models.compiling import compile_for, to_compile
from seqyard.models.ensemble import Ensemble
from seqyard.models.protocols import HasFrozenEncoder, HasMeasures
from seqyard.plugin.adapters import preserved_random_state
from seqyard.plugin.callbacks import CALLBACKS, named_callbacks
from seqyard.plugin.optimizers import build_optimizer, optimizers, resolve_optimizer
from seqyard.plugin.registry import MODELS
from seqyard.reporting.board import board_reporters
from seqyard.reporting.terminal import Terminal
from seqyard.runs.assets import Assets, save_assets
from seqyard.runs.checkpoints import Checkpoints
from seqyard.runs.folder import FORMAT, Manifest, RunFolder
from seqyard.runs.probe import Prober
from seqyard.runs.settings import name_notices
from seqyard.runs.source import keep_source
from seqyard.runs.stored import StoredRun
from seqyard.spelling import option
from seqyard.training.budget import steps_that_fit
from seqyard.training.callback_checks import prepare_monitors, require_supported
from seqyard.training.distributed.choice import choose_devices
from seqyard.training.distributed.cluster import Cluster
from seqyard.training.distributed.gpu import card_notices, require_gpu
from seqyard.training.earlier_weights import grown_shapes
from seqyard.training.initialization import initialise, model_section, new_model, require_outputs, start_from
from seqyard.training.loop import Trainer
from seqyard.training.plan import planned, planned_optimizer
from seqyard.training.precision import with_chosen_precision
from seqyard.training.refit import CarriedCalibration, calibration_of, held_out
from seqyard.training.resume import require_one_run, require_same_data, require_same_settings
from seqyard.training.setup import Setup, as_trial, reopened


class Trained(NamedTuple):
    path: Path
    best_step: int
    metrics: dict[str, Any]
    examples: list[WorkedExample]
    stopped_by: str | None


class Job:
    """Making one reads the data, fills in the settings that depend on it, and builds the model."""

    def __init__(
        self,
        setup: Setup,
        cluster: Cluster,
        quiet: bool,
        needs_gpu: bool = False,
        deadline: float | None = None,
    ) -> None:
        self._setup, self._data, self._cluster, self._quiet = setup, setup.data, cluster, quiet
        if needs_gpu:
            require_gpu()
        data, asked = setup.data, setup.settings
        self._devices = choose_devices(asked.training.devices, cluster)
        for notice in card_notices():
            warnings.warn(notice, stacklevel=1)
        resolve_model(asked.model, setup.model_source)  # A mistake in it should not wait for the data.
        if models().get(asked.model["name"], setup.model_source) is Ensemble:
            raise InputError(
                "an ensemble cannot be trained. Train its members, and join them with `seqyard ensemble`."
            )
        source = setup.resumed.optimizer_source(asked) if setup.resumed else None
        self._optimizer = optimizers().entry(asked.optimizer.name, source)
        build_optimizer(asked.optimizer, source)  # Nor should one in these.
        self._callbacks = [*named_callbacks(asked.training.callbacks), *setup.callbacks]
        require_supported(self._callbacks)
        data.log.is_shown = not quiet
        shapes, self._validation = data.prepare()
        section = model_section(asked.model, data, shapes, setup.model_source)
        filled_in = {
            "data": as_entries(setup.sources),
            "params": data.params.model_dump(mode="json"),
            "model": section,
            "optimizer": planned_optimizer(asked, data, section),
            "training": planned(asked, data, self._validation),
        }
        self.settings = settings = asked.model_copy(update=filled_in)
        if setup.resumed:
            self._require_unchanged(setup.resumed)
        require_one_run(cluster, settings, data, setup.continues)
        if setup.parent:
            earlier = setup.parent.manifest.shapes
            shapes = grown_shapes(earlier, shapes) if ADDED in data.fitted else earlier
        if deadline and not setup.resumed:
            if settings.training.refit and shapes.calibrated:  # It trains twice.
                deadline = (time.monotonic() + deadline) / 2
            training = self._fitted_into(deadline, asked, shapes)
            self.settings = settings = settings.model_copy(update={"training": training})
        with self._devices.scope():
            self.model = new_model(settings, shapes, self._validation, setup.model_source)
        self.settings = settings = with_chosen_precision(settings, self.model, cluster)
        if (least := settings.decoding.min_probability) is not None:  # Or the run could not be opened.
            require_options(
                setup.task.kind.predictor(self.model, data.preprocessor, settings.decoding), least
            )
        metrics = setup.task.kind.metrics_for(setup.task, data)
        prepare_monitors(self._callbacks, metrics, settings.training, isinstance(self.model, HasMeasures))
        if setup.resumed and setup.continues:
            with warnings.catch_warnings(action="ignore"):  # The trainer is about to report any damage.
                setup.resumed.load_weights(self.model, "latest")
        else:
            require_outputs(self.model, data, self._validation)
        self._notes = [*name_notices(setup.task, settings, setup.model_source), *data.report()]
        if setup.pretrained:
            self._notes.append(start_from(self.model, setup.pretrained, quiet))
        if not setup.continues:
            self._notes += initialise(self.model, data, setup.start.folder if setup.start else None)

    def _fitted_into(self, deadline: float, asked: Settings, shapes: Shapes) -> TrainingSettings:
        """The `training` settings that `--steps` would give, with the steps that end by `deadline`."""
        if self._cluster.size > 1:
            raise InputError(
                f"{option('minutes')} is for one host, since each would choose other steps. "
                f"Give {option('steps')}."
            )
        known = self.settings.training.model_dump(include={"best_metric", "best_is", "keep"})

        def plan(steps: int) -> TrainingSettings:
            training = asked.training.model_copy(update={**known, "steps": steps, "epochs": None})
            return planned(asked.model_copy(update={"training": training}), self._data, self._validation)

        with self._devices.scope(), warnings.catch_warnings(action="ignore"):  # The real model gives them.
            model = new_model(self.settings, shapes, self._validation, self._setup.model_source)
            settings = with_chosen_precision(self.settings, model, self._cluster)
        trial = model, self._data, self._validation, settings, self._devices
        return plan(steps_that_fit(deadline, *trial, lambda steps: plan(steps).eval_every or steps))

    def open_folder(self, path: Path | None, rows: Path | None, cleanup: ExitStack) -> RunFolder | None:
        """For the chief, a new run folder, or the resumed one in the present format and settings."""
        task, resumed = self._setup.task, self._setup.resumed
        self.manifest = manifest = Manifest(
            format=FORMAT,
            shapes=self.model.shapes,
            data=self._data.fingerprints,
            columns=self._data.log.columns,
            own_data=self._own_data(rows),
            sources={
                "task": task.source,
                "model": MODELS.entry(self.settings.model["name"], self._setup.model_source).source,
                **({"optimizer": "plugin"} if self._optimizer.source == "plugin" else {}),
            },
        )
        if not self._cluster.is_chief:
            return None
        origins = [
            self._optimizer.origin,
            *(CALLBACKS.entry(name).origin for name in self.settings.training.callbacks),
        ]
        if resumed:
            if rows and manifest.own_data:
                resumed.folder.keep_rows(rows)
            save_assets(resumed.folder.path, {}, self._data.fitted)  # Its tokenizers never change.
            keep_source(resumed.folder.path, task, self.model, origins)
            resumed.folder.write_settings(self.settings, manifest)
            return resumed.folder
        assets = Assets(self._data.tokenizers, self._data.fitted)
        folder = RunFolder.create(path, self.settings, manifest, assets, rows)
        cleanup.callback(folder.unlock)
        keep_source(folder.path, task, self.model, origins)
        return folder

    def train(self, folder: RunFolder | None) -> Trained:
        """Leaves the best checkpoint in `model`."""
        task, settings, model, cluster = self._setup.task, self.settings, self.model, self._cluster
        path, metrics = (
            Path(cluster.gather(folder and str(folder.path))[0]),
            task.kind.metrics_for(task, self._data),
        )
        reporters = board_reporters(folder.tensorboard, settings, str(path), metrics) if folder else []
        if not self._quiet:
            how = " with bfloat16 products" if settings.training.precision == "bfloat16_products" else ""
            heading = (
                f"Training {task.name} with the model {settings.model['name']} "
                f"({model.count_params():,} weights) on {self._devices}{how}, into {path}"
            )
            reporters.append(
                Terminal(settings.training.steps or 0, "\n".join([*self._notes, heading]), metrics)
            )
        if self._needs_calibration(RunFolder(path)):
            reporters.append(CarriedCalibration(model, self._first_training(RunFolder(path))))
        self._encode_once()
        trainer = Trainer(
            settings,
            model,
            self._data,
            () if settings.training.refit else self._validation,  # A refit trains on them.
            Prober(model, self._validation),
            folder,
            reporters,
            self._devices,
            self._callbacks,
            self._optimizer.source,
            self._starts_trained(),
        )
        trainer.run()
        best = cluster.gather(folder and Checkpoints(folder.checkpoints).load_weights(model))[0]
        cluster.share_weights(model)
        shortfall = cluster.is_chief and metrics.baseline_warning(trainer.best, settings.training.best_metric)
        if shortfall:
            warnings.warn(shortfall, BelowBaseline, stacklevel=1)
        figures = cluster.gather(folder and folder.held_out_figures())[0]
        values = {"step": trainer.step, **trainer.best, **figures}
        return Trained(path, best, values, trainer.examples, trainer.stopped_by)

    def _starts_trained(self) -> bool:
        """Whether the first weights can give every answer, and so may remain the best."""
        if self.settings.training.init_from:
            return ADDED not in self._data.fitted
        return bool(self.settings.pretrained and not self.model.settings.has_new_head)

    def _needs_calibration(self, folder: RunFolder) -> bool:
        """A refit that an earlier release began has no first training, and goes on without one."""
        training = self.settings.training
        if not (training.refit and self.model.shapes.calibrated):
            return False
        if not self._setup.continues:
            return True
        is_finished = Checkpoints(folder.checkpoints).steps().get("latest") == training.steps
        return folder.calibration.exists() and not is_finished

    def _first_training(self, folder: RunFolder) -> dict[str, float]:
        """Starts or resumes that of a refit. Returns what it has calibrated."""
        if not self._quiet:
            print_message(
                "Refit: first a training without the held-out data, to calibrate and score the model on it"
            )
        cluster, setup = self._cluster, self._setup
        with preserved_random_state(), graphs_released(), as_trial(), ExitStack() as cleanup:
            resumed = reopened(folder.calibration, cluster, cleanup)
            first = Job(
                Setup(setup.task, held_out(self.settings), resumed, setup.callbacks), cluster, self._quiet
            )
            own = first.open_folder(folder.calibration, None, cleanup)
            first.train(own)
            if own:
                Checkpoints(own.checkpoints).load_weights(first.model, "latest")
            return dict(cluster.gather(calibration_of(first.model))[0])

    def _encode_once(self) -> None:
        encoder = self.model.unchanging_part() if isinstance(self.model, HasFrozenEncoder) else None
        if encoder and isinstance(self._data, EncodesOnce):
            encode = compile_for(self.model, encoder, any_length=True)
            self._validation = self._data.encode_once(
                lambda b: encode(dict(to_compile(self.model, b).x)), self._validation
            )

    def _own_data(self, rows: Path | None) -> dict[str, str]:
        """The file of each split that has just been given as rows, or that the resumed run already holds."""
        resumed = self._setup.resumed
        places = [rows, resumed.folder.data] if resumed and resumed.manifest.own_data else [rows]
        return {
            split: Path(paths[0]).name
            for split, paths in self._setup.sources.items()
            if Path(paths[0]).parent in places
        }

    def _require_unchanged(self, run: StoredRun) -> None:
        # A later release may have more options, and the run has them at their defaults.
        params = self._setup.task.make_params(run.settings.params, 1).model_dump(mode="json")
        model = resolve_model(run.settings.model, run.model_source(run.settings.model["name"]))
        optimizer = resolve_optimizer(run.settings.optimizer, run.optimizer_source(run.settings))
        stored = run.settings.model_copy(update={"model": model, "params": params, "optimizer": optimizer})
        require_same_settings(run.folder, stored, self.settings)
        require_same_data(run, self._data, self._setup.open_data)
