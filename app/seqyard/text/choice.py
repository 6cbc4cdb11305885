"""Choosing from the training text how it should be split."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from seqyard.text.splitter import Form, Unit

# Up to this many, a set of tokens counts as an inventory of symbols rather than as a language's words.
MOST_SYMBOLS = 500
T = TypeVar("T")
_SAMPLE = 100_000


def sample(texts: Sequence[T], most: int = _SAMPLE) -> Sequence[T]:
    """Evenly spread, since files are often sorted."""
    return texts[:: -(-len(texts) // most) or 1]


def unit_for_examples(texts: Sequence[str]) -> Unit:
    """Words for spaced symbols such as phonemes, subwords for sentences, and otherwise characters."""
    if _are_spaced_symbols(sample(texts)):
        return "word"
    characters = sum(map(len, texts))
    # A small corpus cannot train many embeddings, so it stays with characters for longer, unless it is prose.
    is_long = characters / len(texts) > (40 if characters > 300_000 else 100)
    return "subword" if is_long or _are_sentences(sample(texts)) else "char"


def unit_for_stream(characters: int) -> Unit:
    return "char" if characters < 5_000_000 else "subword"


def _are_sentences(texts: Sequence[str]) -> bool:
    """Five words or more on average, which are mostly made of letters and mostly recur."""
    counts = Counter(word for text in texts for word in text.split())
    usual = sum(count for word, count in counts.items() if count > 1 and len(word) > 1 and word.isalpha())
    return counts.total() >= 5 * len(texts) and usual > 0.5 * counts.total()


def _are_spaced_symbols(texts: Sequence[str]) -> bool:
    counts = Counter(word for text in texts for word in text.split())
    total = counts.total()
    if total < 1.2 * len(texts) or len(counts) > MOST_SYMBOLS:
        return False
    if sum(" ".join(text.split()) != text for text in texts) > 0.01 * len(texts):
        return False  # Joining the words would lose the spacing.
    if sum(len(word) > 1 and word.isdecimal() for word in counts) > 0.2 * len(counts):
        return False  # Numbers are best read by their digits.
    # The share of tokens seen once estimates how often a new one will come (Good-Turing). For
    # symbols of a letter or two, characters would do no better at that.
    short = sum(len(word) * count for word, count in counts.items()) <= 2 * total
    return sum(count == 1 for count in counts.values()) / total < (0.05 if short else 0.002)


def form_for(texts: Sequence[str], unit: Unit) -> Form:
    """Decomposed where that shrinks the alphabet a lot: Hangul's 11,172 syllables are made of 67 letters."""
    if unit != "char":
        return "NFC"
    composed = set().union(*(unicodedata.normalize("NFC", text) for text in sample(texts)))
    decomposed = set(unicodedata.normalize("NFD", "".join(composed)))
    return "NFD" if len(decomposed) <= 0.6 * len(composed) else "NFC"


def subword_count(characters: int) -> int:
    return min(16_000, max(200, round(4 * math.isqrt(characters), -2)))
