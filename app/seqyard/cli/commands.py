"""The commands. Nothing that this imports loads Keras, so that `--help` and an export's answers are quick."""

import json
import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option
from typer.core import TyperGroup

import seqyard
from seqyard.api.doctor import findings
from seqyard.api.export import require_export_options
from seqyard.cli import experiment_commands, forecast_commands, kit_commands
from seqyard.cli.lines import InputLines
from seqyard.cli.options import (
    Checkpoint,
    Config,
    Data,
    Encoding,
    Input,
    Json,
    MinProbability,
    Minutes,
    Plugins,
    Pretrained,
    RequireGpu,
    RunOrExport,
    RunPath,
    RunsPath,
    Seed,
    Set,
    Steps,
    Task,
)
from seqyard.cli.output import answer_line, export_report, training_report
from seqyard.console import print_data, print_message, print_report
from seqyard.data.chat_files import marked_line
from seqyard.data.files import read_standard_input
from seqyard.data.splits import require_entries
from seqyard.data.tables.in_memory import CsvLines
from seqyard.data.tables.writers import csv_lines
from seqyard.errors import InputError, Interrupted
from seqyard.kinds.answer_options import require_options
from seqyard.models.compiling import first_calls_untraced
from seqyard.reporting.results import forecast_cells, metrics_table, with_warnings
from seqyard.spelling import as_flags

_WORK = {"train": "Training", "export": "The export", "sweep": "The sweep"}


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Typer would take `Interrupted` for a plain Ctrl-C, and lose its message and its status."""
        try:
            with as_flags():
                return super().invoke(ctx)
        except Interrupted as stop:
            with suppress(OSError):  # The terminal may be gone.
                print_message(f"{_WORK.get(ctx.invoked_subcommand, 'The command')} {stop}")
            raise typer.Exit(stop.exit_code) from None


app = typer.Typer(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _print_version(asked: bool) -> None:
    if asked:
        print_report(f"seqyard {metadata.version('seqyard')}")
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
    task: Task = None,
    config: Config = None,
    data: Data = None,
    pretrained: Pretrained = None,
    run: Annotated[
        str | None, Option(metavar="DIR", help="The run folder [default: new, under ./runs].")
    ] = None,
    steps: Steps = None,
    minutes: Minutes = None,
    seed: Seed = None,
    set_: Set = None,
    plugins: Plugins = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue --run, or the task's newest run, if it exists.")
    ] = False,
    refit: Annotated[
        bool, Option("--refit", help="Train on the validation data too, with settings chosen before.")
    ] = False,
    require_gpu: RequireGpu = False,
    as_json: Json = False,
) -> None:
    """Train a task and report on its validation split."""
    result = seqyard.train(
        task,
        config=config,
        data=data or (),
        run=run,
        steps=steps,
        seed=seed,
        overrides=set_ or (),
        plugins=plugins or (),
        resume=resume,
        require_gpu=require_gpu,
        pretrained=pretrained,
        minutes=minutes,
        refit=refit,
    )
    if as_json:
        print_report(json.dumps({**result.metrics, "run": str(result.path)}))
    else:
        print_report(training_report(result, plugins or []))


@app.command()
def evaluate(
    run: RunPath,
    split: Annotated[Literal["valid", "test"], Option(help="The split to score.")] = "valid",
    data: Data = None,
    set_: Set = None,
    errors: Annotated[
        str | None, Option(metavar="FILE", help="Write each wrong example, as JSON Lines.")
    ] = None,
    cache: Annotated[
        int, Option(metavar="N", help="For a language model, also score with a cache of N tokens.")
    ] = 0,
    dynamic: Annotated[
        bool, Option("--dynamic", help="For a language model, also score while learning from the text.")
    ] = False,
    precision: Annotated[
        float | None,
        Option(metavar="P", help="Find the --min-probability at which P of the answers are right."),
    ] = None,
    min_probability: Annotated[
        float | None, Option(metavar="P", help="Also show what this threshold would give.")
    ] = None,
    checkpoint: Checkpoint = "best",
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Score a trained run."""
    require_entries(data or ())  # Before the model is loaded, which takes seconds
    loaded = seqyard.load(run, plugins=plugins or (), checkpoint=checkpoint, overrides=set_ or ())
    values = loaded.evaluate(
        split,
        data=data or (),
        errors=errors,
        cache=cache,
        dynamic=dynamic,
        precision=precision,
        min_probability=min_probability,
    )
    metrics = loaded.task.kind.metrics_for(loaded.task)
    print_report(json.dumps(values) if as_json else metrics_table(metrics, values, split, loaded.step))


