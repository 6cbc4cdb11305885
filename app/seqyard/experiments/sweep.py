"""`seqyard.sweep`."""

import gc
import json
import statistics
import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqyard.api.run import Run
from seqyard.api.train import train
from seqyard.config.layers import Layer, Overrides, config_layer, flattened, merge, override_layer
from seqyard.config.schema import Settings
from seqyard.config.yaml_text import dump_yaml
from seqyard.console import print_message
from seqyard.data.reading import stored_rules
from seqyard.errors import CheckFailed, InputError, Interrupted
from seqyard.experiments.search_space import Range, Space, Vary, as_texts
from seqyard.lazy import backend
from seqyard.plugin.discovery import Paths, discover
from seqyard.runs.files import write_text
from seqyard.runs.folder import RunFolder
from seqyard.runs.settings import (
    Config,
    Data,
    as_exact_as,
    data_entries,
    named_task,
    open_data,
    resolve_settings,
    sources_of,
    with_defaults_of,
)
from seqyard.runs.stored import StoredRun
from seqyard.spelling import option
from seqyard.startup import load_engine, require_extra
from seqyard.training.plan import planned_optimizer, rank
from seqyard.training.setup import as_trial

if TYPE_CHECKING:
    from seqyard.experiments.study import Study

_TRIALS = 12
_STATES = ("finished", "pruned", "running", "diverged", "failed")  # In the order of the table


@dataclass
class Trial:
    number: int
    state: str
    settings: dict[str, Any]  # Those that were varied
    runs: list[str]  # One for each seed that it got to
    values: list[float]  # The metric at each one's best checkpoint
    value: float | None  # Their mean
    spread: float | None  # Their standard deviation
    error: str | None = None


@dataclass
class Sweep:
    metric: str
    best_run: str | None  # Of the best trial, its best seed. None while other processes hold every trial.
    config: str | None  # A file for `--config` that repeats that run
    trials: list[Trial]  # Best first


def sweep(
    task: str | None = None,
    *,
    run: str | PathLike[str],
    vary: Vary = (),
    seeds: int = 1,
    trials: int | None = None,
    prune: bool = True,
    config: Config = None,
    data: Data = (),
    steps: int | None = None,
    seed: int | None = None,
    overrides: Overrides = (),
    plugins: Paths = (),
    quiet: bool = False,
    require_gpu: bool = False,
    pretrained: str | PathLike[str] | None = None,
    minutes: float | None = None,
) -> Sweep:
    """Trains with several settings, and ranks them on the validation split. Call it again to resume or join.

    Args:
        run: the sweep's folder. Each trial is a run within it.
        vary: for each key a list, which makes a grid, or `(low, high)`, which is searched. Or strings, as
            `--vary` takes them. By default, a space around the task's own settings.
        seeds: how many runs each trial has. It is ranked by their mean.
        trials: by default the whole grid, or 12.
        prune: whether hopeless trials are stopped early.

    The rest are `train`'s.
    """
    require_extra("sweep", "a sweep", "optuna")
    from seqyard.experiments.study import Study

    if min(seeds, 1 if trials is None else trials) < 1:
        raise InputError(f"{option('seeds')} and {option('trials')} should be at least 1.")
    space, texts, folder = Space.of(vary), as_texts(overrides), Path(run).expanduser()
    flags = {"training.steps": steps, "training.seed": seed, "pretrained": pretrained and fspath(pretrained)}
    texts += as_texts({key: value for key, value in flags.items() if value is not None})
    discover(plugins)
    given = dict(flattened(merge(config_layer(config), override_layer(texts))))
    # New trials must compare with the first, which an earlier release may have trained.
    first_trial = _first_trial(folder)
    config, former = _like(first_trial, config, space) if first_trial else (config, {})
    with data_entries(data) as (entries, _):

        def settings_with(values: Mapping[str, str]) -> Settings:
            chosen, found = resolve_settings(
                config, [*texts, *_pairs(values)], {"task": task, "data": entries}
            )
            sources_of(chosen, found)
            params = chosen.make_params(found.params, 1).model_dump(mode="json", include=set(found.params))
            return found.model_copy(update={"params": params})

        kind = named_task(config, texts, {"task": task, "data": entries}).kind
        if kind.defaults.get("training", {}).get("refit"):
            texts = ["training.refit=false", *texts]
        base, has_space = settings_with({}), bool(space)
        if base.training.refit:
            raise InputError("a sweep needs its validation data, so it cannot have training.refit.")
        space = _checked(space, settings_with) or _default_space(task, config, entries, texts, plugins)
    definition = dict(flattened(base.model_dump(mode="json", exclude={"data", "board"}, exclude_unset=True)))
    definition |= {"--vary": json.dumps(space), "--seeds": seeds, "--minutes": minutes}
    study = Study(folder, definition, base.training.seed, prune, given, dict(flattened(former)), space)
    grid = space.grid()
    count = min(trials or len(grid), len(grid)) if grid else trials or _TRIALS
    options: dict[str, Any] = {
        "data": data,
        "plugins": plugins,
        "require_gpu": require_gpu,
        "minutes": minutes,
    }

    def trained(path: Path, changes: list[str], judge: Any) -> Run:
        with as_trial(stored_rules(first_trial.manifest.columns) if first_trial else None):
            changes = [*texts, *changes]
            own = _for_new_trial(first_trial, config) if first_trial and not path.exists() else config
            return train(
                task,
                config=own,
                run=path,
                overrides=changes,
                resume=True,
                quiet=True,
                callbacks=[judge],
                **options,
            )

    with closing(study.claims(count)) as claims:
        for trial in claims:
            is_baseline = not (has_space or trial.number)
            values = grid[trial.number] if grid else {} if is_baseline else space.suggest(trial)
            trial.set_user_attr("settings", values)
            first = base.training.seed
            _run_trial(study, trial, folder, range(first, first + seeds), trained)
            if not quiet:
                print_message(_progress(_listed(study.trials[trial.number], folder), count, study))
    return _result(study, folder)


