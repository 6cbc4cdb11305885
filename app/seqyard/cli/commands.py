"""The commands. Each imports its work when it runs, so that `--help` is instant."""

import json
import shlex
import sys
from importlib import metadata
from itertools import tee
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

import seqyard
from seqyard.errors import Interrupted
from seqyard.reporting.summary import examples_list, metrics_table

if TYPE_CHECKING:
    from seqyard.api.run import Run

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)

RunPath = Annotated[str, Argument(metavar="RUN", help="A run folder.")]
Data = Annotated[
    list[str] | None, Option(metavar="PATH", help="A data folder, a file, or SPLIT=FILE. Repeatable.")
]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="One setting, such as params.max_length=20. Repeatable."),
]
Plugins = Annotated[
    list[str] | None,
    Option(metavar="PATH", help="A plugin file or folder, beside ./plugins and SEQYARD_PLUGINS. Repeatable."),
]
Checkpoint = Annotated[Literal["best", "latest"], Option(help="The checkpoint to use.")]
Json = Annotated[bool, Option("--json", help="Write JSON.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"seqyard {metadata.version('seqyard')}")
        raise typer.Exit


@app.callback()
def _top(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train Keras sequence models on tasks that are one Python file each."""


@app.command()
def train(
    task: Annotated[str | None, Option(metavar="NAME", help="The task; see `seqyard tasks`.")] = None,
    config: Annotated[str | None, Option(metavar="FILE_OR_RECIPE", help="Settings in YAML.")] = None,
    data: Data = None,
    run: Annotated[
        str | None, Option(metavar="DIR", help="The run folder [default: new, under ./runs].")
    ] = None,
    steps: Annotated[int | None, Option(metavar="N", help="How many updates.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Seeds the weights and the batches.")] = None,
    set_: Set = None,
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Train a task and report on its validation split."""
    try:
        result = seqyard.train(
            task,
            config=config,
            data=data or (),
            run=run,
            steps=steps,
            seed=seed,
            overrides=set_ or (),
            plugins=plugins or (),
        )
    except Interrupted as stop:
        print(f"Training {stop}", file=sys.stderr)
        raise typer.Exit(stop.exit_code) from None
    if as_json:
        print(json.dumps({**result.metrics, "run": str(result.path)}))
    else:
        table = metrics_table(result.metrics, "valid", result.step)
        print(
            "", table, "", examples_list(result.examples), "", _next_commands(result, plugins or []), sep="\n"
        )


def _next_commands(result: "Run", plugins: list[str]) -> str:
    run = shlex.join([str(result.path), *(word for path in plugins for word in ("--plugins", path))])
    data = result.settings.data
    split = "test" if not data or any(entry.startswith("test=") for entry in data) else "valid"
    feed = f"echo {shlex.quote(result.examples[0].line)} | " if result.examples else ""
    return (
        f"Next:\n  {feed}seqyard predict {run}\n  seqyard evaluate {run} --split {split}\n"
        f"  tensorboard --logdir {shlex.quote(str(result.path))}"
    )


@app.command()
def evaluate(
    run: RunPath,
    split: Annotated[Literal["valid", "test"], Option(help="The split to score.")] = "valid",
    data: Data = None,
    set_: Set = None,
    checkpoint: Checkpoint = "best",
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Score a trained run."""
    loaded = seqyard.load(run, plugins=plugins or (), checkpoint=checkpoint)
    metrics = loaded.evaluate(split, data=data or (), overrides=set_ or ())
    print(json.dumps(metrics) if as_json else metrics_table(metrics, split, loaded.step))


@app.command()
def predict(
    run: RunPath,
    file: Annotated[
        str,
        Option("--input", metavar="FILE", help="UTF-8 lines [default: standard input].", show_default=False),
    ] = "-",
    batch_size: Annotated[int, Option(metavar="N", min=1, help="How many lines to answer at once.")] = 64,
    checkpoint: Checkpoint = "best",
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Write the model's answer to each line."""
    from seqyard.text.files import read_lines, read_standard_input

    loaded = seqyard.load(run, plugins=plugins or (), checkpoint=checkpoint)
    if file == "-" and sys.stdin.isatty():
        print("Type a line and press Enter; Ctrl-D ends.", file=sys.stderr)
        batch_size = 1
    lines, echoed = tee(read_standard_input() if file == "-" else read_lines(file))
    for answer, line in zip(loaded.predict_lazily(lines, batch_size), echoed, strict=True):
        print(
            json.dumps({"input": line, "answer": answer}, ensure_ascii=False) if as_json else answer,
            flush=True,
        )


@app.command()
def tasks(plugins: Plugins = None) -> None:
    """List the tasks, with their parameters."""
    from seqyard.cli.task_list import print_tasks

    print_tasks(plugins or [])