@app.command()
def predict(
    run: RunOrExport,
    file: Input = "-",
    output: Annotated[
        str | None,
        Option(metavar="TABLE", help="Read --input as a table, and write its rows here with answers."),
    ] = None,
    column: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="With --output, the column to read, if not the run's source."),
    ] = None,
    encoding: Encoding = "utf-8",
    beam: Annotated[int | None, Option(metavar="N", help="For pairs, the beam's width; 1 is greedy.")] = None,
    nbest: Annotated[
        int | None, Option(metavar="N", help="For pairs and labels, write N answers with their scores.")
    ] = None,
    min_probability: MinProbability = None,
    explain: Annotated[
        bool, Option("--explain", help="For a classifier, add the words that mattered most.")
    ] = False,
    plot: Annotated[str | None, Option(metavar="FILE", help="Draw a forecast, as PNG, SVG or PDF.")] = None,
    batch_size: Annotated[int, Option(metavar="N", help="How many lines to answer at once.")] = 64,
    set_: Set = None,
    checkpoint: Checkpoint = "best",
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Write the model's answer to each line, or add it to each row of a table, or forecast a table."""
    if (output and (file == "-" or as_json)) or (column and not output):
        raise InputError(
            "a table needs both --input TABLE and --output TABLE, whose ending tells the format."
        )
    lines = InputLines(file, encoding)
    loaded = seqyard.load(run, plugins=plugins or (), checkpoint=checkpoint, overrides=set_ or ())
    if plot and not loaded.forecasts:
        raise InputError(f"--plot is for forecasts, and the task is '{loaded.task.name}'.")
    require_options(loaded.predictor(), min_probability, explain)
    asked: dict[str, Any] = {"beam": beam, "min_probability": min_probability, "explain": explain}
    if output:
        names = [int(name) if name.isdecimal() else name for name in column or []]
        options: dict[str, Any] = {
            "column": names[0] if len(names) == 1 else names or None,
            "encoding": encoding,
            "nbest": nbest,
            "plot": plot,
        }
        rows = loaded.predict_table(file, output, batch_size, **options, **asked)
        print_message(f"Wrote {rows:,} rows to {output}")
        return
    if loaded.forecasts:
        _print_forecast(loaded, file, encoding, as_json, plot)
        return

    def as_inputs(read: Iterator[str]) -> Iterator[str]:
        if loaded.reads_series:  # A file's name tells its format.
            return loaded.series(file if lines.is_file and file != "-" else read, encoding)
        return map(marked_line, read) if loaded.chats else read

    if not loaded.is_export:
        loaded.call_graphs_through(first_calls_untraced())
    lines.start(loaded.task.kind.longest_line, as_inputs)
    found = loaded.answers(
        lines, batch_size, nbest=1 if nbest is None else nbest, read_ahead=lines.is_file, **asked
    )
    for answers in with_warnings(found):
        print_data(answer_line(lines.unanswered.popleft(), answers, nbest is not None, as_json))


def _print_forecast(run: "seqyard.Run", file: str, encoding: str, as_json: bool, plot: str | None) -> None:
    table = CsvLines(read_standard_input(encoding, setting="--encoding={}".format)) if file == "-" else file
    rows = run.forecast(table, encoding=encoding, plot=plot)
    cells = forecast_cells(rows, keeps_notices=False)
    print_data(
        "\n".join([json.dumps(row, ensure_ascii=False) for row in rows] if as_json else csv_lines(cells))
    )


@app.command()
def generate(
    run: RunOrExport,
    prompt: Annotated[str, Option(metavar="TEXT", help="The text to continue.")] = "",
    tokens: Annotated[int, Option(metavar="N", help="How many tokens to add.")] = 200,
    temperature: Annotated[float, Option(metavar="T", help="Lower is safer; 0 takes the likeliest.")] = 1.0,
    top_p: Annotated[float, Option(metavar="P", help="Draw from the likeliest tokens that sum to P.")] = 1.0,
    seed: Annotated[int | None, Option(metavar="N", help="Makes the text repeatable.")] = None,
    checkpoint: Checkpoint = "best",
    plugins: Plugins = None,
) -> None:
    """Write text with a language model."""
    loaded = seqyard.load(run, plugins=plugins or (), checkpoint=checkpoint)
    prompt = os.fsencode(prompt).decode(errors="replace")  # As UTF-8, also under an ASCII locale
    print_data(loaded.generate(prompt, tokens=tokens, temperature=temperature, top_p=top_p, seed=seed))


