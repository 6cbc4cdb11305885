"""The metrics of chats. Those of answers are for each chat's last one.

Greedy search writes an answer exactly if each of its tokens is the likeliest after those before it. So
training finds `sequence_error` from the logits that its loss needs anyway, and writes no answers.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from seqyard.kinds.metrics import LOSS, TOKEN_ACCURACY, TOKENS, Metric, Results, wrong_places
from seqyard.kinds.pairs.metrics import METRICS as PAIR_METRICS

OF_WRITTEN_ANSWERS = ("symbol_error", "bleu", "chrf", "reached_limit", "bleu_signature")


def _writes(results: Results) -> bool:
    return bool(results.batch.info["writes"].all())


def _if_written(metric: Metric) -> Metric:
    def totals(results: Results) -> Iterable[Any]:
        return metric.totals(results) if _writes(results) else ()

    return replace(metric, totals=totals)


def _errors(results: Results) -> Iterator[tuple[bool, int | None]]:
    """Whether each answer is wrong. With it, the number of an example that has other right answers too."""
    if _writes(results):
        yield from ((not outcome.is_right, None) for outcome in results.outcomes)
        return
    info, scored = results.batch.info, results.batch.mask > 0
    for row, wrong in enumerate(wrong_places(results)):
        example, last = info["examples"][row], info["last"][row]
        if last or info["leads"][row]:  # A chat that was cut has no last answer, and counts as wrong.
            is_wrong = not last or bool(wrong[scored[row]][-last:].any())
            yield is_wrong, example.number if len(example.references) > 1 else None


def _error_rate(entries: Sequence[tuple[bool, int | None]]) -> float:
    best = {number: is_wrong for is_wrong, number in sorted(entries, key=lambda entry: not entry[0])}
    alone = [is_wrong for is_wrong, number in entries if number is None]
    return fmean([*alone, *(is_wrong for number, is_wrong in best.items() if number is not None)])


METRICS = (
    Metric("sequence_error", _errors, _error_rate, best="lowest", style=".2%"),
    *(_if_written(metric) for metric in PAIR_METRICS if metric.name in OF_WRITTEN_ANSWERS),
    TOKEN_ACCURACY,
    LOSS,
    Metric("examples", lambda results: [int(results.batch.info["leads"].sum())], sum, role="size"),
    TOKENS,
)
