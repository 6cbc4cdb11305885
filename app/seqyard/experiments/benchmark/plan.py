"""What a benchmark will train. Every model is built here, so that a mistake costs no training."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from seqyard.config.layers import Layer, merge, override_layer, task_recipe
from seqyard.config.schema import Settings
from seqyard.config.yaml_text import read_yaml
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.experiments.benchmark.config import BenchmarkConfig, BenchmarkSettings
from seqyard.experiments.benchmark.records import (
    Record,
    definition_of,
    digest,
    examples_of,
    key_of,
    require_same,
)
from seqyard.experiments.benchmark.scores import headline
from seqyard.experiments.benchmark.sizes import TOLERANCE, is_near, matched_width
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.metrics import Metric
from seqyard.kinds.protocols import HasHarderExamples
from seqyard.plugin.discovery import Paths
from seqyard.plugin.registry import BUILT_IN_TASKS
from seqyard.runs.files import checksum
from seqyard.runs.settings import named_task, open_data, sources_of, with_defaults_of
from seqyard.runs.stored import StoredRun
from seqyard.spelling import option
from seqyard.training.plan import planned, planned_optimizer

if TYPE_CHECKING:
    from seqyard.experiments.study import Trials

_DEFAULTS = {"board": {"show": "curves"}, "training": {"refit": False}}
_RATE_STEP = 3  # Between the rates that are tried by default


@dataclass
class Pairing:
    """One model on one task.

    Attributes:
        config: all the settings of its runs, but for the data, the rate and the seed.
        flawless: the first part of a run's `rank` if it makes no mistake.
        scoring: all that its figures depend on beside a run.
        records: what is to be stored of its task and of itself, by their keys.
    """

    task: str
    model: str
    folder: Path
    data: tuple[str, ...]
    config: Layer
    weights: int
    rates: list[float]
    metric: Metric
    flawless: float
    scoring: dict[str, Any]
    records: dict[str, Record]

    def run(self, rate: float, seed: int) -> Path:
        return self.folder / f"rate-{rate}-seed-{seed}"


class _Prepared(NamedTuple):
    settings: Settings
    data: Dataset
    shapes: Shapes
    validation: Sequence[Batch]


@dataclass
class Planner:
    folder: Path
    trials: "Trials"
    config: BenchmarkConfig
    data: list[str]
    plugins: Paths
    weights: int | None
    minutes: float | None

    def pairings(self, task: str, models: Sequence[str]) -> Iterator[Pairing]:
        """The task's first model sets the examples, and with no `--weights` the size."""
        stored, definition = self.trials.shared(key_of(task)), self._definition(task)
        require_same(self.folder, key_of(task), stored, definition)
        of_task = stored or {"definition": definition}
        for model in models:
            entry, of_model = self.config.of_model(model), self.trials.shared(key_of(task, model))
            definition = definition_of(self.config.split(entry)[0])
            require_same(self.folder, key_of(task, model), of_model, definition)
            try:
                pairing = self._pairing(task, model, entry, of_task, of_model or {"definition": definition})
            except InputError as error:
                raise InputError(f"{model} on {task}: {error}") from None
            of_task = pairing.records[key_of(task)]
            yield pairing

    def _definition(self, name: str) -> Record:
        shared = self.config.of_task(name)
        task = named_task(None, (), {"task": shared["task"]})
        recipe = task_recipe(task.name, task.origin.file, False, BUILT_IN_TASKS)  # The user's own
        layers = read_yaml(recipe) if recipe else {}, shared, override_layer(self.config.texts)
        asked = self.config.split(merge(*layers))[0]
        return definition_of(asked) | {"--weights": self.weights, "--minutes": self.minutes}

    def _pairing(self, task: str, model: str, entry: Layer, of_task: Record, of_model: Record) -> Pairing:
        layer, own = self.config.split(merge(self.config.of_task(task), entry))
        settings, data, _, validation = prepared = self._prepared(task, layer)
        training = planned(settings, data, validation)
        metric = headline(data, training.best_metric)
        examples = examples_of(data, metric)
        if unlike := [
            noun for noun, then in of_task.get("examples", {}).items() if examples.get(noun) != then
        ]:
            raise InputError(
                f"its {unlike[0]} are not those that {of_task['model']} had, so the figures would not "
                f"compare. Give all models the same data and params, or choose another {option('run')}."
            )
        if "config" not in of_model:
            has_width = "units" in merge(layer, override_layer(self.config.texts)).get("model", {})
            is_fixed = has_width or settings.pretrained or settings.training.init_from
            section, weights = self._sized(
                prepared, None if is_fixed else of_task.get("weights", self.weights)
            )
            config = self._resolved(prepared, section)
            usual = config["optimizer"]["learning_rate"]
            rates = [float(f"{usual / _RATE_STEP:.2g}"), usual, float(f"{usual * _RATE_STEP:.2g}")]
            of_model = of_model | {"config": config, "rates": rates, "weights": weights}
        of_task = {
            "model": model,
            "weights": self.weights or of_model["weights"],
            "examples": examples,
        } | of_task
        return Pairing(
            task=task,
            model=model,
            folder=self.folder / _file_name(task) / _file_name(model),
            data=settings.data,
            config=of_model["config"],
            weights=of_model["weights"],
            rates=sorted(set(own.learning_rates or of_model["rates"])),
            metric=metric,
            flawless=-1 if training.best_is == "highest" else 0,
            scoring=_scoring(data, own, sources_of(data.task, settings).get("test", [])),
            records={key_of(task): of_task, key_of(task, model): of_model},
        )

    def _prepared(self, task: str, layer: Layer) -> _Prepared:
        config: Any = merge(_DEFAULTS, layer)
        # New models must compare with the first, which an earlier release may have trained.
        if manifest := min((self.folder / _file_name(task)).glob("*/*/run.json"), default=None):
            config = with_defaults_of(StoredRun(manifest.parent), config)[0]
        settings, opened = open_data(None, config, self.data, self.config.texts, self.plugins)
        if settings.training.refit:
            raise InputError("a benchmark needs its validation data, so it cannot have training.refit.")
        data = opened()
        data.reads_test = data.log.is_shown = False
        with warnings.catch_warnings(action="ignore"):  # Training gives them.
            return _Prepared(settings, data, *data.prepare())

    def _sized(self, prepared: _Prepared, wanted: int | None) -> tuple[Layer, int]:
        """The `model` section, at the width that gives the `wanted` weights if any are, and its weights."""
        from seqyard.training.initialization import model_section, new_model

        settings, data, shapes, validation = prepared

        def section_with(**width: int) -> Layer:
            return model_section({**settings.model, **width}, data, shapes)

        @cache
        def count(**width: int) -> int:
            with warnings.catch_warnings(action="ignore"):
                built = new_model(
                    settings.model_copy(update={"model": section_with(**width)}), shapes, validation
                )
            return int(built.count_params())

        section = section_with()
        if not isinstance(units := section.get("units"), int):
            found = count()
            why = f"It has no setting `units` to vary. Resize it, or leave out {option('weights')}."
        elif wanted:
            units, found = matched_width(lambda units: count(units=units), units, wanted)
            section = section_with(units=units)
            why = f"That is its nearest, at {units} units. Change {option('weights')}, or its other sizes."
        else:
            found, why = count(), f"Its settings fix its width; leave out `units`, or {option('weights')}."
        if self.weights and not is_near(found, self.weights):
            raise InputError(f"it has {found:,} weights, not {self.weights:,} within {TOLERANCE:.0%}. {why}")
        return section, found

    def _resolved(self, prepared: _Prepared, model: Layer) -> Layer:
        """The settings with every default filled in, so that a later release trains more seeds alike."""
        settings, data, _, validation = prepared
        training = planned(settings, data, validation)
        if self.minutes:  # Each run chooses its steps.
            training = settings.training.model_copy(update={"steps": None, "epochs": None})
        return settings.model_dump(mode="json", exclude={"data"}) | {
            "params": data.params.model_dump(mode="json"),
            "model": model,
            "optimizer": planned_optimizer(settings, data, model).model_dump(mode="json"),
            "training": training.model_dump(mode="json", exclude_none=True),
        }


