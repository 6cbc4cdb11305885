"""What `sweep`, `benchmark` and `compare` print."""

from __future__ import annotations

import shlex
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING

from seqyard.cli.listings import figure, settings_text, shown_setting, table
from seqyard.experiments.benchmark.results import Benchmark
from seqyard.experiments.benchmark.tables import tables
from seqyard.reporting.results import shortened
from seqyard.training.bootstrap import FEWEST_SEEDS

if TYPE_CHECKING:  # The command line starts without them.
    from seqyard.experiments.compare import Compared, Comparison
    from seqyard.experiments.sweep import Sweep


def sweep_report(sweep: Sweep) -> str:
    rows = [
        [
            str(trial.number),
            trial.state,
            figure(sweep.metric, trial.value, trial.spread),
            (settings_text(trial.settings) or "as given") + (f"  ({trial.error})" if trial.error else ""),
        ]
        for trial in sweep.trials
    ]
    lines = ["", table([["trial", "state", sweep.metric, "settings"], *rows])]
    if sweep.best_run and sweep.config:
        lines += [
            "",
            f"The best run is {sweep.best_run}. Being the best of several, its figure flatters it.",
            "Next:",
            f"  seqyard train --config {shlex.quote(sweep.config)}",
        ]
        if second := next((trial for trial in sweep.trials[1:] if trial.state == "finished"), None):
            lines.append(f"  seqyard compare {shlex.join([*second.runs, *sweep.trials[0].runs])}")
    return "\n".join(lines)


def benchmark_report(found: Benchmark) -> str:
    notes = "\n".join(textwrap.fill(note, 100, subsequent_indent="  ") for note in found.notes)
    names = ", ".join(Path(file).name for file in found.files)
    return "\n" + "\n\n".join(
        [*map(table, tables(found)), notes, f"In {Path(found.files[0]).parent}: {names}"]
    )


def comparison_report(found: Comparison) -> str:
    first, *others = runs = found.runs
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    rows = [
        ["", *map(_name, runs)],
        *(
            [key, *(shown_setting(key, run.settings[key]) if key in run.settings else "-" for run in runs)]
            for key in keys
        ),
        *([name, *(f"{run.metrics[name]:{style}}" for run in runs)] for name, style in found.styles.items()),
    ]
    if any(len(run.seeds) > 1 for run in runs):
        style = found.styles[found.metric]
        rows.append(
            [f"{found.metric} by seed", *(" ".join(f"{v:{style}}" for v in r.seeds.values()) for r in runs)]
        )
    parts = [f"On {found.size} of the {found.split} split:\n{textwrap.indent(table(rows), '  ')}"]
    parts += [_against(found, first, run) for run in others]
    if len(others) > 1:
        parts.append(f"A verdict needs p under {found.level:.3g}, as there are {len(others)} comparisons.")
    if len(first.seeds) == 1 and any(len(run.seeds) == 1 for run in others):
        parts.append(
            "Single runs say nothing sure of their models, as another seed may turn them round. To judge "
            f"the models, give {FEWEST_SEEDS} or more seeds of each."
        )
    return "\n\n".join(parts)


def _name(run: Compared) -> str:
    return run.run + f" and {len(run.seeds) - 1} more" * (len(run.seeds) > 1)


def _against(found: Comparison, first: Compared, run: Compared) -> str:
    style, verdict = "+" + found.styles[found.metric], run.verdict or ""
    if " " in verdict:
        said = f"{_name(run)} against {_name(first)}: {verdict}"
    elif len(run.seeds) > 1:
        said = f"The model of {_name(run)} is {verdict} than that of {_name(first)}"
    else:
        said = f"The run {run.run} has a {verdict} {found.metric} than the run {first.run}"
    lines = [f"{said}.", f"  {found.metric} {run.difference:{style}}"]
    if run.interval:
        lines[-1] += (
            f", 95% interval {run.interval[0]:{style}} to {run.interval[1]:{style}}, p = {run.p_value:.2g}"
        )
    if run.disagreements is not None:
        lines.append(f"  Examples that they answer differently: {run.disagreements:,}")
    for example in run.examples:
        answers = [
            ["expected", example["expected"]],
            [first.run, example["first"]],
            [run.run, example["answer"]],
        ]
        shown = table([[name, shortened(text)] for name, text in answers])
        lines += [f"    {shortened(example['input'])}", textwrap.indent(shown, "      ")]
    return "\n".join(lines)