@app.command()
def score(
    run: RunOrExport,
    file: Input = "-",
    encoding: Encoding = "utf-8",
    checkpoint: Checkpoint = "best",
    plugins: Plugins = None,
    as_json: Json = False,
) -> None:
    """Write a language model's log-probability of each line."""
    lines = InputLines(file, encoding)
    loaded = seqyard.load(run, plugins=plugins or (), checkpoint=checkpoint)
    lines.start(loaded.task.kind.longest_line)
    for found in loaded.line_scores(lines):
        record = json.dumps({"input": lines.unanswered.popleft(), **found._asdict()}, ensure_ascii=False)
        print_data(record if as_json else f"{found.log_probability:.4f}")


@app.command()
def export(
    run: RunPath,
    folder: Annotated[
        str,
        Argument(metavar="DIR", help="Gets a new version, DIR/1, DIR/2, ..., or for transformers the files."),
    ],
    format: Annotated[
        Literal["savedmodel", "onnx", "transformers"],
        Option(help="For TensorFlow Serving; for predict and serve with no TensorFlow; or for transformers."),
    ] = "savedmodel",
    quantize: Annotated[
        Literal["int8"] | None, Option(help="For ONNX: a quarter of the size, and faster.")
    ] = None,
    data: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="For ONNX: check it on this, in place of the validation split."),
    ] = None,
    set_: Set = None,
    checkpoint: Checkpoint = "best",
    plugins: Plugins = None,
) -> None:
    """Write a model to ship: a SavedModel with a .keras file, ONNX, or a folder for transformers."""
    require_export_options(format, quantize, data or ())
    require_entries(data or ())
    loaded = seqyard.load(run, plugins=plugins or (), checkpoint=checkpoint, overrides=set_ or ())
    print_report(
        export_report(loaded, loaded.export(folder, format, quantize=quantize, data=data or ()), format)
    )


@app.command()
def serve(
    run: RunOrExport,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in, with a token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="0 is any free one.")] = 8000,
    no_token: Annotated[
        bool, Option("--no-token", help="Let anyone who can reach --host use the model.")
    ] = False,
    min_probability: MinProbability = None,
    set_: Set = None,
    checkpoint: Checkpoint = "best",
    plugins: Plugins = None,
) -> None:
    """Answer over HTTP, with a page on which to try the model."""
    seqyard.serve(
        run,
        host=host,
        port=port,
        no_token=no_token,
        min_probability=min_probability,
        plugins=plugins or (),
        checkpoint=checkpoint,
        overrides=set_ or (),
    )
    # Python would wait for a thread that is still inside a graph, which nothing can interrupt.
    deadline = threading.Timer(1, os._exit, [0])
    deadline.daemon = True
    deadline.start()


@app.command()
def board(
    folder: RunsPath = "runs",
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="[default: the first free one from 6006]")
    ] = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Anyone who can reach it sees the runs.")
    ] = "127.0.0.1",
) -> None:
    """Serve TensorBoard, on this machine only unless --host says otherwise."""
    from seqyard.reporting.server import serve  # An install for serving has no TensorBoard.

    serve(Path(folder).expanduser(), host, port)


@app.command()
def doctor(require_gpu: RequireGpu = False, as_json: Json = False) -> None:
    """Check that this machine can train, on each of its devices."""
    found = []
    for finding in findings(require_gpu):
        found.append(finding)
        if not as_json:
            print_report(str(finding))
    failed = [finding.name for finding in found if finding.status == "failed"]
    if as_json:
        print_report(json.dumps({"healthy": not failed, "findings": list(map(asdict, found))}))
    if failed:
        raise InputError(f"these checks failed: {', '.join(failed)}.")


app.add_typer(experiment_commands.app)
app.add_typer(forecast_commands.app)
app.add_typer(kit_commands.app)
