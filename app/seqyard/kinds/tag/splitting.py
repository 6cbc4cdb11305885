"""Splitting a text as people write it into the kind of tokens that a tagger was trained on.

`export/savedmodel/tag_text.py` does the same in a graph with these patterns, so they must be valid for RE2.
"""

import unicodedata
from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, groupby
from typing import Any, Literal, NamedTuple, Self

import regex

from seqyard.text.words import UNSPACED, folded

# A mark is whatever is no letter, accent or digit.
_MARK, _SPELLING = r"[^\p{L}\p{M}\p{N}]", r"[\p{L}\p{M}\p{N}]"
_ACCENT = "[\\p{M}\u1160-\u11ff\uff9e\uff9f]"  # With the later parts of a Korean or a Japanese syllable
_UNSEEN = "[\u00ad\u200c\u200d]"  # A soft hyphen and the joiners, which stand within words
_CHARACTER = f".{_ACCENT}*"
_SOME = ".{0,60}"  # Without a limit, a very long word would take minutes.
_UNSPACED = f"{UNSPACED}\u30fc"
_ADDRESS = r"(?:https?://|www\.)[!-~]*[0-9A-Za-z/]|[0-9A-Za-z._+-]{1,64}@[0-9A-Za-z.-]{1,64}\.[A-Za-z]+"
_SENTENCE_MARKS = ".,;:!?…()[]{}\"'“”\u2018\u2019«»„¿¡"
_FEWEST_TOKENS = 3  # With a mark in one place, for it to stay there in new words
_MOST_KNOWN, _MOST_CACHED, _LONGEST_CACHED = 20_000, 50_000, 30

CURLY = "\u2019"  # An apostrophe
HAS_SPELLING = r"[\p{L}\p{N}]"
SKIPPABLE = rf"[^\p{{L}}\p{{M}}\p{{N}}\p{{Sc}}\p{{Sm}}]{_ACCENT}*"  # Money and mathematics are always read.
HAS_UNSPACED = f"[{_UNSPACED}]"
# Where a word may hold a known token, as the second of three groups. The first that is known counts.
KNOWN_PLACES = (
    "()(.+)()",
    *(f"({_MARK}*)({_SPELLING}(?:{_SOME}{_SPELLING})?{_MARK}{{{kept}}})({_MARK}*)" for kept in (2, 1, 0)),
    f"(.+)([nN]['{CURLY}][tT])({_MARK}*)",
    rf"(.+)(['{CURLY}]\p{{L}}+)({_MARK}*)",
    rf"({_MARK}*)(\p{{L}}+['{CURLY}])(.+)",
    f"({_SOME}{_SPELLING})({_MARK}{{2,}})()",
)

_compiled: Callable[[str], Any] = lru_cache(64)(regex.compile)


class Token(NamedTuple):
    text: str  # As the model reads it
    start: int  # In the line as it was given
    end: int
    word: int  # Which of the line's words between spaces it is in


