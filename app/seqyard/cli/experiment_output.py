"""What `sweep` and `compare` print."""

import shlex
import textwrap

from seqyard.cli.listings import figure, settings_text, shown_setting, table
from seqyard.experiments.compare import Compared, Comparison
from seqyard.experiments.sweep import Sweep
from seqyard.reporting.results import shortened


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
            lines.append(f"  seqyard compare {shlex.join([second.runs[0], sweep.best_run])}")
    return "\n".join(lines)


def comparison_report(found: Comparison) -> str:
    first, *others = runs = found.runs
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    rows = [
        ["", *(run.run for run in runs)],
        *(
            [key, *(shown_setting(key, run.settings[key]) if key in run.settings else "-" for run in runs)]
            for key in keys
        ),
        *([name, *(f"{run.metrics[name]:{style}}" for run in runs)] for name, style in found.styles.items()),
    ]
    parts = [f"On {found.size} of the {found.split} split:\n{textwrap.indent(table(rows), '  ')}"]
    parts += [_against(found, first, run) for run in others]
    shared = (
        f" A verdict needs p under {found.level:.3g}, as there are {len(others)}." if len(others) > 1 else ""
    )
    return "\n\n".join([*parts, f"This is about these runs: another seed may change it.{shared}"])


def _against(found: Comparison, first: Compared, run: Compared) -> str:
    style, verdict = "+" + found.styles[found.metric], run.verdict or ""
    said = (
        f"{run.run} is {verdict} than {first.run}"
        if " " not in verdict
        else f"{run.run} against {first.run}: {verdict}"
    )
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
