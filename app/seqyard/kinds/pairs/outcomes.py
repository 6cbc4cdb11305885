"""Judging an answer by the nearest of an example's right ones."""

from collections.abc import Callable

from seqyard.kinds.pairs.corpus import Example
from seqyard.kinds.predictor import Answer, Outcome


def outcome_of(
    line: str,
    answer: Answer,
    example: Example,
    as_written: Callable[[str], str],
    symbols: Callable[[str], list[str]],
) -> Outcome:
    """`as_written` spells a right answer as the model would, and edits are counted in `symbols`."""
    from rapidfuzz.distance import Levenshtein

    references = tuple(dict.fromkeys(map(as_written, example.references)))
    edits = {text: Levenshtein.distance(symbols(answer.text), symbols(text)) for text in references}
    nearest = min(references, key=lambda text: (edits[text], text != answer.text, -len(text), text))
    return Outcome(line, answer, nearest, nearest == answer.text, edits[nearest], references, example.place)
