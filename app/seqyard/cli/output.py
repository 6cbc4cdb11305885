"""What `train`, `predict` and `export` write to standard output."""

import json
import shlex
from typing import TYPE_CHECKING

from seqyard.kinds.answer_options import explaining_words
from seqyard.kinds.predictor import Answer
from seqyard.reporting.results import answer_record, examples_list, metrics_table, one_line

if TYPE_CHECKING:
    from seqyard.api.run import Run
    from seqyard.export.formats import Export


def training_report(run: "Run", plugins: list[str]) -> str:
    training = run.settings.training
    if training.refit and "loss" not in run.metrics:
        said = "This run has learnt from its validation data too, so it has no validation figure of its own."
        return f"\n{said}\n\n{_next_commands(run, plugins)}"
    refitted = (
        "Those figures are the first training's. The model that answers has also learnt from that data."
    )
    parts = [
        metrics_table(run.task.kind.metrics_for(run.task), run.metrics, "valid", run.step),
        refitted if training.refit else examples_list(run.examples),
        _next_commands(run, plugins),
    ]
    if run.suggested_model:
        parts.append(
            "With this little data, a pretrained model usually does better. For English, add:\n"
            f"  --pretrained {run.suggested_model}"
        )
    if training.steps and run.metrics["step"] != training.steps:
        patience = f"{training.best_metric} had not improved for {training.patience} evaluations"
        cause = f"the callback {run.stopped_by} ended it" if run.stopped_by else patience
        parts.insert(0, f"Stopped early at step {run.metrics['step']}: {cause}.")
    if training.steps and run.step == 0:
        parts.insert(0, "Training did not improve on the weights that it started from, so those are kept.")
    return "\n" + "\n\n".join(parts)


def _next_commands(run: "Run", plugins: list[str]) -> str:
    place = shlex.join([str(run.path), *(word for path in plugins for word in ("--plugins", path))])
    data = run.settings.data
    split = "test" if not data or any(entry.startswith("test=") for entry in data) else "valid"
    lines = (example.line for example in run.examples if example.line.splitlines() == [example.line])
    line = shlex.quote(next(lines, "YOUR LINE"))
    commands = [command.format(run=place, line=line) for command in run.task.kind.commands]
    if split == "test" or "loss" in run.metrics:
        commands.append(f"seqyard evaluate {place} --split {split}")
    if run.settings.model["name"] != "ensemble":
        commands.append(f"seqyard board {shlex.quote(str(run.path))}")
    return "\n  ".join(["Next:", *commands])


def answer_line(line: str, answers: list[Answer], nbest: bool, as_json: bool) -> str:
    """Always one line. A plain n-best list is answer, score, answer, score, ... between tabs.

    An explanation comes last, after a tab.
    """
    if as_json:
        return json.dumps(answer_record(line, answers, nbest), ensure_ascii=False)
    cells = [one_line(answers[0].text)]
    if nbest and answers[0].score is not None:
        cells = [one_line(answer.text).replace("\t", "\\t") + f"\t{answer.score:.4f}" for answer in answers]
    words = explaining_words(answers[0])
    return "\t".join(cells if words is None else [*cells, words])


def export_report(run: "Run", export: "Export", format: str) -> str:
    path, signatures, notes = export.path, export.signatures, export.notes
    checked = [f"  {line}" for line in str(export.check).splitlines()] if export.check else []
    if format == "savedmodel":
        heading = f"Exported step {run.step} to {path}, with the Keras model as {path / 'model.keras'}"
        return "\n".join(
            [heading, *(f"  {name}: {tensors}" for name, tensors in signatures.items()), *checked, *notes]
        )
    megabytes = sum(file.stat().st_size for file in path.iterdir()) / 1e6
    lines = [f"Exported step {run.step} to {path} ({megabytes:,.1f} MB)"]
    if export.check:
        lines += checked
        for name, (before, after) in export.check.metrics.items():
            lines.append(
                f"  {name}: {before:.4f} for the run, {after:.4f} for the export ({after - before:+.4f})"
            )
    if format == "transformers":
        following = f"transformers.{signatures['model']}.from_pretrained({str(path)!r})"
    else:
        following = f"seqyard serve {shlex.quote(str(path.parent))}"
    return "\n".join([*lines, *notes, "Next:", f"  {following}"])
