"""Results as plain text."""

import textwrap
from collections.abc import Mapping
from typing import Any

from seqyard.reporting.reporter import Examples

_RATES = ("sequence_error", "symbol_error", "token_accuracy")
_NOT_SCORES = ("step", "best_step", "split", "run", "tokens", "examples", "reached_limit")
_MOST_LEVELS = 32
_WIDEST_EXAMPLE = 200


def metrics_line(metrics: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in _scores(metrics).items())


def metrics_table(metrics: Mapping[str, Any], split: str, step: int) -> str:
    unit = "examples" if "examples" in metrics else "tokens"
    scores = _scores(metrics)
    width = max(map(len, scores))
    lines = [f"The checkpoint of step {step}, on {metrics[unit]:,} {unit} of the {split} split:"]
    lines += [f"  {name:<{width}}  {value}" for name, value in scores.items()]
    if metrics.get("reached_limit"):
        lines.append(f"  {metrics['reached_limit']:,} of the answers reached the length limit")
    for name, levels in metrics.items():
        if name.endswith("by_difficulty") and 1 < len(levels) <= _MOST_LEVELS:
            subject = name.removesuffix("by_difficulty").rstrip("_")
            listed = "  ".join(
                f"{level}={value:{'.3g' if subject else '.1%'}}" for level, value in levels.items()
            )
            heading = f"{subject or 'error'} by difficulty"
            lines.append(
                textwrap.fill(f"{heading}: {listed}", 100, initial_indent="  ", subsequent_indent="    ")
            )
    if cache := metrics.get("cache"):
        lines += [
            f"With a cache of the last {cache['size']:,} tokens, fitted on the valid split "
            f"(sharpness {cache['sharpness']:g}, share {cache['share']:g}):",
            f"  {'perplexity':<{width}}  {cache['perplexity']:.4g}",
        ]
    return "\n".join(lines)


def examples_list(examples: Examples) -> str:
    lines = ["Examples:"]
    for line, answer, expected in examples:
        verdict = "correct" if answer == expected else f"expected {shortened(expected)}"
        lines += [f"  {shortened(line)}", f"    -> {shortened(answer)}  ({verdict})"]
    return "\n".join(lines)


def scores_of(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Without the counts and the tables."""
    return {name: v for name, v in metrics.items() if name not in _NOT_SCORES and not isinstance(v, Mapping)}


def shown_score(name: str, value: float) -> str:
    return f"{value:.2%}" if name in _RATES else f"{value:.4g}"


def _scores(metrics: Mapping[str, Any]) -> dict[str, str]:
    return {name: shown_score(name, value) for name, value in scores_of(metrics).items()}


def one_line(text: str) -> str:
    """`text` with its line ends spelt out."""
    return text.replace("\n", "\\n").replace("\r", "\\r")


def shortened(text: str) -> str:
    text = one_line(text) if text.strip() else repr(text)
    return text if len(text) <= _WIDEST_EXAMPLE else text[:_WIDEST_EXAMPLE] + "..."
