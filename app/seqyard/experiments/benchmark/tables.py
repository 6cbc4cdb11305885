"""A benchmark's table for each task, as rows of text, and as CSV, Markdown and LaTeX."""

import re
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from seqyard.console import escaped
from seqyard.data.tables.writers import csv_lines
from seqyard.experiments.benchmark.results import Benchmark, Point, Result
from seqyard.experiments.benchmark.sizes import TOLERANCE, is_near
from seqyard.reporting.results import one_line
from seqyard.runs.files import write_text
from seqyard.spelling import split_option

Rows = list[list[str]]
_Column = tuple[Callable[[Result], float | None], str]  # A seed's figure, and its format

_CSV = (
    *("task", "model", "seed", "weights", "accuracy", "accuracy_beyond", "metric", "value", "value_beyond"),
    *("split", "units", "state_size", "state_growth", "steps", "steps_per_second", "learning_rate"),
    *("run", "error"),
)
_LATEX = {
    **{letter: f"\\{letter}" for letter in "#$%&_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*"},  # After a row's end, these would be its options.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def tables(found: Benchmark) -> list[Rows]:
    """The first row of each is its heading, which begins with the task."""
    return [_table(task, models, found.styles[task]) for task, models in found.by_task().items()]


def notes_on(found: Benchmark) -> list[str]:
    seeds = max(len(seeds) for models in found.by_task().values() for seeds in models.values())
    notes = [f"Each figure is the mean of {seeds} seeds, with their range."]
    if seeds == 1:
        notes = ["Each figure is of one seed, and another may change it."]
    if any(one.by_length for one in found.results):
        notes[0] += " Under a length is the accuracy of the scored tokens."
    if any(one.edge for one in found.results):
        notes.append("* The lowest or highest rate that was tried. Add to learning_rates to try further.")
    for task, models in found.by_task().items():
        notes += _task_notes(task, models)
    return notes


def write_tables(found: Benchmark, folder: Path) -> list[Path]:
    records = [{key: record[key] for key in _CSV} for record in map(asdict, found.results)]
    comments = (f"% {_printable(note)}" for note in found.notes)
    texts = {
        "results.csv": "\n".join(csv_lines(records)),
        "table.md": "\n\n".join([*map(_markdown, tables(found)), *map(_in_markdown, found.notes)]),
        "table.tex": "\n\n".join([*map(_latex, tables(found)), *comments]),
    }
    for name, text in texts.items():
        write_text(folder / name, text + "\n")
    return [folder / name for name in texts]


def _span(axis: str, points: Sequence[Point]) -> str:
    ends = dict.fromkeys([points[0].low, points[-1].high])
    return f"{axis} " + " to ".join(f"{end:,.10g}" for end in ends)


def _table(task: str, models: Mapping[str, Sequence[Result]], style: str) -> Rows:
    columns = _columns([result for seeds in models.values() for result in seeds], style)
    rows = [[task, "weights", "state", "steps/s", "rate", *columns]]
    for model, seeds in models.items():
        first = next((one for one in seeds if one.steps), seeds[0])
        speeds = [one.steps_per_second for one in seeds if one.steps_per_second]
        speed = f"{float(f'{statistics.median(speeds):.3g}'):g}" if speeds else "-"
        rate = f"{first.learning_rate:g}{'*' * bool(first.edge)}" if first.learning_rate else "-"
        figures = (_figure(list(map(value, seeds)), own) for value, own in columns.values())
        rows.append([model, f"{first.weights:,}", _state(first), speed, rate, *figures])
    return rows


def _columns(results: Sequence[Result], style: str) -> dict[str, _Column]:
    fullest = max(results, key=lambda one: len(one.by_length))
    within = [point for point in fullest.by_length if not point.is_beyond]
    past, axis = fullest.by_length[len(within) :], fullest.axis
    columns: dict[str, _Column] = {}
    if len({one.steps for one in results} - {None}) > 1:
        columns["steps"] = lambda one: one.steps, ".0f"
    columns[_span(axis, within) if within else fullest.metric] = lambda one: one.value, style
    if any(one.value_beyond is not None for one in results):
        is_past = past and past[0].low > within[-1].high
        columns[_span(axis, past) if is_past else "harder"] = lambda one: one.value_beyond, style
        if is_past and len(past) > 1:
            columns[_span(axis, past[-1:])] = _at_longest, style
    elif fullest.metric == "perplexity":  # Papers on characters give nats.
        columns["loss"] = lambda one: one.metrics.get("loss"), ".4g"
    return columns


def _at_longest(result: Result) -> float | None:
    return None if result.value_beyond is None else result.by_length[-1].accuracy


def _state(result: Result) -> str:
    if result.state_growth:
        return f"{result.state_size:,} + " * bool(result.state_size) + f"{result.state_growth:,} a step"
    return "-" if result.state_size is None else f"{result.state_size:,}"


def _figure(seeds: Sequence[float | None], style: str) -> str:
    if not (values := [value for value in seeds if value is not None]):
        return "-"
    style = ".1%" if style.endswith("%") else style
    low, mean, high = (f"{value:{style}}" for value in (min(values), statistics.fmean(values), max(values)))
    return mean if low == high else f"{mean} ({low.rstrip('%')}-{high.rstrip('%')})"


def _task_notes(task: str, models: Mapping[str, Sequence[Result]]) -> Iterator[str]:
    first, *_ = firsts = [seeds[0] for seeds in models.values()]
    if first.split == "valid":
        yield (
            f"{task} has no test split, so its figures are of the validation split, which also chose the "
            f"rates and checkpoints. Give one with {split_option('test')}."
        )
    sizes = [one.weights for one in firsts]
    if not is_near(max(sizes), (min(sizes) + max(sizes)) // 2):
        yield f"On {task}, the models' weights are not all within {TOLERANCE:.0%} of one size."
    for model, seeds in models.items():
        diverged = [one for one in seeds if one.steps is None]
        if seeds[0].learning_rate is None:
            yield f"{model} on {task} diverged at every rate: {seeds[0].error}"
        elif diverged:
            yield f"{model} on {task} diverged at {len(diverged)} of {len(seeds)} seeds, which are left out."
        if unscored := [one for one in seeds if one.error and one.steps]:
            count = f"{len(unscored)} of {len(seeds)} seeds"
            yield f"{model} on {task} has no figure past the trained range at {count}: {unscored[0].error}"


def _printable(text: str) -> str:
    return escaped(one_line(text)).replace("\t", " ")


def _in_markdown(text: str) -> str:
    """Entities serve for the marks that some readers do not let a backslash escape."""
    text = re.sub(r"[\\`*\[\]|]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _printable(text))
    return re.sub(r"[<>&~$]|^[-+#]", lambda mark: f"&#{ord(mark[0])};", text)


def _markdown(rows: Rows) -> str:
    heading, *others = ([_in_markdown(cell) for cell in row] for row in rows)
    lines = [heading, ["---", *["--:"] * (len(heading) - 1)], *others]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _latex(rows: Rows) -> str:
    """It needs no package."""
    escapes = str.maketrans(_LATEX)
    heading, *others = (
        " & ".join(_printable(cell).translate(escapes) for cell in row) + r" \\" for row in rows
    )
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    return "\n".join([begin, r"\hline", heading, r"\hline", *others, r"\hline", r"\end{tabular}"])
