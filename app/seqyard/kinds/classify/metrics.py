"""The metrics of labels and of numbers. They come from the answers that `predict` gives."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from seqyard.data.batch import Array
from seqyard.kinds import abstaining
from seqyard.kinds.abstaining import Claim
from seqyard.kinds.base import AnswerFormat
from seqyard.kinds.classify.calibration import calibration_error, gaps
from seqyard.kinds.metrics import LOSS, ROWS, Metric, Results
from seqyard.kinds.words.classes import Hit, hits, macro_f1, overall, per_class, tally_of
from seqyard.kinds.words.corpus import WordBatch

Confusion = Mapping[str, Mapping[str, int]]  # Counts by the expected label, and then by the answer

_WIDEST_MATRIX = 12
_MOST_CONFUSIONS = 8


def _has(*types: str) -> Callable[[Any], bool]:
    return lambda data: data.fitted["type"] in types


def _targets(results: Results) -> list[Any]:
    return [example.target for example in results.batch.examples]


def _details(results: Results, name: str) -> list[Any]:
    return [(outcome.answer.details or {}).get(name, [outcome.answer.text]) for outcome in results.outcomes]


def _hits(results: Results, answers: Sequence[Sequence[str]] | None = None) -> Iterator[Hit]:
    listed = results.predictor.data.labels.listed
    for answer, target in zip(answers or _details(results, "labels"), _targets(results), strict=True):
        yield from hits(set(answer), set(listed(target)))


def _trivial(results: Results) -> Any:
    return results.predictor.data.fitted["trivial"]


def _trivial_hits(results: Results) -> Iterator[Hit]:
    return _hits(results, [results.predictor.data.labels.listed(_trivial(results))] * len(results.batch))


def _baseline_right(results: Results) -> Iterator[tuple[bool, int]]:
    answer = results.predictor.data.written(_trivial(results))
    return ((outcome.expected == answer, 1) for outcome in results.outcomes)


def _gaps(results: Results) -> list[tuple[Array, int]]:
    """Of the answer's probability, or with several labels, of each label's."""
    if results.predictor.data.label_type == "several":
        return [gaps((1 + np.tanh(results.predictions / 2)) / 2, results.batch.labels)]
    return [
        gaps(np.array(_details(results, "probability")), np.array([o.is_right for o in results.outcomes]))
    ]


def _values(results: Results) -> Iterator[tuple[float, float]]:
    return zip(_details(results, "value"), _targets(results), strict=True)


def _correlation(pairs: Sequence[tuple[float, float]]) -> float:
    answers, expected = np.array(pairs).T
    return float(np.corrcoef(answers, expected)[0, 1]) if np.ptp(answers) and np.ptp(expected) else 0.0


def _confusion(pairs: Sequence[tuple[str, str]]) -> Confusion:
    matrix: dict[str, dict[str, int]] = {}
    for (expected, answer), count in sorted(Counter(pairs).items()):
        matrix.setdefault(expected, {})[answer] = count
    return matrix


def classes_in(matrix: Confusion) -> list[str]:
    return sorted({*matrix, *(answer for row in matrix.values() for answer in row)})


def confusions(matrix: Confusion) -> list[tuple[int, str, str]]:
    """Each `(count, expected, answer)` that is a mistake, the commonest first."""
    found = [(n, expected, answer) for expected, row in matrix.items() for answer, n in row.items()]
    return sorted((one for one in found if one[1] != one[2]), key=lambda one: -one[0])


def _confusion_text(matrix: Confusion) -> str:
    names = classes_in(matrix)
    if len(names) > _WIDEST_MATRIX:
        rows = [
            f"{n:5,}  {wanted} -> {answer}" for n, wanted, answer in confusions(matrix)[:_MOST_CONFUSIONS]
        ]
        return "\n".join(["", "The commonest mistakes, expected -> answered:", *rows]) if rows else ""
    width = 2 + max(3, *(len(str(count)) for row in matrix.values() for count in row.values()))
    heading = "".join(f"{f'[{number}]':>{width}}" for number in range(1, len(names) + 1))
    rows = [
        "".join(f"{matrix.get(name, {}).get(answer, '.'):>{width}}" for answer in names)
        + f"  [{number}] {name}"
        for number, name in enumerate(names, 1)
    ]
    return "\n".join(["", "A row for each expected label, and a column for each answer:", heading, *rows])


def confusion(applies: Callable[[Any], Any]) -> Metric:
    def pairs(results: Results) -> Iterator[tuple[str, str]]:
        return ((outcome.expected, outcome.answer.text) for outcome in results.outcomes)

    return Metric("confusion", pairs, _confusion, role="detail", text=_confusion_text, applies=applies)


def _claims(results: Results) -> Iterator[Claim]:
    data = results.predictor.data
    for outcome, target in zip(results.outcomes, _targets(results), strict=True):
        details = outcome.answer.details or {}
        if data.label_type == "one":
            yield Claim(details["probability"], outcome.is_right, target in data.labels.ids)
        else:
            yield from (Claim(details["probabilities"][name], name in target) for name in details["labels"])


def _wrong_pairs(data: Any, batch: WordBatch) -> Iterator[tuple[str, str]]:
    answers = list(dict.fromkeys(data.preprocessor.written(e.target) for e in batch.examples))[:20]
    return ((wrong, right) for right in answers for wrong in answers if wrong != right)


ANSWERS = AnswerFormat(wrong_pairs=_wrong_pairs)

_LABELS, _NUMBER, _COMMONEST = _has("one", "several"), _has("number"), "the commonest class"
_ACCURACY = Metric(
    "accuracy", lambda r: ((o.is_right, 1) for o in r.outcomes), best="highest", style=".2%", applies=_LABELS
)
_MICRO_F1, _MACRO_F1 = (
    Metric(name, _hits, score, "highest", ".2%", applies=applies, tally=partial(tally_of, score))
    for name, score, applies in (
        ("micro_f1", partial(overall, "f1"), _has("several")),
        ("macro_f1", macro_f1, _LABELS),
    )
)
_MSE = Metric("mse", lambda r: (((a - b) ** 2, 1) for a, b in _values(r)), best="lowest", applies=_NUMBER)

METRICS = (
    _MICRO_F1,
    _MICRO_F1.trivially(_COMMONEST, _trivial_hits),
    _ACCURACY,
    _ACCURACY.trivially(_COMMONEST, _baseline_right),
    _MACRO_F1,
    _MACRO_F1.trivially(_COMMONEST, _trivial_hits),
    Metric("calibration_error", _gaps, calibration_error, "lowest", ".4f", applies=_LABELS),
    _MSE,
    _MSE.trivially("the training mean", lambda r: (((_trivial(r) - y) ** 2, 1) for y in _targets(r))),
    Metric("mae", lambda r: ((abs(a - b), 1) for a, b in _values(r)), best="lowest", applies=_NUMBER),
    Metric("correlation", _values, _correlation, "highest", applies=_NUMBER),
    LOSS,
    ROWS,
    per_class(_hits, _LABELS),
    confusion(_has("one")),
    abstaining.metric(_LABELS, _claims),
)
