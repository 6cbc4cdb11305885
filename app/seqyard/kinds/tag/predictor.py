"""Answering a text with its tags and spans."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from seqyard.data.batch import Array
from seqyard.errors import InputError
from seqyard.kinds.metrics import Results
from seqyard.kinds.predictor import Answer, Outcome
from seqyard.kinds.protocols import Choice, Expected
from seqyard.kinds.tag.answers import answer_without_spans, span_details, word_tags
from seqyard.kinds.tag.graphs import tagged
from seqyard.kinds.tag.preprocessor import TagPreprocessor
from seqyard.kinds.tag.probabilities import Scores, fitted_temperature, span_probabilities
from seqyard.kinds.tag.spans import Span, spans_in
from seqyard.kinds.tag.splitting import Token, whole_words
from seqyard.kinds.tag.windows import TOKENS_AT_ONCE, joined, windows
from seqyard.kinds.words.corpus import WordBatch
from seqyard.kinds.words.predictor import WordPredictor
from seqyard.notices import Notice

if TYPE_CHECKING:
    from seqyard.models.base import Features


class Path(NamedTuple):
    """A sentence's likeliest tags."""

    ids: Array
    probabilities: Array  # Of each span, at its last token. NaN where they are not known.


class TagPredictor(WordPredictor):
    """The graph gives `Scores` if there are spans. Otherwise, and in an earlier export, only tags."""

    data: TagPreprocessor

    def predictions(self, features: Features, outputs: Any, objective: Any) -> Any:
        return tagged(self.model, self.data, features, outputs)

    def parse(self, line: str) -> tuple[list[Token], int]:
        tokens = self.data.splitting.tokens(line)
        return tokens, len(tokens)

    def answer(self, lines: list[str], questions: list[list[Token]]) -> list[list[Answer]]:
        """A line of nothing but unknown punctuation has no token to ask about."""
        paths = iter(self._best_paths([[token.text for token in tokens] for tokens in questions if tokens]))
        return [
            [self._answer(line, tokens, next(paths) if tokens else Path(np.zeros(0, int), np.zeros(0)))]
            for line, tokens in zip(lines, questions, strict=True)
        ]

    def _answer(self, line: str, tokens: Sequence[Token], path: Path) -> Answer:
        tags = self._named(path.ids)
        if not (scheme := self.data.scheme):
            return answer_without_spans(line, tokens, tags)
        spans, by_word = [], []
        for span in spans_in(tags):
            first, last, found = tokens[span.start], tokens[span.end - 1], path.probabilities[span.end - 1]
            label = self.data.label_of(span)
            spans.append(span_details(line, first, last, label, None if np.isnan(found) else float(found)))
            by_word.append(Span(span.suffix, first.word, last.word + 1))
        return Answer(word_tags(by_word, len(line.split()), scheme), details={"spans": spans})

    def notices(self, line: str, best: Answer) -> Iterable[Notice]:
        if self.data.fitted.get("token_rows") and len(line.split()) == len(self.parse(line)[0]) == 1:
            yield Notice(
                "single_token",
                "this one token is tagged as a whole sentence. If the rows are tokens, as they were in "
                "training, join them into sentences.",
            )

    def expects(self) -> Expected:
        return Expected("One sentence in each line.", "Anna flies from Paris to Tokyo on Monday.")

    def unknown_tokens(self, line: str) -> tuple[int, int]:
        return self.data.unknown_tokens(" ".join(token.text for token in self.parse(line)[0]))

    @property
    def can_abstain(self) -> bool:
        return bool(self.data.scheme)

    def at_least(self, answers: list[Answer], min_probability: float) -> list[Answer]:
        """The words of a span that is left out are tagged O."""
        (best,) = answers
        if not (spans := (best.details or {}).get("spans")):
            return answers
        if spans[0]["probability"] is None:
            raise InputError(
                "this export is from an earlier Seqyard, and has no probabilities. Export it again."
            )
        kept = [span for span in spans if span["probability"] >= min_probability]
        by_word = [Span(self.data.suffixes[span["label"]], span["start"], span["end"]) for span in kept]
        tags = word_tags(by_word, len(best.text.split()), self.data.fitted["scheme"])
        return [replace(best, text=tags, details={"spans": kept})]

    def calibrate(self, validation: Sequence[WordBatch]) -> None:
        if not self.model.shapes.calibrated:
            return
        scores = [Scores(*self._predictions(batch)) for batch in validation]
        ends, is_right = [np.zeros(one.tags.shape, bool) for one in scores], []
        for batch, one, own in zip(validation, scores, ends, strict=True):
            for row, example in enumerate(batch.examples):
                expected = set(spans_in(example.target))
                for span in spans_in(self._named(one.tags[row, : len(example.target)])):
                    own[row, span.end - 1] = True
                    is_right.append(span in expected)

        def probabilities(temperature: float) -> Array:
            tried = (one._replace(temperature=[[temperature]]) for one in scores)
            found = (span_probabilities(one, self.data.rules) for one in tried)
            return np.concatenate([every[own] for every, own in zip(found, ends, strict=True)])

        # Where a score is not finite, evaluation is about to say what is wrong.
        can_fit = is_right and all(np.isfinite(one.emissions).all() for one in scores)
        self.model.temperature.assign(
            fitted_temperature(probabilities, np.array(is_right)) if can_fit else 1.0
        )

    def review(self, batch: WordBatch, predictions: Any) -> list[Outcome]:
        return super().review(batch, self._paths(predictions))

    def answers_of(self, line: str, predictions: Path) -> list[Answer]:
        """An example's tokens are given, so they are not split again."""
        return [self._answer(line, whole_words(line), predictions)]

    def choices(self, results: Results) -> Iterable[Choice]:
        return ((outcome.answer.text, probabilities_in(outcome)) for outcome in results.outcomes)

    def _named(self, ids: Array) -> list[str]:
        return [self.data.tags[at] for at in ids.tolist()]

    def _best_paths(self, sentences: list[list[str]]) -> list[Path]:
        """A pretrained encoder has windows of its own."""
        if sentences and (max(map(len, sentences)) <= self.data.window or self.data.pretrained):
            return self._paths(self._predictions(self.data.question(sentences)))
        return list(map(self._in_windows, sentences))

    def _in_windows(self, words: list[str]) -> Path:
        parts, paths = windows(words, self.data.window), []
        at_once = max(1, TOKENS_AT_ONCE // self.data.window)
        for start in range(0, len(parts), at_once):
            paths += self._paths(self._predictions(self.data.question(parts[start : start + at_once])))
        ids, probabilities = zip(*paths, strict=True)
        return Path(joined(ids, self.data.allowed), joined(ids, self.data.allowed, probabilities))

    def _paths(self, predictions: Any) -> list[Path]:
        if isinstance(predictions, tuple):
            ids, probabilities = predictions[0], span_probabilities(Scores(*predictions), self.data.rules)
        else:
            ids, probabilities = predictions, np.full(predictions.shape, np.nan)
        return [Path(row[row >= 0], own[row >= 0]) for row, own in zip(ids, probabilities, strict=True)]


def probabilities_in(outcome: Outcome) -> list[float]:
    return [span["probability"] for span in (outcome.answer.details or {})["spans"]]