def _file_name(name: str) -> str:
    """An entry's name may be any text."""
    if re.fullmatch(r"\w[\w.+-]{0,60}", name):
        return name
    return "-".join([*re.findall(r"\w+", name[:40]), digest(name)[:6]])


def _scoring(data: Dataset, own: BenchmarkSettings, test_files: Sequence[str]) -> dict[str, Any]:
    """The test split if there is one, the harder examples, and the content of any test files."""
    try:
        split = "test" if data.files_of("test") or not data.task.hold_out else "valid"
    except InputError:
        split = "valid"
    files = [file for path in map(Path, test_files) for file in sorted([path, *path.rglob("*")])]
    content = {"files": digest([checksum(file) for file in files if file.is_file()])} if files else {}
    return {"split": split, "harder": _harder(data, own.harder), "examples": own.harder_examples, **content}


def _harder(data: Dataset, given: Mapping[str, Any]) -> dict[str, Any]:
    if given and not isinstance(data, HasHarderExamples):
        raise InputError("`harder` is for a task that makes its own examples. Give it under `tasks:`.")
    changes = {**(data.task.harder(data.params) if data.task.harder else {}), **given}
    params = data.task.make_params({**data.params.model_dump(), **changes}, 1)
    return params.model_dump(mode="json", include=set(changes))