def _first_trial(folder: Path) -> StoredRun | None:
    manifest = min(folder.glob("trial-*/run.json"), default=None)
    return StoredRun(manifest.parent) if manifest else None


def _like(first: StoredRun, config: Config, space: Space) -> tuple[Config, Layer]:
    """`config` over the defaults that `first` had, and those that a new sweep would not have.

    Earlier releases set the rate of trained weights from the start, and now it waits for the data.
    """
    config, former = with_defaults_of(first, config)
    is_tuned = first.settings.training.init_from or _chose_no_rank(first)
    if not is_tuned or space.keys() & {"pretrained", "training.init_from"}:
        return config, former
    rate = {"optimizer": {"learning_rate": first.settings.optimizer.learning_rate}}
    return merge(rate, config_layer(config)), merge(former, rate)


def _for_new_trial(first: StoredRun, config: Config) -> Config:
    """`config` without the choices that `first` did not have: its precision, and adapters."""
    config = as_exact_as(first, config)
    return merge({"model": {"lora_rank": 0}}, config_layer(config)) if _chose_no_rank(first) else config


def _chose_no_rank(run: StoredRun) -> bool:
    return bool(run.settings.pretrained) and run.settings.model.get("lora_rank") is None


def _pairs(values: Mapping[str, str]) -> list[str]:
    return [f"{key}={value}" for key, value in values.items()]


def _checked(space: Space, settings_with: Callable[[Mapping[str, str]], Settings]) -> Space:
    """Tries each value alone, so that a slip costs no training. A range is whole only if its setting is."""
    for key, values in space.items():
        found = [
            settings_with({key: text}) for text in (values.ends() if isinstance(values, Range) else values)
        ]
        if isinstance(values, Range) and values.is_whole:
            known = found[0].model_dump()
            if key.startswith("model."):
                load_engine()
                from seqyard.models.building import resolve_model

                known["model"] = resolve_model(found[0].model)
            space[key] = values._replace(is_whole=not isinstance(dict(flattened(known)).get(key), float))
    return space


