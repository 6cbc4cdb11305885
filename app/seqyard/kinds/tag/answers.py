"""From the tags of a line's tokens to its answer: a tag for each word between spaces, and the spans."""

from collections.abc import Sequence
from typing import Any

from seqyard.kinds.predictor import Answer
from seqyard.kinds.tag.spans import Span, written
from seqyard.kinds.tag.splitting import Token, has_spelling


def span_details(
    line: str, first: Token, last: Token, label: str, probability: float | None
) -> dict[str, Any]:
    return {
        "label": label,
        "start": first.word,
        "end": last.word + 1,
        "text": line[first.start : last.end],
        "start_char": first.start,
        "end_char": last.end,
        "probability": probability,
    }


def word_tags(spans: Sequence[Span], words: int, scheme: str) -> str:
    """`spans` count words. A word that several of them share belongs to the first."""
    apart, taken = [], 0
    for span in spans:
        if span.end > taken:
            apart.append(span._replace(start=max(span.start, taken)))
            taken = span.end
    return " ".join(written(apart, words, scheme))


def answer_without_spans(line: str, tokens: Sequence[Token], tags: Sequence[str]) -> Answer:
    """A word has the tag of its first token, punctuation aside. Where words are split, `tokens` lists all."""
    words, details = tokens[-1].word + 1, dict[str, Any](spans=[])
    if words == len(tokens):
        return Answer(" ".join(tags), details=details)
    by_word: dict[int, str] = {}
    for token, tag in sorted(zip(tokens, tags, strict=True), key=lambda pair: not has_spelling(pair[0].text)):
        by_word.setdefault(token.word, tag)
    details["tokens"] = [
        {"label": tag, "text": line[start:end], "start_char": start, "end_char": end}
        for (_, start, end, _), tag in zip(tokens, tags, strict=True)
    ]
    return Answer(" ".join(by_word[word] for word in range(words)), details=details)
