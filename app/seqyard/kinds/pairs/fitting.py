"""The parameters of pairs, and choosing those left open: each side's tokens, and the length limit."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain, compress
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, PositiveInt

from seqyard.data.batch import Array
from seqyard.kinds.pairs.corpus import SIDES, Pair, SplitPairs
from seqyard.plugin.params import Fraction, TextParams
from seqyard.text import choice
from seqyard.text.one_offs import one_off_words, spelling
from seqyard.text.splitter import Form, Splitter, Unit, learn_subwords, shared_subwords, split_features
from seqyard.text.tokenizer import FittedTokenizer, Tokenizer
from seqyard.text.vocabulary import Vocabulary
from seqyard.text.words import folded

LONGEST_TEXT = 1024  # In tokens, where max_length is not higher
MOST_FITTED = 200_000  # Pairs
_MOST_TOKENS = 50_000
_FAR_LONGER, _FEW = 10, 0.05  # Times the median, and the share of the pairs
_LONGEST_TOKEN = 16  # Characters: SentencePiece's limit


Delimiter = Annotated[str, Field(min_length=1)]


class PairParams(TextParams):
    """What every task of text pairs has. What is `auto` or None is chosen from the training pairs."""

    source_unit: Literal["auto", Unit] = "auto"
    target_unit: Literal["auto", Unit] = "auto"
    source_delimiter: Delimiter | None = None
    target_delimiter: Delimiter | None = None
    min_count: PositiveInt | None = None
    max_length: PositiveInt = 256  # Unless it is set, it is raised for long pairs.
    valid_fraction: Fraction | None = None
    length_ratio: Annotated[float, Field(ge=0, le=1000)] | None = None
    length_slack: Annotated[int, Field(ge=0, le=10_000)] | None = None
    bleu_tokenizer: Literal["auto", "13a", "none", "char", "intl", "zh"] = "auto"


def fit_tokenizers(
    pairs: Sequence[Pair], params: PairParams, features: bool
) -> tuple[dict[str, Tokenizer], SplitPairs]:
    """Also gives the pairs that they were fitted on, which are all unless there are very many."""
    pairs, max_length = choice.sample(pairs, MOST_FITTED), params.max_length
    is_typical = ~outliers(pairs, max_length)
    splitters = fit_splitters(list(compress(pairs, is_typical)), params, features)
    split = SplitPairs(splitters, pairs)
    source, target = split.source, split.target
    one_offs: Container[str] = ()
    has_whole_tokens = features or any(splitter.unit == "word" for splitter in splitters.values())
    if has_whole_tokens and params.min_count != 1:
        one_offs = one_off_words(
            [*chain(split.tokens(source, rows[0]), *(split.tokens(target, row) for row in rows))]
            for rows in _by_source(pairs)
        )
    counted = is_typical | (np.maximum(source.lengths, target.lengths) <= max_length)
    return {
        side: fit_tokenizer(split.counts(tokens, counted), one_offs, splitters[side], params)
        for side, tokens in zip(SIDES, (source, target), strict=True)
    }, split


def _by_source(pairs: Sequence[Pair]) -> Iterable[list[int]]:
    """The rows of each source. Together they are one example."""
    examples: dict[str, list[int]] = {}
    for row, (source, _) in enumerate(pairs):
        examples.setdefault(spelling(source), []).append(row)
    return examples.values()


def outliers(pairs: Sequence[Pair], max_length: int) -> Array:
    """True for the few pairs that are far longer than the rest. Nothing is chosen from those."""
    sizes = np.array([(len(source), len(target)) for source, target in pairs])
    longest = sizes.max(axis=1)
    is_far = (sizes > np.maximum(max_length, _FAR_LONGER * np.median(sizes, axis=0))).any(axis=1)
    if is_far.sum() > max(1, _FEW * len(pairs)):  # Then they are part of the task, if any unit can hold them.
        is_far = longest > _LONGEST_TOKEN * max_length
    return np.asarray(is_far & ~is_far.all())


def fit_splitters(pairs: Sequence[Pair], params: PairParams, features: bool = False) -> dict[str, Splitter]:
    """Where both sides are subwords they share one model, so that a name is cut alike in both."""
    texts = {side: [pair[at] for pair in pairs] for at, side in enumerate(SIDES)}
    if features:
        texts["source"] = [split_features(text)[0] for text in texts["source"]]
    delimiters = {side: getattr(params, f"{side}_delimiter") for side in SIDES}
    units: dict[str, Unit] = {}
    for side in SIDES:
        unit = getattr(params, f"{side}_unit")
        if unit == "auto" and not delimiters[side]:
            unit = choice.unit_for_examples(texts[side])
            if unit == "word":  # Repeated rows make one-off words look like an inventory of symbols.
                once = dict(zip(pairs, texts[side], strict=True))
                unit = choice.unit_for_examples(list(once.values()))
        units[side] = "word" if unit == "auto" else unit

    def form(side: str) -> Form:
        return (
            choice.form_for(texts[side], units[side])
            if params.normalization == "auto"
            else params.normalization
        )

    subwords = None
    if cut := [side for side in SIDES if units[side] == "subword"]:
        size = params.vocab_size or choice.subword_count(
            sum(len(text) for side in cut for text in texts[side])
        )
        subwords = learn_subwords(
            [text for side in cut for text in choice.sample(texts[side])], size, form(cut[0])
        )
        if params.min_count != 1:
            examples = (
                "\n ".join([pairs[rows[0]][0], *(pairs[row][1] for row in rows)])
                for rows in _by_source(pairs)
            )
            subwords = shared_subwords(subwords, examples, form(cut[0]))
    return {
        side: Splitter(
            units[side],
            form(side),
            delimiters[side],
            subwords if side in cut else None,
            features and side == "source",
        )
        for side in SIDES
    }


def fit_tokenizer(
    counts: Mapping[str, int], one_offs: Container[str], splitter: Splitter, params: PairParams
) -> Tokenizer:
    # Leaving out a language's rarest words gives the model practice with unknown ones.
    open_ended = splitter.unit == "word" and len(counts) > choice.MOST_SYMBOLS
    min_count = params.min_count or 1 + open_ended
    most = None if splitter.subwords else params.vocab_size or _MOST_TOKENS
    kept = {token: count for token, count in counts.items() if folded(token) not in one_offs}
    return FittedTokenizer(
        splitter, Vocabulary.from_counts(kept, reserved=True, most=most, min_count=min_count)
    )


def fit_length_limit(lengths: Array, params: PairParams) -> dict[str, float]:
    """A ratio and a slack such that ratio * source + slack holds 99.9% of the targets, with room to spare."""
    source, target = (lengths - 1).T
    ratio = (
        round(1.25 * target.sum() / max(1, source.sum()), 2)
        if params.length_ratio is None
        else params.length_ratio
    )
    slack = max(0, math.ceil(np.quantile(target - ratio * source, 0.999))) + 5
    return {
        "length_ratio": float(ratio),
        "length_slack": slack if params.length_slack is None else params.length_slack,
    }
