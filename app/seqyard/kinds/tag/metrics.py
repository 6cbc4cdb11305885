"""The metrics of tags, from the answers that `predict` gives and the tags as the files have them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain

import numpy as np

from seqyard.data.batch import Array
from seqyard.kinds import abstaining
from seqyard.kinds.base import AnswerFormat
from seqyard.kinds.classify.calibration import calibration_error, gaps
from seqyard.kinds.metrics import LOSS, ROWS, Metric, Results
from seqyard.kinds.tag.dataset import TagBatch, TagDataset
from seqyard.kinds.tag.predictor import probabilities_in
from seqyard.kinds.tag.spans import spans_in
from seqyard.kinds.words.classes import Hit, hits, overall, per_class, tally_of

Compared = Iterator[tuple[Sequence[str], Sequence[str]]]  # Each sentence's answer and expected tags


def _answers(results: Results) -> Compared:
    return ((outcome.answer.text.split(), outcome.expected.split()) for outcome in results.outcomes)


def _trivial(results: Results) -> Compared:
    commonest = results.predictor.data.commonest_tags
    return ((commonest(line), tags) for line, tags, _ in results.batch.examples)


def _right(compared: Callable[[Results], Compared], results: Results) -> Iterator[tuple[int, int]]:
    return ((sum(map(str.__eq__, answer, tags)), len(tags)) for answer, tags in compared(results))


def _hits(compared: Callable[[Results], Compared], results: Results) -> Iterator[Hit]:
    """Of spans, or where there are none, of single tags."""
    for answer, tags in compared(results):
        if results.predictor.data.scheme:
            yield from hits(set(spans_in(answer)), set(spans_in(tags)), lambda span: span.label)
        else:
            yield from hits(set(enumerate(answer)), set(enumerate(tags)), lambda placed: placed[1])


def _claims(results: Results) -> Iterator[abstaining.Claim]:
    """Each span that was answered."""
    for outcome, (answer, tags) in zip(results.outcomes, _answers(results), strict=True):
        expected = set(spans_in(tags))
        for span, probability in zip(spans_in(answer), probabilities_in(outcome), strict=True):
            yield abstaining.Claim(probability, span in expected)


def _gaps(results: Results) -> list[tuple[Array, int]]:
    claims = np.array(list(_claims(results)))
    return [gaps(claims[:, 0], claims[:, 1])] if len(claims) else []


def _has_spans(data: TagDataset) -> bool:
    return bool(data.fitted["scheme"])


def _of_spans(score: str) -> Metric:
    """It is 0 where no span is expected or answered, as seqeval has it, and so never left out."""
    return Metric(
        f"span_{score}",
        lambda results: [list(_hits(_answers, results))],
        lambda batches: overall(score, [hit for batch in batches for hit in batch]),
        "highest",
        ".2%",
        applies=_has_spans,
        tally=lambda groups: tally_of(partial(overall, score), list(map(chain.from_iterable, groups))),
    )


def _wrong_pairs(data: TagDataset, batch: TagBatch) -> Iterator[tuple[str, str]]:
    """A wrong answer has as many tags as the right one."""
    names = data.preprocessor.tags
    for _, tags, _ in batch.examples:
        for wrong in (tags[::-1], [names[0]] * len(tags), [names[-1]] * len(tags)):
            yield " ".join(wrong), " ".join(tags)


ANSWERS = AnswerFormat(wrong_pairs=_wrong_pairs)

_SPAN_F1 = _of_spans("f1")
_ACCURACY = Metric("token_accuracy", partial(_right, _answers), best="highest", style=".2%")
_COMMONEST = "each word's commonest tag"

METRICS = (
    _SPAN_F1,
    _SPAN_F1.trivially(_COMMONEST, lambda results: [list(_hits(_trivial, results))]),
    _of_spans("precision"),
    _of_spans("recall"),
    _ACCURACY,
    _ACCURACY.trivially(_COMMONEST, partial(_right, _trivial)),
    Metric("sequence_error", lambda r: ((not o.is_right, 1) for o in r.outcomes), best="lowest", style=".2%"),
    Metric("calibration_error", _gaps, calibration_error, "lowest", ".4f", applies=_has_spans),
    LOSS,
    ROWS,
    Metric("tokens", lambda r: [int(r.batch.seq_length.sum())], sum, role="size"),
    per_class(partial(_hits, _answers)),
    abstaining.metric(_has_spans, _claims),
)
