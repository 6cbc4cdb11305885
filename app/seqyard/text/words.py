"""Splitting a text into words, and a word into the pieces that tell of it even if it is new.

`export/savedmodel/text.py` does the same in a graph with these patterns, so they must be valid for RE2.
"""

import unicodedata

import regex

UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
STANDS_ALONE = rf"[{UNSPACED}]|[^\p{{L}}\p{{M}}\p{{N}} ]"
SHAPES = ((r"\p{Lu}+", "X"), (r"[\p{Ll}\p{Lo}\p{Lm}\p{M}]+", "x"), (r"\p{N}+", "9"))
AFFIX_SIZES = (1, 2, 3, 4, 5)
PIECES = 2 * len(AFFIX_SIZES) + 1

_STANDS_ALONE = regex.compile(STANDS_ALONE)
_SHAPES = [(regex.compile(pattern), letter) for pattern, letter in SHAPES]


def split_words(text: str) -> list[str]:
    """Runs of letters and digits. A mark, or a letter of a script that has no spaces, is a word by itself."""
    return _STANDS_ALONE.sub(r" \g<0> ", unicodedata.normalize("NFKC", text)).split()


def folded(word: str) -> str:
    """A word as the vocabulary lists it."""
    return unicodedata.normalize("NFKC", word).lower()


def pieces_of(word: str) -> list[str]:
    """`Cats` gives `^c`, `s$`, `^ca`, `ts$` and so on, empty where it is too short, and its shape `=Xx`."""
    lower, shape = folded(word), unicodedata.normalize("NFKC", word)
    for pattern, letter in _SHAPES:
        shape = pattern.sub(letter, shape)
    affixes = ((f"^{lower[:n]}", f"{lower[-n:]}$") if n <= len(lower) else ("", "") for n in AFFIX_SIZES)
    return [*(affix for both in affixes for affix in both), f"={shape}"]
