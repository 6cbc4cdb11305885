"""Made-up lines for labels, tags and pairs."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from seqyard.export.edge_cases.base import Case, EdgeCases, Signatures, called, each_side, input_names
from seqyard.kinds.classify.labels import Number
from seqyard.kinds.pairs.predictor import PairPredictor
from seqyard.kinds.predictor import Predictor
from seqyard.kinds.protocols import Choice
from seqyard.kinds.tag.windows import WINDOW
from seqyard.models.pretrained.bert import Bert
from seqyard.text.tokenizer import Tokenizer

_UNKNOWN = "Qzxjv 97531 ǆ語🦓 <unk> Cafe\u0301, x-y!"
_BLOCK = 4096  # Models read a longer text in parts of at most this many tokens.
_LONG_SOURCE, _BRIEF_ANSWER = 24, 6  # Tokens


def random_text(tokenizer: Tokenizer, rng: np.random.Generator, most: int) -> Callable[[int], str]:
    """From a number up to `most` to a text of that many known tokens. Each text begins the longer ones."""
    tokens = [token for token in tokenizer.tokens if token.lstrip("▁").isalnum()]
    words = [token for token in tokens[:3000] if len(tokenizer.split(tokenizer.join([token] * 2))) == 2]
    known = words or tokens or ["a"]
    drawn = [known[at] for at in rng.integers(len(known), size=most)]
    return lambda count: tokenizer.join(drawn[:count]).strip()


def _short_cases(text: Callable[[int], str]) -> Iterator[tuple[str, list[str]]]:
    yield "a blank line", [""]
    yield "one token", [text(1)]
    yield "unknown tokens", [_UNKNOWN]
    yield "lines of mixed lengths", [text(9), " ", text(1), f"{text(2)} {_UNKNOWN}", text(17), text(3)]


def _longest_within(limit: int, size: Callable[[int], int]) -> int:
    """The largest count, up to `limit`, whose `size` is at most `limit`."""
    return max(1, bisect_right(range(1, limit + 1), limit, key=size))


class _WordCases(EdgeCases):
    def cases(self) -> Iterator[Case]:
        limits = self._limits()
        text = random_text(self.data.tokenizers["source"], self.rng, max(_BLOCK, *limits) + 9)
        for name, texts in _short_cases(text):
            yield Case(name, list(map(self._line, texts)))

        def size(count: int) -> int:
            """With an encoder's special tokens, and with any that are cut off."""
            read = self.data.corpus([self.data.words(self._line(text(count)))]).lengths[0]
            return max(count, int(read))

        counts = [*each_side(_longest_within(limit, size) for limit in limits)]
        if self._encoders():  # So long a text is slow, and the others are all within a block.
            counts.append(_BLOCK + 1)
        for count in counts:
            yield Case(f"a line of {size(count):,} tokens", [self._line(text(count))])
        long = min(limits) + 9
        yield Case(
            f"a short line beside one of {size(long):,} tokens", [self._line(text(n)) for n in (long, 5)]
        )

    def _encoders(self) -> list[Any]:
        return [one for one in getattr(self.model, "members", [self.model]) if isinstance(one, Bert)]

    def _limits(self) -> list[int]:
        """An encoder's first window, and its second, which overlaps that by a quarter."""
        sizes = [encoder.settings.positions for encoder in self._encoders()]
        return [limit for size in sizes for limit in (size, 2 * size - 2 * (size // 8))]

    def _line(self, text: str) -> str:
        return text

    def _served(self, signatures: Signatures, lines: Sequence[str]) -> Iterator[dict[str, Any] | None]:
        """Each line's outputs. A signature of ids has none for a blank line."""
        signature = signatures["serving_default"]
        if reads_text := "text" in input_names(signature):
            found = called(signature, text=lines)
        elif asked := [self.data.words(line) for line in lines if line.strip()]:
            found = called(signature, **self.data.question(asked).x)
        rows = iter(range(len(lines)))
        for line in lines:
            row = next(rows) if reads_text or line.strip() else None
            yield None if row is None else {name: values[row] for name, values in found.items()}


class LabelCases(_WordCases):
    def _limits(self) -> list[int]:
        cut = self.data.params.max_length
        return [*(super()._limits() or [_BLOCK]), *([cut] if cut and cut < _BLOCK else [])]

    def _line(self, text: str) -> str:
        return f"{text}\t{text.split()[0]} a" if self.data.two_texts and text.strip() else text

    def answers(self, predictor: Predictor, given: list[str]) -> list[Choice]:
        found = (best for best, *_ in predictor.predict(given, len(given)))
        return [self._choice(best.text, best.details) for best in found]

    def served(self, signatures: Signatures, given: list[str]) -> list[Choice]:
        return [
            self._choice((row or {}).get("label", ""), row if line.strip() else None)
            for line, row in zip(given, self._served(signatures, given), strict=True)
        ]

    def _choice(self, label: str, details: Any) -> Choice:
        if details and isinstance(labels := self.data.labels, Number):
            return None, (details["value"] - labels.center) / labels.spread
        return label, details and details["probability"]


class TagCases(_WordCases):
    def _limits(self) -> list[int]:
        return super()._limits() or [WINDOW]

    def answers(self, predictor: Predictor, given: list[str]) -> list[Choice]:
        found = (best for best, *_ in predictor.predict(given, len(given)))
        return [self._choice(best.text, (best.details or {}).get("spans", [])) for best in found]

    def served(self, signatures: Signatures, given: list[str]) -> list[Choice]:
        return [
            self._choice(row["tags"], _spans_in(row)) if row else ("", None)
            for row in self._served(signatures, given)
        ]

    def _line(self, text: str) -> str:
        """A pretrained encoder's SavedModel is given tokens, so there the line is split beforehand."""
        return (
            " ".join(token.text for token in self.data.splitting.tokens(text))
            if self.data.pretrained
            else text
        )

    def _choice(self, tags: str, spans: Sequence[dict[str, Any]]) -> Choice:
        edges = [] if self.data.pretrained else [f"{span['start_char']}-{span['end_char']}" for span in spans]
        return " ".join([tags, *edges]), None


def _spans_in(row: dict[str, Any]) -> list[dict[str, Any]]:
    """From a SavedModel's outputs for one line."""
    columns = {name.removeprefix("span_"): values for name, values in row.items() if name != "tags"}
    spans = (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
    return [span for span in spans if span["label"]]


class PairCases(EdgeCases):
    """A case is its lines, and how to search: `beam` as the run does, `brief`, or `serving_default`."""

    def cases(self) -> Iterator[Case]:
        yield from self._usual_cases("beam")
        source, limit = self.data.tokenizers["source"], self.data.longest_source
        count = _longest_within(limit, lambda count: len(source.split(self._line(self._text(count)))))
        yield Case(f"a source of {limit:,} tokens", ([self._line(self._text(count))], "brief"))

    def saved_model_cases(self) -> Iterator[Case]:
        """Its answers cannot be cut short, and one to the longest source might take minutes."""
        yield from self._usual_cases("beam")
        yield from self._usual_cases("serving_default")

    def answers(self, predictor: Any, given: tuple[list[str], str]) -> list[Choice]:
        lines, search = given
        if search == "brief":
            predictor = copy(predictor)
            predictor.data = copy(predictor.data)
            brief = {"length_ratio": 0, "length_slack": _BRIEF_ANSWER}
            predictor.data.params = predictor.data.params.model_copy(update=brief)
        found = (self._greedy if search == "serving_default" else predictor).predict(lines, len(lines))
        return [(best.text, best.score or 0.0) for best, *_ in found]

    def served(self, signatures: Signatures, given: tuple[list[str], str]) -> list[Choice]:
        lines, signature = given[0], signatures[given[1]]
        if "text" in input_names(signature):
            found = called(signature, text=lines)
            return list(zip(found["text"], found["score"], strict=True))
        sources = {line: self.data.source_of(line) for line in lines if line.strip()}
        answers = {}
        if sources:
            found = called(signature, **self.data.batch([(source, "") for source in sources.values()]).x)
            for (line, source), ids, score in zip(sources.items(), found["ids"], found["score"], strict=True):
                answers[line] = self.data.text_of(ids[ids >= 0].tolist(), source), score
        return [answers.get(line, ("", 0.0)) for line in lines]

    @cached_property
    def _text(self) -> Callable[[int], str]:
        return random_text(self.data.tokenizers["source"], self.rng, self.data.longest_source)

    @cached_property
    def _greedy(self) -> Predictor:
        return PairPredictor(self.model, self.data, self.decoding.model_copy(update={"beam": 1}))

    def _usual_cases(self, search: str) -> Iterator[Case]:
        long = f"a source of {_LONG_SOURCE} tokens", [self._text(_LONG_SOURCE)]
        for name, texts in (*_short_cases(self._text), long):
            yield Case(name, (list(map(self._line, texts)), search))

    def _line(self, text: str) -> str:
        if not (self.data.has_features and text.strip()):
            return text
        known = [token[1:] for token in self.data.tokenizers["source"].tokens if token.startswith("\t")]
        return f"{text}\t{';'.join([*known[:2], 'QZX'])}"
