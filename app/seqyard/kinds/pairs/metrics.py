"""Comparing the text that the search writes with the target.

Only the loss and the token accuracy are measured with the true earlier tokens fed in.
"""

from collections.abc import Iterator, Sequence

from seqyard.kinds.metrics import EXAMPLES, LOSS, TOKEN_ACCURACY, TOKENS, Metric, Results

Texts = tuple[str, str, str]  # An answer, its target, and the name of sacrebleu's tokenizer


def _edits(results: Results) -> Iterator[tuple[int, int]]:
    from rapidfuzz.distance import Levenshtein

    symbols = results.predictor.data.symbols
    for outcome in results.outcomes:
        wanted = symbols(outcome.expected)
        yield Levenshtein.distance(symbols(outcome.answer.text), wanted), len(wanted)


def _texts(results: Results) -> list[Texts]:
    tokenizer = results.predictor.data.params.bleu_tokenizer
    return [(outcome.answer.text, outcome.expected, tokenizer) for outcome in results.outcomes]


def _bleu(texts: Sequence[Texts]) -> float:
    from sacrebleu import BLEU

    answers, targets, (tokenizer, *_) = zip(*texts, strict=True)
    return float(BLEU(tokenize=tokenizer, force=True).corpus_score(answers, [targets]).score)


def _chrf(texts: Sequence[Texts]) -> float:
    from sacrebleu import CHRF

    answers, targets, _ = zip(*texts, strict=True)
    return float(CHRF().corpus_score(answers, [targets]).score)


METRICS = (
    Metric("sequence_error", lambda r: ((not o.is_right, 1) for o in r.outcomes), best="lowest", style=".2%"),
    Metric("symbol_error", _edits, best="lowest", style=".2%"),
    Metric("bleu", _texts, _bleu, best="highest"),
    Metric("chrf", _texts, _chrf, best="highest"),
    TOKEN_ACCURACY,
    LOSS,
    EXAMPLES,
    TOKENS,
    Metric(
        "reached_limit",
        lambda r: (outcome.answer.cut for outcome in r.outcomes),
        sum,
        role="detail",
        text=lambda count: f"{count:,} of the answers reached the length limit" if count else "",
    ),
)