@dataclass(frozen=True)
class Splitting:
    """What the training data showed of its tokens.

    Attributes:
        unit: `text` gives runs of letters, runs of digits and single marks. `tokens` imitates the training
            file's own tokens, and `characters` is for a file that had nothing longer.
        known: the marks that training had, and those of its tokens that the rules might cut, all `folded`.
            Any other punctuation is passed over, since the model could only guess at it.
        leading: the marks that stay at the start of a new word, such as `#`. `inner` ones stay within it,
            `trailing` ones at its end, and `numeric` ones between digits.
        case: the only one that training had, if so.
        straightens: whether a curly apostrophe is read as a straight one, because training had none.
        reads_every_word: whether even a word of unknown punctuation is read, because it needs a tag.
    """

    unit: Literal["text", "tokens", "characters"] = "tokens"
    known: Sequence[str] = ()
    leading: str = ""
    inner: str = ""
    trailing: str = ""
    numeric: str = ""
    case: Literal["lower", "upper"] | None = None
    straightens: bool = False
    reads_every_word: bool = False

    @classmethod
    def of_texts(cls, texts: Iterable[str]) -> Self:
        pattern = _compiled(cls("text").pattern(False))
        counts = Counter(token for text in texts for word in text.split() for token in pattern.findall(word))
        marks = sorted({folded(token) for token in counts if _compiled(SKIPPABLE).fullmatch(token)})
        return cls("text", marks, case=_case_of(counts), straightens=CURLY not in counts)

    @classmethod
    def of_tokens(cls, counts: Mapping[str, int], private: Container[str], reads_every_word: bool) -> Self:
        """From how often training had each token. Those that are `private` are not listed."""

        def found_at(pattern: str) -> Counter[str]:
            """For each mark, how many tokens have it in that place. A new word is like a rare one."""
            return Counter(mark for token in counts for mark in set(_compiled(pattern).findall(token)))

        def staying(pattern: str, share: float, never: str) -> str:
            """The marks that are found there at least a `share` as often as they stand alone."""
            found = found_at(pattern).items()
            usual = {mark for mark, n in found if n >= max(_FEWEST_TOKENS, share * counts.get(mark, 0))}
            return "".join(sorted(usual - set(never)))

        in_numbers = (mark for mark in ".,:/-" if mark in ".," or mark not in counts)
        numeric = {*found_at(rf"(?<=\p{{N}}){_MARK}(?=\p{{N}})"), *in_numbers}
        commonest = map(folded, sorted(counts, key=lambda token: (-counts[token], token)))
        special = _compiled(f"{_MARK}|{HAS_UNSPACED}")
        known = dict.fromkeys(token for token in commonest if special.search(token) and token not in private)
        return cls(
            "characters" if all(map(_compiled(_CHARACTER).fullmatch, counts)) else "tokens",
            sorted(list(known)[:_MOST_KNOWN]),
            leading=staying(f"^{_MARK}(?={_SPELLING})", 1, _SENTENCE_MARKS),
            inner=staying(rf"(?<=\p{{L}}){_MARK}(?={_SPELLING})|(?<=\p{{N}}){_MARK}(?=\p{{L}})", 0.1, ",;"),
            trailing=staying(f"(?<={_SPELLING}){_MARK}$", 1, _SENTENCE_MARKS),
            numeric="".join(sorted(numeric)),
            case=_case_of(counts),
            straightens=not any(CURLY in token for token in counts),
            reads_every_word=reads_every_word,
        )

    def tokens(self, line: str) -> list[Token]:
        is_segmented = self.has_dictionary and self._is_segmented(line)
        tokens = []
        for word, offset, _, number in whole_words(line):
            split = self._cached_tokens if len(word) <= _LONGEST_CACHED else self._tokens_in
            tokens += [
                Token(text, offset + a, offset + b, number) for text, a, b in split(word, is_segmented)
            ]
        return tokens

    def pattern(self, is_segmented: bool) -> str:
        """Matches the next token, in a word or a part of one that is not known."""
        if self.unit == "characters":
            return _CHARACTER
        if self.unit == "text":  # Korean joins its particles to a name, so a span may end at any syllable.
            letter = rf"[^\P{{L}}{_UNSPACED}\p{{Hangul}}]"
            return rf"{letter}(?:{_UNSEEN}?{letter}|\p{{M}})*|\p{{N}}+\p{{M}}*|{_CHARACTER}"
        letter = r"\p{L}" if is_segmented else rf"[^\P{{L}}{_UNSPACED}]"
        run = rf"(?:\p{{N}}(?:{_any_of(self.numeric)}\p{{N}})*|{letter}\p{{M}}*)+"
        within = f"(?:(?:{_any_of(self.inner)}|{_UNSEEN}){run})*"
        word = f"{_any_of(self.leading)}?{run}{within}{_any_of(self.trailing)}?"
        initials = rf"(?:{letter}\.){{2,}}"
        return "|".join([_ADDRESS, initials, word, *([] if is_segmented else self._dictionary), _CHARACTER])

    @property
    def rounds(self) -> int:
        """How often known tokens are sought in what is left of a word. `H&M's` takes two rounds."""
        return 2 if self.unit == "tokens" else 0

    @property
    def has_dictionary(self) -> bool:
        """Whether training had whole words of a script without spaces, and not just its letters."""
        return bool(self._dictionary)

    def _is_segmented(self, line: str) -> bool:
        """Whether someone has already put spaces between such words, as most are then known."""
        words = [word for word in line.split() if _compiled(HAS_UNSPACED).search(word)]
        return 2 * sum(folded(word) in self._known for word in words) >= len(words)

    @cached_property
    def _dictionary(self) -> list[str]:
        """Matches the longest known word of a script without spaces. Grouping them by letter is quicker."""
        words = filter(_compiled(f"[{_UNSPACED}]{{2,}}").fullmatch, sorted(self.known, reverse=True))
        groups = [
            f"{first}(?:{'|'.join(w[1:] for w in own)})" for first, own in groupby(words, lambda w: w[0])
        ]
        return [f"(?:{'|'.join(groups)}){_ACCENT}*"] if groups else []

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.known)

    @cached_property
    def _patterns(self) -> list[str]:
        return [self.pattern(False), self.pattern(True)]

    @cached_property
    def _cached_tokens(self) -> Callable[[str, bool], list[tuple[str, int, int]]]:
        return lru_cache(_MOST_CACHED)(self._tokens_in)

    def _tokens_in(self, word: str, is_segmented: bool) -> list[tuple[str, int, int]]:
        word = word.replace(CURLY, "'") if self.straightens else word
        parts = self._parts(word, is_segmented, self.rounds)
        kept = [
            (part, end - len(part), end)
            for part, end in zip(parts, accumulate(map(len, parts)), strict=True)
            if not _compiled(SKIPPABLE).fullmatch(part) or folded(part) in self._known
        ]
        kept = kept or [(word, 0, len(word))] * self.reads_every_word
        return [(self._as_read(part), start, end) for part, start, end in kept]

    def _parts(self, text: str, is_segmented: bool, rounds: int) -> list[str]:
        for place in KNOWN_PLACES if rounds else ():
            if (found := _compiled(place).fullmatch(text)) and folded(found[2]) in self._known:
                before, after = (self._parts(found[group], is_segmented, rounds - 1) for group in (1, 3))
                return [*before, found[2], *after]
        return list(_compiled(self._patterns[is_segmented]).findall(text))

    def _as_read(self, token: str) -> str:
        token = unicodedata.normalize("NFC", token)
        return token.lower() if self.case == "lower" else token.upper() if self.case == "upper" else token


# Where nothing is known of the training data, only the punctuation round a word is set aside.
CAUTIOUS = Splitting("tokens", (), "#@$-", f"&'{CURLY}-./_", "%+", ".,:/-", reads_every_word=True)


def whole_words(line: str) -> list[Token]:
    """The words between spaces, each as one token."""
    words, end = [], 0
    for at, word in enumerate(line.split()):
        start = line.index(word, end)
        words.append(Token(word, start, end := start + len(word), at))
    return words


def has_spelling(token: str) -> bool:
    return bool(_compiled(HAS_SPELLING).search(token))


def _any_of(marks: str) -> str:
    """A space is in no word, and keeps the class from being empty."""
    return "[ " + "".join(f"\\x{ord(mark):02x}" if mark.isascii() else mark for mark in marks) + "]"


def _case_of(counts: Mapping[str, int]) -> Literal["lower", "upper"] | None:
    """A few strays in the other case teach a model nothing."""
    capitals = sum(count for token, count in counts.items() if token != token.lower())
    small = sum(count for token, count in counts.items() if token != token.upper())
    return "lower" if 1000 * capitals < small else "upper" if 1000 * small < capitals else None
