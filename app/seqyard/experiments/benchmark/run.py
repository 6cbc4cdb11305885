"""`seqyard.benchmark`.

A trial either trains a run or scores one. The first seed is trained at every rate, and the others at the rate
that was best on the validation split. Only the runs at that rate are scored.
"""

import gc
import json
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqyard.api.load import load
from seqyard.api.train import train
from seqyard.config.layers import Overrides
from seqyard.console import print_message
from seqyard.errors import CheckFailed, InputError, Interrupted
from seqyard.experiments.benchmark.config import BenchmarkConfig, Names
from seqyard.experiments.benchmark.plan import Pairing, Planner, require_same
from seqyard.experiments.benchmark.results import Benchmark, Point, Result
from seqyard.experiments.benchmark.scores import scores_of
from seqyard.experiments.benchmark.tables import notes_on, write_tables
from seqyard.lazy import backend
from seqyard.plugin.adapters import preserved_random_state
from seqyard.plugin.discovery import Paths, discover
from seqyard.runs.folder import require_valid_name
from seqyard.runs.settings import Config, Data, data_entries, named_task
from seqyard.startup import load_engine, require_extra
from seqyard.training.plan import rank
from seqyard.training.setup import as_trial

if TYPE_CHECKING:
    from seqyard.experiments.study import Trials

_MOST_SEEDS = 1000


def benchmark(
    tasks: Names = None,
    models: Names = None,
    *,
    run: str | PathLike[str],
    seeds: int = 3,
    weights: int | None = None,
    steps: int | None = None,
    minutes: float | None = None,
    config: Config = None,
    data: Data = (),
    overrides: Overrides = (),
    plugins: Paths = (),
    quiet: bool = False,
    require_gpu: bool = False,
) -> Benchmark:
    """Trains each model on each task, and writes a table and a figure. Call it again to resume, add or join.

    Args:
        tasks: entries of the config's `tasks`, or registered tasks. By default, all its entries.
        models: entries of the config's `models`, or else mixers, or else registered models.
        run: the benchmark's folder.
        seeds: how many runs each model has on each task.
        weights: the size to which each model's width is matched. By default, that of the first model.
        config: a run's settings, with `tasks`, `models`, `learning_rates`, `harder` and `harder_examples`.

    The rest are `train`'s, for each run.
    """
    require_extra("sweep", "a benchmark", "optuna")
    from seqyard.experiments.benchmark.figure import write_figure
    from seqyard.experiments.study import Trials

    _require_sizes(seeds, weights, steps, minutes)
    settings, folder = BenchmarkConfig(config, overrides), Path(run).expanduser()
    settings.texts += [] if steps is None else [f"training.steps={steps}"]
    tasks, models = settings.names("task", tasks), settings.names("model", models)
    require_valid_name(folder)
    discover(plugins)
    for task in tasks:
        named_task(None, (), {"task": settings.of_task(task)["task"]})
    load_engine()
    data = list(data) if isinstance(data, Iterator) else data
    with data_entries(data) as (entries, rows), preserved_random_state():
        trials = Trials(folder, "benchmark")
        planner = Planner(folder, trials, settings, entries, plugins, weights, minutes)
        pairings = [pairing for task in tasks for pairing in planner.pairings(task, models)]
    options = {"plugins": plugins, "minutes": minutes, "require_gpu": require_gpu}
    work = _Work(trials, pairings, seeds, options | ({"data": data} if rows else {}))
    work.require_same_code()
    for one in () if quiet else pairings:
        print_message(f"{one.model} on {one.task}: {one.weights:,} weights")
    with closing(trials.claims_of(work.due)) as claims:
        for trial in claims:
            progress = work.do(trial)
            if not quiet:
                print_message(progress)
    found = Benchmark(work.results(), [], styles={one.task: one.metric.style for one in pairings})
    found.notes = notes_on(found)
    with trials.turn:
        found.files = list(map(str, [*write_tables(found, folder), *write_figure(found, folder)]))
    return found


def _require_sizes(seeds: int, weights: int | None, steps: int | None, minutes: float | None) -> None:
    if not 1 <= seeds <= _MOST_SEEDS:
        raise InputError(f"--seeds should be from 1 to {_MOST_SEEDS:,}; found {seeds}.")
    for flag, value in (("--weights", weights), ("--steps", steps), ("--minutes", minutes)):
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{flag} should be above 0; found {value}.")
    if steps and minutes:
        raise InputError("give --steps or --minutes, not both.")


