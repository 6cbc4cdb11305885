"""Results as plain text."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from seqyard.kinds.metrics import INTERVAL, MetricSet
from seqyard.kinds.predictor import Answer
from seqyard.notices import Notice, NoticeWarnings, notices_cell
from seqyard.reporting.reporter import Examples

_WIDEST_EXAMPLE = 200


def metrics_line(metrics: MetricSet, values: Mapping[str, Any]) -> str:
    return ", ".join(
        f"{metric.name} {value:{metric.style}}" for metric, value in metrics.among(values, "score")
    )


def metrics_table(metrics: MetricSet, values: Mapping[str, Any], split: str, step: int) -> str:
    (unit, size), *_ = metrics.among(values, "size")
    scores = metrics.among(values, "score")
    width = max(len(metric.name) for metric, _ in scores)
    trivial, lines = metrics.baselines(values), []
    for metric, value in scores:
        lines.append(f"{metric.name:<{width}}  {value:{metric.style}}")
        if ends := values.get(metric.name + INTERVAL):
            lines[-1] += f"  (95% interval {ends[0]:{metric.style}} to {ends[1]:{metric.style}})"
        if metric.name in trivial:
            method, figure = trivial[metric.name]
            lines[-1] += f"  (baseline {figure:{metric.style}}: {method})"
        if metric.name in values.get("unseen_metrics", ()):
            lines[-1] += f"  (unseen {values['unseen_metrics'][metric.name]:{metric.style}})"
    if "trained_on" in values:
        lines.append(_overlap(values["trained_on"], size, unit.name))
    lines += filter(None, (metric.text(value) for metric, value in metrics.among(values, "detail")))
    changed = ", which has changed since training" if values.get("data_changed") else ""
    source = _names(values["scored_files"]) if "scored_files" in values else f"the {split} split{changed}"
    heading = f"The checkpoint of step {step}, on {size:,} {unit.name} of {source}:"
    return "\n".join([heading, *(textwrap.indent(line, "  ") for line in lines)])


def _names(files: Sequence[str]) -> str:
    first = Path(files[0])
    name = first.relative_to(Path.cwd()) if first.is_relative_to(Path.cwd()) else first
    return f"{name} and {len(files) - 1:,} more" if len(files) > 1 else str(name)


def _overlap(trained_on: int | None, size: int, unit: str) -> str:
    if trained_on is None:
        return "The training data has changed or gone, so it is not known whether it held any of these."
    if trained_on == size:
        return f"The run was trained on all of these {unit}, so the figures say nothing of new ones."
    others = f"'unseen' is for the other {size - trained_on:,}."
    return f"The run was trained on {trained_on:,} of these {unit}. {others}"


def examples_list(examples: Examples) -> str:
    lines = ["Examples:"]
    for line, answer, expected in examples:
        verdict = "correct" if answer == expected else f"expected {shortened(expected)}"
        given = shortened(line) if line else "(to see the input, give the task a `describe`)"
        lines += [f"  {given}", f"    -> {shortened(answer)}  ({verdict})"]
    return "\n".join(lines) if examples else "To see worked examples here, give the task a `describe`."


def one_line(text: str) -> str:
    """`text` with its line ends spelt out."""
    return text.replace("\n", "\\n").replace("\r", "\\r")


def shortened(text: str) -> str:
    text = one_line(text) if text.strip() else repr(text)
    return text if len(text) <= _WIDEST_EXAMPLE else text[:_WIDEST_EXAMPLE] + "..."


def with_warnings(found: Iterable[list[Answer]]) -> Iterator[list[Answer]]:
    """Passes each line's answers on, and gives their notices as warnings too."""
    warnings = NoticeWarnings()
    for number, answers in enumerate(found, 1):
        warnings.give(answers[0].notices, f"line {number}: ")
        yield answers


def forecast_cells(rows: Iterable[Mapping[str, Any]], keeps_notices: bool) -> list[dict[str, Any]]:
    """A forecast's rows for a table. Their notices become warnings, and may stay as text."""
    warnings, table = NoticeWarnings(), list(map(dict, rows))
    for cells in table:
        warnings.give(notices := [Notice(**notice) for notice in cells.pop("notices", ())])
        cells |= notices_cell(notices) if keeps_notices else {}
    return table


def answer_record(line: str, answers: Sequence[Answer], nbest: bool) -> dict[str, Any]:
    """What `predict --json` writes for a line, and the server sends."""
    best, others = answers[0], {"nbest": [_record(answer) for answer in answers]} if nbest else {}
    unknown = {"unknown": best.unknown} if best.unknown or best.score is not None or best.details else {}
    notices = {"notices": list(map(asdict, best.notices))} if best.notices else {}
    return {"input": line, **_record(best), **unknown, **others, **notices}


def _record(answer: Answer) -> dict[str, Any]:
    if answer.score is None or answer.details:
        return {"answer": answer.text, **(answer.details or {})}
    return {
        "answer": answer.text,
        "score": answer.score,
        "log_probability": answer.log_probability,
        "reached_limit": answer.cut,
    }
