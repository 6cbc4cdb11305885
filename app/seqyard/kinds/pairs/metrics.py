"""Comparing the text that the search writes with the right answers, of which a source may have several.

Only the loss and the token accuracy are measured with the true earlier tokens fed in.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from seqyard.kinds.base import AnswerFormat, wrong_texts
from seqyard.kinds.metrics import Metric, Results, Tally, ratio, wrong_places

# The scripts that have no spaces between words
_HAN = re.compile("[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")
_OTHER_UNSPACED = re.compile("[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff]")  # Thai, kana...
_LONGEST_NGRAM = 4
_ENOUGH_LONG = 0.1  # The share of the targets that must hold such an n-gram


class _Texts(NamedTuple):
    answer: str
    references: tuple[str, ...]
    tokenizer: str


class _Row(NamedTuple):
    example: int
    loss: float
    tokens: int
    wrong: int


def bleu_tokenizer(asked: str, targets: Sequence[str]) -> str:
    """The name of sacrebleu's tokenizer. For `auto`, it follows from the targets' script."""
    if asked != "auto":
        return asked
    text = "".join("".join(targets).split())
    han, others = len(_HAN.findall(text)), len(_OTHER_UNSPACED.findall(text))
    return "13a" if han + others <= 0.2 * len(text) else "zh" if han > 10 * others else "char"


def has_bleu(targets: Sequence[str], tokenizer: str) -> bool:
    """BLEU is 0, or hangs on a few examples, where hardly a target has four tokens."""
    tokenize = _scorer(tokenizer).tokenizer
    return sum(len(tokenize(text).split()) >= _LONGEST_NGRAM for text in targets) >= _ENOUGH_LONG * len(
        targets
    )


def _scorer(tokenizer: str) -> Any:
    from sacrebleu import BLEU

    return BLEU(tokenize=tokenizer, force=True)


def _texts(results: Results) -> list[_Texts]:
    tokenizer = results.predictor.data.params.bleu_tokenizer
    return [_Texts(outcome.answer.text, outcome.references, tokenizer) for outcome in results.outcomes]


def _corpus(texts: Sequence[_Texts]) -> tuple[list[str], list[Any]]:
    """The answers, and the references as sacrebleu takes them: the first of each, the second or None, ..."""
    return [one.answer for one in texts], list(zip_longest(*(one.references for one in texts)))


def _bleu_scorer(texts: Sequence[_Texts]) -> Any:
    targets = [one.references[0] for one in texts]
    tokenizer = bleu_tokenizer(texts[0].tokenizer, targets)
    return _scorer(tokenizer) if has_bleu(targets, tokenizer) else None


def _bleu(texts: Sequence[_Texts]) -> float | None:
    scorer = _bleu_scorer(texts)
    return scorer and float(scorer.corpus_score(*_corpus(texts)).score)


def _bleu_signature(texts: Sequence[_Texts]) -> str | None:
    if scorer := _bleu_scorer(texts):
        # sacrebleu counts the references as it scores, and one example for each count tells it as much.
        scorer.corpus_score(*_corpus(list({len(one.references): one for one in texts}.values())))
    return scorer and str(scorer.get_signature())


def _chrf_scorer(texts: Sequence[_Texts]) -> Any:
    from sacrebleu import CHRF

    return CHRF()


def _chrf(texts: Sequence[_Texts]) -> float:
    return float(_chrf_scorer(texts).corpus_score(*_corpus(texts)).score)


def _tally(scorer_for: Callable[..., Any], groups: Sequence[Sequence[_Texts]]) -> Tally:
    """With the two private methods that sacrebleu's own significance tests use."""
    scorer = scorer_for(texts := list(chain.from_iterable(groups)))
    each = np.array(scorer._extract_corpus_statistics(*_corpus(texts)))
    counts = [part.sum(axis=0) for part in np.split(each, np.cumsum(list(map(len, groups)))[:-1])]
    return Tally(np.array(counts), lambda sums: float(scorer._compute_score_from_stats(sums.tolist()).score))


def _edits(results: Results) -> Iterator[tuple[int | None, int]]:
    symbols = results.predictor.data.symbols
    return ((outcome.edit_distance, len(symbols(outcome.expected))) for outcome in results.outcomes)


def _rows(results: Results) -> Iterator[_Row]:
    batch = results.batch
    parts = results.losses, batch.mask > 0, wrong_places(results)
    sums = (part.sum(axis=(1, 2), dtype=np.float64).tolist() for part in parts)
    return map(_Row, (example.number for example in batch.info["examples"]), *sums)


def _likeliest(rows: Sequence[_Row]) -> list[_Row]:
    """Each example's row with the lowest loss a token."""
    return list({row.example: row for row in sorted(rows, key=lambda row: -row.loss / row.tokens)}.values())


def _copies(results: Results) -> list[_Texts]:
    """`_texts`, with each source as its own answer."""
    sources = (results.predictor.data.without_features(outcome.line) for outcome in results.outcomes)
    return [one._replace(answer=source) for one, source in zip(_texts(results), sources, strict=True)]


_ERROR = Metric(
    "sequence_error", lambda r: ((not o.is_right, 1) for o in r.outcomes), best="lowest", style=".2%"
)
_CHRF = Metric("chrf", _texts, _chrf, best="highest", tally=partial(_tally, _chrf_scorer))
_COPYING = "copying the source"

ANSWERS = AnswerFormat(wrong_pairs=lambda _, batch: wrong_texts([target for _, target in batch.pairs]))
METRICS = (
    _ERROR,
    Metric("symbol_error", _edits, best="lowest", style=".2%"),
    Metric("bleu", _texts, _bleu, best="highest", tally=partial(_tally, _bleu_scorer)),
    _CHRF,
    _CHRF.trivially(_COPYING, _copies),
    _ERROR.trivially(_COPYING, lambda r: ((one.answer not in one.references, 1) for one in _copies(r))),
    Metric(
        "token_accuracy",
        _rows,
        lambda rows: 1 - ratio([(row.wrong, row.tokens) for row in _likeliest(rows)]),
        best="highest",
        style=".2%",
    ),
    Metric("loss", _rows, lambda rows: ratio([(r.loss, r.tokens) for r in _likeliest(rows)]), best="lowest"),
    Metric("examples", lambda r: [len(r.outcomes)], sum, role="size"),
    Metric("tokens", _rows, lambda rows: int(sum(row.tokens for row in _likeliest(rows))), role="size"),
    Metric(
        "reached_limit",
        lambda r: (outcome.answer.cut for outcome in r.outcomes),
        sum,
        role="detail",
        text=lambda count: f"{count:,} of the answers reached the length limit" if count else "",
    ),
    Metric(
        "bleu_signature",
        _texts,
        _bleu_signature,
        role="detail",
        text=lambda text: f"BLEU's signature: {text}",
    ),
)
