"""What a benchmark will train. Every model is built here, so that a mistake costs no training."""

import hashlib
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqyard.config.layers import Layer, flattened, merge, override_layer, task_recipe
from seqyard.config.schema import Settings
from seqyard.config.yaml_text import read_yaml
from seqyard.data.batch import Batch
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.experiments.benchmark.config import BenchmarkConfig
from seqyard.experiments.benchmark.scores import headline
from seqyard.experiments.benchmark.sizes import TOLERANCE, is_near, matched_width
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.metrics import Metric
from seqyard.kinds.protocols import HasHarderExamples, HasUnits
from seqyard.plugin.discovery import Paths
from seqyard.plugin.registry import BUILT_IN_TASKS
from seqyard.runs.settings import named_task, open_data, with_defaults_of
from seqyard.runs.stored import StoredRun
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
        scoring: the split, and the harder examples.
        records: what the benchmark stores of its task and of itself, by their keys. Each has a `definition`,
            which may not change.
    """

    task: str
    model: str
    folder: Path
    data: tuple[str, ...]
    config: Layer
    weights: int
    rates: list[float]
    metric: Metric
    scoring: dict[str, Any]
    records: dict[str, dict[str, Any]]

    def run(self, rate: float, seed: int) -> Path:
        return self.folder / f"rate-{rate}-seed-{seed}"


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
        """With no `--weights`, the first model sets the size."""
        record = self.trials.shared(_key(task))
        for model in models:
            layer = self.config.of_model(model)
            with _blamed(task, model):
                pairing = self._pairing(task, model, layer, record)
            require_same(self.trials, pairing, store=False)
            record = record or pairing.records[_key(task)]
            yield pairing

    def _pairing(self, task: str, model: str, entry: Layer, first: Mapping[str, Any] | None) -> Pairing:
        from seqyard.training.initialization import model_section

        shared, folder = self.config.of_task(task), self.folder / _file_name(task)
        layer, own = self.config.split(merge(shared, entry))
        config: Any = merge(_DEFAULTS, layer)
        if manifest := min(
            folder.glob("*/*/run.json"), default=None
        ):  # An earlier release may have begun it.
            config = with_defaults_of(StoredRun(manifest.parent), config)[0]
        settings, opened = open_data(None, config, self.data, self.config.texts, self.plugins)
        if settings.training.refit:
            raise InputError("a benchmark needs its validation data, so it cannot have training.refit.")
        data = opened()
        data.reads_test = data.log.is_shown = False
        with warnings.catch_warnings(action="ignore"):  # Training gives them.
            shapes, validation = data.prepare()
        metric = headline(data, planned(settings, data, validation).best_metric)
        examples = _examples(data, metric)
        if first and (unlike := [key for key in examples if first["examples"].get(key) != examples[key]]):
            raise InputError(
                f"its {unlike[0]} are not those of {first['model']}, so their figures would not compare. "
                "Give all models the same data and params, or choose another --run."
            )

        wanted = first["weights"] if first else self.weights
        if not (record := self.trials.shared(_key(task, model))):
            asked = merge(layer, override_layer(self.config.texts)).get("model", {})
            section = model_section(settings.model, data, shapes)
            is_fixed = "units" in asked or bool(settings.pretrained or settings.training.init_from)
            section, count = self._sized(section, settings, shapes, validation, wanted, is_fixed)
            resolved = self._resolved(settings.model_copy(update={"model": section}), data, validation)
            usual, wanted = resolved["optimizer"]["learning_rate"], wanted or count
            rates = [float(f"{usual / _RATE_STEP:.2g}"), usual, float(f"{usual * _RATE_STEP:.2g}")]
            record = {"config": resolved, "rates": rates, "weights": count}
        files = {key: found.sha256 for key, found in data.fingerprints.items() if key != "valid"}
        definition = _definition(self.config.split(entry)[0]) | {
            f"the {key} data": files[key] for key in files
        }
        of_task = {"model": model, "weights": wanted, "examples": examples, **(first or {})}
        of_task["definition"] = self._task_definition(shared) | {"the number of weights": wanted}
        return Pairing(
            task=task,
            model=model,
            folder=folder / _file_name(model),
            data=settings.data,
            config=record["config"],
            weights=record["weights"],
            rates=sorted(set(own.learning_rates or record["rates"])),
            metric=metric,
            scoring={
                "split": _split(data),
                "harder": _harder(data, own.harder),
                "examples": own.harder_examples,
            },
            records={_key(task): of_task, _key(task, model): {**record, "definition": definition}},
        )

    def _task_definition(self, shared: Layer) -> dict[str, Any]:
        """What the user has asked for. Seqyard's own defaults may change from release to release."""
        task = named_task(None, (), {"task": shared["task"]})
        recipe = task_recipe(task.name, task.origin.file, False, BUILT_IN_TASKS)
        layers = read_yaml(recipe) if recipe else {}, shared, override_layer(self.config.texts)
        asked = self.config.split(merge(*layers))[0]
        return _definition(asked) | {"--weights": self.weights, "--minutes": self.minutes}

    def _sized(
        self,
        section: Layer,
        settings: Settings,
        shapes: Shapes,
        validation: Sequence[Batch],
        wanted: int | None,
        is_fixed: bool,
    ) -> tuple[Layer, int]:
        """The `model` section with its width matched, and its number of weights."""
        from seqyard.models.building import resolve_model
        from seqyard.training.initialization import new_model

        @cache
        def count(units: int | None) -> int:
            model = section if units is None else {**section, "units": units}
            with warnings.catch_warnings(action="ignore"):
                built = new_model(settings.model_copy(update={"model": model}), shapes, validation)
            return int(built.count_params())

        units, why = section.get("units"), "Its settings fix its width; leave out `units`, or --weights."
        if not isinstance(units, int):
            found, why = count(None), "It has no setting `units` to vary. Resize it, or leave out --weights."
        elif wanted and not is_fixed:
            units, found = matched_width(count, units, wanted)
            section = resolve_model({**section, "units": units}, shapes=shapes)
            why = f"That is its nearest, at {units} units. Change --weights, or its other sizes."
        else:
            found = count(units)
        if self.weights and not is_near(found, self.weights):
            raise InputError(f"it has {found:,} weights, not {self.weights:,} within {TOLERANCE:.0%}. {why}")
        return section, found

    def _resolved(self, settings: Settings, data: Dataset, validation: Sequence[Batch]) -> Layer:
        """With every default filled in, so that the seeds of a later release train alike."""
        training = planned(settings, data, validation)
        if self.minutes:  # Each run chooses its steps.
            training = settings.training.model_copy(update={"steps": None, "epochs": None})
        return settings.model_dump(mode="json", exclude={"data"}) | {
            "params": data.params.model_dump(mode="json"),
            "optimizer": planned_optimizer(settings, data).model_dump(mode="json"),
            "training": training.model_dump(mode="json", exclude_none=True),
        }


