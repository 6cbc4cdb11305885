"""How a notebook shows a run."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from seqyard.kinds.metrics import MetricSet
from seqyard.reporting.reporter import Examples
from seqyard.reporting.results import shortened

_LEFT = 'style="text-align: left" dir="auto"'


def run_html(
    title: str, facts: Mapping[str, str], metrics: MetricSet, values: Mapping[str, Any], examples: Examples
) -> str:
    baselines = metrics.baselines(values)
    scores = [
        (
            one.name,
            f"{value:{one.style}}",
            f"{baselines[one.name][1]:{one.style}}" if one.name in baselines else "",
        )
        for one, value in metrics.among(values, "score")
    ]
    worked = [[shortened(text) for text in example] for example in examples]
    tables = [
        _table((), facts.items()),
        _table(("metric", "validation", "baseline"), scores) if scores else "",
        _table(("example", "answer", "expected"), worked) if worked else "",
    ]
    # The classes keep MathJax from taking what stands between two dollar signs for a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{escape(title)}</b>{"".join(tables)}</div>'


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [_row("th", header)] * bool(header) + [_row("td", row) for row in rows]
    return f'<table style="margin: .5em 0">{"".join(lines)}</table>'


def _row(tag: str, cells: Sequence[str]) -> str:
    return f"<tr>{''.join(f'<{tag} {_LEFT}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
