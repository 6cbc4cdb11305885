"""The commands that work on several runs."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import seqyard
from seqyard.cli.experiment_output import benchmark_report, comparison_report, sweep_report
from seqyard.cli.listings import run_table
from seqyard.cli.options import (
    Config,
    Data,
    Json,
    Minutes,
    Plugins,
    Pretrained,
    RequireGpu,
    RunsPath,
    Seed,
    Set,
    Steps,
    Task,
)
from seqyard.cli.output import training_report
from seqyard.console import print_report
from seqyard.experiments.listing import list_runs

app = typer.Typer()
Runs = Annotated[list[str], Argument(metavar="RUN RUN...", help="Run folders.")]


@app.command()
def runs(
    folder: RunsPath = "runs",
    where: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Only such runs: task=sort, 'loss<2'. Repeatable.")
    ] = None,
    sort: Annotated[
        str | None, Option(metavar="KEY", help="best, a metric or a setting; -KEY turns the order round.")
    ] = None,
    metric: Annotated[list[str] | None, Option(metavar="NAME", help="Show this one too. Repeatable.")] = None,
    group_seeds: Annotated[
        bool, Option("--group-seeds", help="One row, with mean and spread, where only the seed differs.")
    ] = False,
    as_json: Json = False,
) -> None:
    """List the runs, with their state, best result and the settings that differ."""
    found = list_runs(Path(folder).expanduser(), where or (), sort, group_seeds)
    if as_json:
        print_report(json.dumps(list(map(asdict, found)), ensure_ascii=False))
    elif found:
        print_report(run_table(found, metric or ()))
    else:
        print_report(f"There is no such run in {folder}." if where else f"There is no run in {folder} yet.")


@app.command()
def sweep(
    run: Annotated[
        str, Option(metavar="DIR", help="The sweep's folder. Give it again to resume or to join.")
    ],
    task: Task = None,
    config: Config = None,
    data: Data = None,
    pretrained: Pretrained = None,
    vary: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUES", help="A,B,C makes a grid, and LOW..HIGH is searched. Repeatable."),
    ] = None,
    seeds: Annotated[
        int, Option(metavar="N", help="Runs for each trial, which is ranked by their mean.")
    ] = 1,
    trials: Annotated[int | None, Option(metavar="N", help="[default: the whole grid, or 12]")] = None,
    prune: Annotated[bool, Option(help="Stop hopeless trials early.")] = True,
    steps: Steps = None,
    minutes: Minutes = None,
    seed: Seed = None,
    set_: Set = None,
    plugins: Plugins = None,
    resume: Annotated[bool, Option("--resume", hidden=True)] = False,  # It always does.
    require_gpu: RequireGpu = False,
    as_json: Json = False,
) -> None:
    """Train with several settings, and rank them on the validation split."""
    result = seqyard.sweep(
        task,
        run=run,
        vary=vary or (),
        seeds=seeds,
        trials=trials,
        prune=prune,
        config=config,
        data=data or (),
        steps=steps,
        seed=seed,
        overrides=set_ or (),
        plugins=plugins or (),
        require_gpu=require_gpu,
        pretrained=pretrained,
        minutes=minutes,
    )
    print_report(json.dumps(asdict(result), ensure_ascii=False) if as_json else sweep_report(result))


@app.command()
def benchmark(
    run: Annotated[
        str, Option(metavar="DIR", help="The benchmark's folder. Give it again to resume, add or join.")
    ],
    tasks: Annotated[str | None, Option(metavar="A,B", help="Entries of the config, or tasks.")] = None,
    models: Annotated[
        str | None, Option(metavar="X,Y", help="Entries of the config, or mixers, or models.")
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="Runs of each model on each task.")] = 3,
    weights: Annotated[
        int | None, Option(metavar="N", help="The size of each model. By default, the first one's.")
    ] = None,
    steps: Steps = None,
    minutes: Minutes = None,
    config: Config = None,
    data: Data = None,
    set_: Set = None,
    plugins: Plugins = None,
    require_gpu: RequireGpu = False,
    as_json: Json = False,
) -> None:
    """Train models of one size on tasks, each at its best rate, and write a table and a figure."""
    result = seqyard.benchmark(
        tasks,
        models,
        run=run,
        seeds=seeds,
        weights=weights,
        steps=steps,
        minutes=minutes,
        config=config,
        data=data or (),
        overrides=set_ or (),
        plugins=plugins or (),
        require_gpu=require_gpu,
    )
    record = {key: value for key, value in asdict(result).items() if key != "styles"}
    print_report(json.dumps(record, ensure_ascii=False) if as_json else benchmark_report(result))


@app.command()
def compare(
    runs: Runs,
    split: Annotated[Literal["valid", "test"], Option(help="The split to score.")] = "valid",
    metric: Annotated[str | None, Option(metavar="NAME", help="[default: the first run's main one]")] = None,
    data: Data = None,
    set_: Set = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Tell whether runs, or models with several seeds, really differ from the first."""
    result = seqyard.compare(
        runs, split, metric=metric, data=data or (), overrides=set_ or (), plugins=plugins or ()
    )
    record = {key: value for key, value in asdict(result).items() if key != "styles"}
    print_report(json.dumps(record, ensure_ascii=False) if as_json else comparison_report(result))


@app.command()
def ensemble(
    runs: Runs,
    run: Annotated[str, Option(metavar="DIR", help="The new run folder.")],
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Join runs into one that averages their probabilities."""
    result = seqyard.ensemble(runs, run, plugins=plugins or ())
    print_report(
        json.dumps({**result.metrics, "run": str(result.path)})
        if as_json
        else training_report(result, plugins or [])
    )
