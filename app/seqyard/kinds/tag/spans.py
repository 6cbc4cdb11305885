"""Tags that mark spans, such as B-PER and I-PER: reading them, writing them, and which may follow which."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.conll import SPAN_TAG

Scheme = Literal["BIO", "IOB1", "BIOES", "BILOU", "BMES", "IOE"]
OUTSIDE = "O"
# The letters of a span's first token, of its inner ones, of its last, and of a span of one token.
# IOB1 also has B, for a span that touches another of its type.
LETTERS = {"BIO": "BIIB", "IOB1": "IIII", "BIOES": "BIES", "BILOU": "BILU", "BMES": "BMES", "IOE": "IIEE"}


class Span(NamedTuple):
    suffix: str  # What follows a tag's letter, such as `-PER`
    start: int
    end: int  # Past its last token

    @property
    def label(self) -> str:
        return self.suffix[1:] or "_"


class Rules(NamedTuple):
    """Each is `[C + 1, C + 1]`, from each tag to each. The last row and column are a sentence's two ends."""

    allowed: Array  # Whether the second may follow the first
    continues: Array  # Whether it then belongs to the same span
    same_type: Array  # Whether both mark spans, of one type


def spans_in(tags: Sequence[str]) -> list[Span]:
    """As conlleval and seqeval read them, in any scheme: a tag that cannot continue a span begins one."""
    spans: list[Span] = []
    for at, tag in enumerate(tags):
        before = tags[at - 1] if at else OUTSIDE
        if tag[0] in "IMEL" and before[0] in "BIM" and tag[1:] == before[1:]:
            spans[-1] = spans[-1]._replace(end=at + 1)
        elif tag != OUTSIDE:
            spans.append(Span(tag[1:], at, at + 1))
    return spans


def legal(tags: Sequence[str], scheme: str) -> tuple[str, ...]:
    """The same spans, written as the scheme demands."""
    return written(spans_in(tags), len(tags), scheme)


def written(spans: Iterable[Span], tokens: int, scheme: str) -> tuple[str, ...]:
    """The tags that mark `spans`, which are in order."""
    (first, inner, last, only), tags = tuple(LETTERS[scheme]), [OUTSIDE] * tokens
    for suffix, start, end in spans:
        letters = only if end - start == 1 else first + inner * (end - start - 2) + last
        if scheme == "IOB1" and start and tags[start - 1] != OUTSIDE and tags[start - 1][1:] == suffix:
            letters = "B" + letters[1:]
        tags[start:end] = (letter + suffix for letter in letters)
    return tuple(tags)


def scheme_of(sentences: Sequence[Sequence[str]]) -> Scheme | None:
    """None if the tags mark no spans."""
    tags = {tag for sentence in sentences for tag in sentence}
    letters = {tag[0] for tag in tags}
    is_typed = any(len(tag) > 1 for tag in tags)
    if not all(map(SPAN_TAG.fullmatch, tags)) or not (is_typed or letters & set("BI")):
        return None
    if letters & set("LUM"):
        return "BMES" if "M" in letters else "BILOU"
    if letters & set("ES"):
        return "BIOES" if letters & set("BS") else "IOE"
    firsts = [sentence[span.start][0] for sentence in sentences for span in spans_in(sentence)]
    return "IOB1" if 2 * firsts.count("I") > len(firsts) else "BIO"


def completed(tags: Iterable[str], scheme: str) -> set[str]:
    """With every tag that a span of any length, of one of their types, would need."""
    suffixes = {tag[1:] for tag in tags if tag != OUTSIDE}
    return {*tags, *(letter + suffix for suffix in suffixes for letter in LETTERS[scheme])}


def allowed_transitions(tags: Sequence[str], scheme: str) -> Array:
    """`[C + 1, C + 1]`, from each tag to each. The last row and column are a sentence's two ends."""
    first, inner, last, only = tuple(LETTERS[scheme])
    letters, suffixes = np.array([(tag[0], tag[1:]) for tag in [*tags, OUTSIDE]]).T

    def among(*wanted: str) -> Array:
        return np.isin(letters, wanted)

    touching = "B" if scheme == "IOB1" else inner
    apart = among(OUTSIDE, last, only, *"B" * (scheme == "IOB1"))[:, None] & among(OUTSIDE, first, only)
    joined = among(first, inner, touching)[:, None] & among(inner, last, touching)
    return np.asarray(apart | (joined & (suffixes[:, None] == suffixes)))


def rules_of(tags: Sequence[str], scheme: str) -> Rules:
    letters, suffixes = np.array([(tag[0], tag[1:]) for tag in [*tags, OUTSIDE]]).T
    same_type = (suffixes[:, None] == suffixes) & (letters[:, None] != OUTSIDE) & (letters != OUTSIDE)
    continues = same_type & np.isin(letters, list("BIM"))[:, None] & np.isin(letters, list("IMEL"))
    return Rules(allowed_transitions(tags, scheme), continues, same_type)