def require_same(trials: "Trials", pairing: Pairing, store: bool) -> None:
    """Refuses a folder that was begun with other settings. They are stored as training starts."""
    for key, record in pairing.records.items():
        then, now = (
            (trials.shared(key, record if store else None) or record)["definition"],
            record["definition"],
        )
        if changed := next((name for name in {**then, **now} if then.get(name) != now.get(name)), None):
            values = ("not set" if one.get(changed) is None else one[changed] for one in (then, now))
            how = "has changed" if changed.endswith(" data") else "is {} there, and {} now".format(*values)
            raise InputError(
                f"{pairing.folder.parents[1]} holds another benchmark: for {pairing.model} on "
                f"{pairing.task}, {changed} {how}. Give the same settings to go on, or choose another --run."
            )


@contextmanager
def _blamed(task: str, model: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{model} on {task}: {error}") from None


def _key(*names: str) -> str:
    return json.dumps(names)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def _file_name(name: str) -> str:
    """An entry's name may be any text."""
    if re.fullmatch(r"\w[\w.+-]{0,60}", name):
        return name
    return "-".join([*re.findall(r"\w+", name[:40]), _digest(name)[:6]])


def _definition(layer: Layer) -> dict[str, Any]:
    """As the journal will give it back. The data is known by its content, as hosts may have other paths."""
    kept = flattened({key: value for key, value in layer.items() if key not in ("data", "board")})
    return dict(json.loads(json.dumps(list(kept), default=str)))


def _examples(data: Dataset, metric: Metric) -> dict[str, str]:
    """What two models must share for their figures to compare, each under a plural noun."""
    basis = data.basis(metric.name) if isinstance(data, HasUnits) else {}
    valid = data.fingerprints.get("valid")
    return {
        key: _digest(value) for key, value in {"validation examples": valid and valid.sha256, **basis}.items()
    }


def _split(data: Dataset) -> str:
    """The test split, if the task has one."""
    try:
        return "test" if data.files_of("test") or not data.task.hold_out else "valid"
    except InputError:
        return "valid"


def _harder(data: Dataset, given: Mapping[str, Any]) -> dict[str, Any]:
    if given and not isinstance(data, HasHarderExamples):
        raise InputError("`harder` is for a task that makes its own examples. Give it under `tasks:`.")
    changes = {**(data.task.harder(data.params) if data.task.harder else {}), **given}
    params = data.task.make_params({**data.params.model_dump(), **changes}, 1)
    return params.model_dump(mode="json", include=set(changes))
