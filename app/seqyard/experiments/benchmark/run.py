"""`seqyard.benchmark`."""

import math
from collections.abc import Iterator
from contextlib import closing
from os import PathLike
from pathlib import Path

from seqyard.config.layers import Overrides
from seqyard.console import print_message
from seqyard.errors import InputError
from seqyard.experiments.benchmark.config import BenchmarkConfig, Names
from seqyard.experiments.benchmark.plan import Planner
from seqyard.experiments.benchmark.results import Benchmark
from seqyard.experiments.benchmark.tables import notes_on, write_tables
from seqyard.experiments.benchmark.work import Work
from seqyard.plugin.adapters import preserved_random_state
from seqyard.plugin.discovery import Paths, discover
from seqyard.runs.folder import require_valid_name
from seqyard.runs.settings import Config, Data, data_entries, named_task
from seqyard.spelling import option
from seqyard.startup import load_engine, require_extra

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
        work = Work(folder, trials, pairings, seeds, options | ({"data": data} if rows else {}))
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
        raise InputError(f"{option('seeds')} should be from 1 to {_MOST_SEEDS:,}; found {seeds}.")
    for name, value in (("weights", weights), ("steps", steps), ("minutes", minutes)):
        if value is not None and not 0 < value < math.inf:
            raise InputError(f"{option(name)} should be above 0; found {value}.")
    if steps and minutes:
        raise InputError(f"give {option('steps')} or {option('minutes')}, not both.")