def _default_space(
    task: str | None, config: Config, entries: list[str], texts: list[str], plugins: Paths
) -> Space:
    """It reads the data, on which the usual rate and model may depend."""
    settings, opened = open_data(task, config, entries, texts, plugins)
    load_engine()
    from seqyard.training.initialization import model_section

    data = opened()
    data.reads_test = data.log.is_shown = False
    with warnings.catch_warnings(action="ignore"):  # The first trial gives them.
        shapes, _ = data.prepare()
    section = model_section(settings.model, data, shapes)
    filled_in = {"model": section, "optimizer": planned_optimizer(settings, data, section)}
    fixed = [text.partition("=")[0].strip() for text in texts]
    if space := Space.around(settings.model_copy(update=filled_in), data.task.kind, fixed):
        return space
    raise InputError(
        f"{option('overrides')} has fixed all that a sweep varies by default. Give {option('vary')}."
    )


def _run_trial(study: "Study", trial: Any, folder: Path, seeds: range, trained: Callable[..., Run]) -> None:
    load_engine()
    from seqyard.experiments.judge import Judge

    names, values, ranks, state = [], [], [], "finished"
    try:
        for seed in seeds:
            names.append(f"trial-{trial.number}" + (f"-seed-{seed}" if len(seeds) > 1 else ""))
            changes = [*_pairs(trial.user_attrs["settings"]), f"training.seed={seed}"]
            with backend.graphs_released():
                run = trained(folder / names[-1], changes, Judge(study, trial, may_prune=seed == seeds[0]))
            metrics, training, stopped_by = run.metrics, run.settings.training, run.stopped_by
            del run
            gc.collect()
            values.append(metrics.get(training.best_metric or "loss", 0.0))
            ranks.append(rank(metrics, training))
            if stopped_by == Judge.__name__:
                state = "pruned"
                break
    except Interrupted as stop:
        stop.advice = stop.advice and "Give the same command to continue."
        raise
    except (CheckFailed, InputError) as error:
        if isinstance(error, InputError) and not study.shared("judge"):
            raise  # Nothing has trained yet, so the fault is likely the sweep's and not this trial's.
        state = "diverged" if isinstance(error, CheckFailed) else "failed"
        values, ranks = [], []
        trial.set_user_attr("error", str(error).splitlines()[0])
    trial.set_user_attr("runs", [name for name in names if RunFolder(folder / name).exists()])
    trial.set_user_attr("values", values)
    trial.set_user_attr("ranks", ranks)
    study.tell(trial, state, statistics.fmean(first for first, _ in ranks) if ranks else None)


def _listed(trial: Any, folder: Path) -> Trial:
    told = trial.user_attrs
    values = told.get("values", [])
    return Trial(
        trial.number,
        told.get("state", "running"),
        {key: _value(text) for key, text in told.get("settings", {}).items()},
        [str(folder / name) for name in told.get("runs", [])],
        values,
        statistics.fmean(values) if values else None,
        statistics.stdev(values) if len(values) > 1 else None,
        told.get("error"),
    )


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def _progress(trial: Trial, count: int, study: "Study") -> str:
    figure = "" if trial.value is None else f", {study.shared('judge')[0]} {trial.value:.4g}"
    settings = " ".join(_pairs(trial.settings)) or "the settings as given"
    return f"trial {trial.number} ({trial.number + 1}/{count}) {trial.state}{figure}: {settings}"


def _result(study: "Study", folder: Path) -> Sweep:
    def order(trial: Any) -> tuple[float, ...]:
        """The mean loss breaks a tie."""
        ranks = zip(*trial.user_attrs.get("ranks", []), strict=True)
        return _STATES.index(trial.user_attrs.get("state", "running")), *map(statistics.fmean, ranks)

    ranked = sorted(study.trials, key=order)
    result = Sweep(
        (study.shared("judge") or [""])[0], None, None, [_listed(trial, folder) for trial in ranked]
    )
    if (best := result.trials[0]).state == "finished":
        result.best_run = min(zip(ranked[0].user_attrs["ranks"], best.runs, strict=True))[1]
        write_text(
            folder / "best.yaml",
            dump_yaml(RunFolder(Path(result.best_run)).read()[0].model_dump(mode="json")),
        )
        result.config = str(folder / "best.yaml")
    elif best.error:
        fault = CheckFailed if best.state == "diverged" else InputError
        raise fault(f"no trial finished. In trial {best.number}: {best.error}")
    return result