class _Work:
    """A trial's settings are its task, model, rate and seed, and `scoring` if it scores."""

    def __init__(
        self, trials: "Trials", pairings: Sequence[Pairing], seeds: int, options: dict[str, Any]
    ) -> None:
        self._trials, self._seeds, self._options = trials, seeds, options
        self._pairings = {(pairing.task, pairing.model): pairing for pairing in pairings}
        self._ended: dict[str, Any] = {}
        self._warned: set[str] = set()

    def due(self) -> list[dict[str, Any]]:
        """The settings of the trials that can begin and have not ended."""
        told = (trial.user_attrs for trial in self._trials.trials)
        self._ended = {_key(one["settings"]): one for one in told if "state" in one}
        wanted = (settings for pairing in self._pairings.values() for settings in self._wanted(pairing))
        return [settings for settings in wanted if _key(settings) not in self._ended]

    def require_same_code(self) -> None:
        """A run whose model has since been edited refuses to load."""
        for pairing in self._pairings.values():
            if checkpoint := min(pairing.folder.glob("*/checkpoints/index.json"), default=None):
                try:
                    load(checkpoint.parents[1], plugins=self._options["plugins"])
                except InputError as error:
                    raise InputError(
                        f"{str(error).splitlines()[0]} To benchmark a changed model, give it another name or "
                        "choose another --run."
                    ) from None

    def do(self, trial: Any) -> str:
        """Returns a line of progress."""
        settings = trial.user_attrs["settings"]
        pairing, rate, seed = (
            self._pairings[settings["task"], settings["model"]],
            settings["rate"],
            settings["seed"],
        )
        require_same(self._trials, pairing, store=True)
        state, step = "finished", self._score if "scoring" in settings else self._train
        try:
            with backend.graphs_released(), as_trial(), self._warning_once():
                outcome, said = step(pairing, rate, seed)
        except Interrupted as stop:
            message = str(stop).replace("Add --resume", "Give the same command")
            raise Interrupted(message, stop.exit_code - 128) from None
        except CheckFailed as error:
            state, outcome, said = "diverged", {"error": str(error).splitlines()[0]}, "diverged"
        gc.collect()
        trial.set_user_attr("outcome", outcome)
        self._trials.tell(trial, state, outcome.get("rank", [None])[0])
        pairings = self._pairings.values()
        done = 1 + sum(_key(wanted) in self._ended for one in pairings for wanted in self._wanted(one))
        count = sum(len(one.rates) + 2 * self._seeds - 1 for one in pairings)
        return f"{done}/{count} {pairing.model} on {pairing.task}, rate {rate:g}, seed {seed}: {said}"

    def results(self) -> list[Result]:
        return [
            self._result(pairing, seed)
            for pairing in self._pairings.values()
            for seed in self._seeds_of(pairing)
        ]

    def _train(self, pairing: Pairing, rate: float, seed: int) -> tuple[dict[str, Any], str]:
        run = train(
            config=pairing.config,
            run=pairing.run(rate, seed),
            seed=seed,
            overrides={"optimizer.learning_rate": rate},
            resume=True,
            quiet=True,
            **{"data": pairing.data, **self._options},
        )
        metric = pairing.metric
        said = f"validation {metric.name} {run.metrics.get(metric.name, math.nan):{metric.style}}"
        return {"rank": rank(run.metrics, run.settings.training)}, said

    def _score(self, pairing: Pairing, rate: float, seed: int) -> tuple[dict[str, Any], str]:
        scores = scores_of(load(pairing.run(rate, seed), plugins=self._options["plugins"]), **pairing.scoring)
        metric, values = pairing.metric, (scores["value"], scores["value_beyond"])
        figures = ", beyond ".join(f"{value:{metric.style}}" for value in values if value is not None)
        return scores, f"scored {figures}"

    @contextmanager
    def _warning_once(self) -> Iterator[None]:
        """Every run would repeat what it finds in the data. That a model has not learnt is in the table."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            warnings.filterwarnings("ignore", "the model does not beat")
            yield
        for warning in caught:
            if str(warning.message) not in self._warned:
                self._warned.add(str(warning.message))
                warnings.warn(warning.message, stacklevel=1)

    def _seeds_of(self, pairing: Pairing) -> range:
        return range(first := pairing.config["training"]["seed"], first + self._seeds)

    def _wanted(self, pairing: Pairing) -> Iterator[dict[str, Any]]:
        seeds = self._seeds_of(pairing)
        yield from (_settings(pairing, rate, seeds[0]) for rate in pairing.rates)
        if best := self._best_rate(pairing):
            for seed in seeds:
                yield (training := _settings(pairing, best, seed))
                if "rank" in self._outcome(training):
                    yield training | {"scoring": pairing.scoring}

    def _outcome(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return dict(self._ended.get(_key(settings), {}).get("outcome", {}))

    def _best_rate(self, pairing: Pairing) -> float | None:
        """None until all have been tried, or if all diverged."""
        first = self._seeds_of(pairing)[0]
        outcomes = {rate: self._outcome(_settings(pairing, rate, first)) for rate in pairing.rates}
        ranks = {rate: outcome["rank"] for rate, outcome in outcomes.items() if "rank" in outcome}
        return min(ranks, key=ranks.__getitem__) if ranks and all(outcomes.values()) else None

    def _result(self, pairing: Pairing, seed: int) -> Result:
        rate = self._best_rate(pairing)
        training = (
            _settings(pairing, rate, seed)
            if rate
            else _settings(pairing, pairing.rates[0], self._seeds_of(pairing)[0])
        )
        scores = self._outcome(training | {"scoring": pairing.scoring}) or self._outcome(training)
        points = [Point(**point) for point in scores.pop("by_length", ())]
        return Result(
            **{"weights": pairing.weights, **scores},
            by_length=points,
            task=pairing.task,
            model=pairing.model,
            seed=seed,
            units=pairing.config["model"].get("units"),
            learning_rate=rate,
            rates=pairing.rates,
            metric=pairing.metric.name,
            split=pairing.scoring["split"],
            run=str(pairing.run(rate, seed)) if rate else None,
        )


def _settings(pairing: Pairing, rate: float, seed: int) -> dict[str, Any]:
    return {"task": pairing.task, "model": pairing.model, "rate": rate, "seed": seed}


def _key(settings: Mapping[str, Any]) -> str:
    return json.dumps(settings, sort_keys=True)
