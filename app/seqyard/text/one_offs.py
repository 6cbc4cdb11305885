"""Finding what only one training example has, such as a card number or a name. No vocabulary lists that.

Examples that differ only in case, spacing or punctuation are copies, and count as one.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate

import regex

from seqyard.text.words import folded

_NOT_SPELLING = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
_LETTER_OR_DIGIT = regex.compile(r"[^\P{L}\p{Lm}]|\p{N}")  # A modifier letter belongs to the one before.
# In a toy corpus of a few examples that are repeated, even the ordinary words have only one example each.
_TOY_EXAMPLES, _TOY_REPEATS = 20, 5


def one_off_words(examples: Iterable[Sequence[str]]) -> dict[str, int]:
    """The words that only one example has, `folded`, each with a number that stands for that example."""
    seen: set[int] = set()
    owners: dict[str, set[int]] = {}  # Up to two for each word
    repeats: Counter[str] = Counter()
    for words in examples:
        seen.add(example := hash(spelling(" ".join(words))))
        if len(seen) < _TOY_EXAMPLES:
            repeats.update(words)
        for word in words:
            if len(own := owners.setdefault(word, set())) < 2:
                own.add(example)
    merged: dict[str, set[int]] = {}
    for word, own in owners.items():
        merged.setdefault(folded(word), set()).update(own)
    if len(seen) < _TOY_EXAMPLES:
        for word, count in repeats.items():
            if count >= _TOY_REPEATS and word.isalpha() and word == word.lower():
                merged.pop(folded(word), None)
    return {word: own.pop() for word, own in merged.items() if len(own) == 1 and not _is_symbol(word)}


def one_off_parts(parts: Iterable[str], examples: Iterable[str]) -> set[str]:
    """Those `parts` of words that under two examples have. One that is a whole one-off word needs three."""
    distinct = list({spelling(example): f" {example}\n" for example in examples}.values())
    text, ends = "".join(distinct), list(accumulate(map(len, distinct)))
    words = one_off_words(_NOT_SPELLING.split(example) for example in distinct)

    def is_shared(part: str) -> bool:
        start = 0
        for _ in range(2 + (folded(part.strip()) in words)):
            if (found := text.find(part, start)) < 0:
                return False
            start = ends[bisect_right(ends, found)]
        return True

    return {part for part in parts if not (_is_symbol(part) or is_shared(part))}


def spelling(text: str) -> str:
    """What the copies of an example have in common. Punctuation counts where it is most of the text."""
    whole = "".join(folded(text).split())
    letters = _NOT_SPELLING.sub("", whole)
    return letters if 2 * len(letters) > len(whole) else whole


def _is_symbol(token: str) -> bool:
    """One letter or digit at most, with any marks, gives nothing away."""
    return len(_LETTER_OR_DIGIT.findall(token)) <= 1
