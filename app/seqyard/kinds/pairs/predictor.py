"""`predict` for pairs of texts: a search for the target of each source."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.config.schema import DecodingSettings
from seqyard.data.batch import Array
from seqyard.data.batching import bucket
from seqyard.decoding.arrays import Arrays
from seqyard.decoding.beam import Hypotheses, array_turn, first_beams, stepped_search
from seqyard.kinds.graphs import StoredGraphs
from seqyard.kinds.metrics import Results
from seqyard.kinds.pairs.corpus import Example, PairBatch
from seqyard.kinds.pairs.graphs import whole_search
from seqyard.kinds.pairs.outcomes import outcome_of
from seqyard.kinds.pairs.preprocessor import PairPreprocessor
from seqyard.kinds.predictor import Answer, Outcome, Predictor, WorkedExample
from seqyard.kinds.protocols import Choice, Expected, HeatMap
from seqyard.models.compiling import compile_for, heat_map_weights, to_compile
from seqyard.notices import Notice
from seqyard.objectives.base import RULED_OUT
from seqyard.spelling import option

if TYPE_CHECKING:
    from seqyard.models.base import Features, SequenceModel

_HEAT_MAPS = 2


class PairPredictor(Predictor):
    batches_ahead = 32
    replayed_metrics = ("sequence_error", "bleu", "chrf")
    data: PairPreprocessor

    def __init__(self, model: SequenceModel, data: PairPreprocessor, decoding: DecodingSettings) -> None:
        super().__init__(model, data)
        self._decoding, self.width = decoding, decoding.beam

    @cached_property
    def graphs(self) -> Mapping[str, Callable[..., Any]]:
        """A run has its whole search in one graph, which is quicker than taking each step from Python."""
        if isinstance(self.model, StoredGraphs):
            return dict(self.model.stored_graphs)
        search = whole_search(self.model, self.data, self._decoding)
        return {"search": compile_for(self.model, search, any_length=True)}

    def search(self, batch: PairBatch) -> list[list[Answer]]:
        """The distinct answers to each row, best first. Nothing of the targets reaches the model."""
        limits = self.data.length_limits(given := to_compile(self.model, batch))
        steps = limits.max() + 1 if self.model.free_shapes else bucket(limits.max() + 1)
        found = self._hypotheses({**given.features(), "asked": np.ones((len(given), steps, 1), bool)}, limits)
        rows = []
        for (source, _), limit, *hypotheses in zip(batch.pairs, limits, *found, strict=False):
            answers: dict[str, Answer] = {}  # Subwords can spell one text in several ways.
            for ids, log_probability, score in zip(*hypotheses, strict=True):
                if score > RULED_OUT / 2 or not answers:
                    written = ids[ids >= 0].tolist()
                    text, cut = self.data.text_of(written, source), bool(len(written) >= limit)
                    answers.setdefault(text, Answer(text, float(score), float(log_probability), cut))
            rows.append(list(answers.values()))
        return rows

    def review(self, batch: PairBatch, predictions: Array) -> list[Outcome]:
        """One for each example, however many rows it has."""
        leading = batch.rows(batch.info["leads"])
        found = zip(
            leading.pairs, leading.info["examples"], self.search(leading) if len(leading) else [], strict=True
        )
        return [self._outcome(source, answers[0], example) for (source, _), example, answers in found]

    def reviewed_rows(self, batch: PairBatch) -> Array:
        return batch.info["leads"]

    def unknown_tokens(self, line: str) -> tuple[int, int]:
        source = self.data.source
        ids = source.encode(source.split(line.strip()))
        return int((ids == source.unknown).sum()), len(ids)

    def expects(self) -> Expected:
        if self.data.has_features:
            return Expected("A source, a tab and its features, in each line.", "walk\tV;PST")
        is_spelt = self.data.source.unit == "char"
        return Expected("One source in each line.", "example" if is_spelt else "This is an example.")

    def notices(self, line: str, best: Answer) -> Iterator[Notice]:
        has_stray_tab = "\t" in line.strip() and not self.data.has_features
        if has_stray_tab and "\t" not in self.data.source.tokens:
            yield Notice(
                "tab",
                "it holds a tab, and is read whole. "
                f"For a table, use {option('table')} with {option('output')}, or cut -f1.",
            )
        if best.cut:
            yield Notice(
                "length_limit", "the answer reached the length limit, which params.length_slack raises."
            )

    def _outcome(self, source: str, answer: Answer, example: Example) -> Outcome:
        return outcome_of(source, answer, example, self.data.as_written, self.data.symbols)

    def heat_maps(
        self, validation: Sequence[PairBatch], examples: Sequence[WorkedExample]
    ) -> dict[str, HeatMap]:
        pairs = [(example.line, example.answer) for example in examples[1:][:_HEAT_MAPS] or examples]
        sides, found = (self.data.source, self.data.target), {}
        for name, weights in heat_map_weights(self.model, self.data.batch(pairs)).items():
            for row, pair in enumerate(pairs):
                inputs, outputs = (
                    [*side.split(text), side.tokens[side.end]] for side, text in zip(sides, pair, strict=True)
                )
                shown = weights[row, : len(outputs), : len(inputs)]
                found[f"{name}/{row + 1}"] = HeatMap(shown, outputs, inputs)
        return found

    def worked_examples(self, batches: Sequence[PairBatch], count: int) -> list[WorkedExample]:
        leading = (batch.rows(batch.info["leads"]) for batch in batches)
        rows = [row for batch in leading for row in zip(batch.pairs, batch.info["examples"], strict=True)]
        shown = [
            rows[part[len(part) // 2]] for part in np.array_split(np.arange(len(rows)), count) if len(part)
        ]
        sources = [source for (source, _), _ in shown]
        return [
            WorkedExample(source, best.text, self._outcome(source, best, example).expected)
            for ((source, _), example), (best, *_) in zip(shown, self.answer(sources, sources), strict=True)
        ]

    def parse(self, line: str) -> tuple[str, int]:
        source = self.data.source_of(line)
        tokens = len(self.data.source.split(source))
        self.data.require_length(tokens)
        return source, tokens

    def answer(self, lines: list[str], questions: list[str]) -> list[list[Answer]]:
        return self.search(self.data.batch([(source, "") for source in questions]))

    def choices(self, results: Results) -> Iterable[Choice]:
        return ((outcome.answer.text, outcome.answer.score or 0.0) for outcome in results.outcomes)

    def replay(self, batch: PairBatch) -> Results:
        """Its outcomes come from a search."""
        return Results.without_loss(self, batch, batch.labels)

    def _hypotheses(self, features: Features, limits: Array) -> Hypotheses:
        if "search" in self.graphs:
            return Hypotheses(*self.graphs["search"](features, limits))
        graphs, target, penalty = self.graphs, self.data.target, self._decoding.length_penalty
        banned = () if self._decoding.allow_unknown else (target.unknown,)
        if "turn" in graphs:  # Up to format 2, an export's graphs hold the search too.
            turn: Callable[..., Any] = partial(graphs["turn"], penalty, max(banned, default=-1))
            return stepped_search(turn, *graphs["begin"](features, limits, self.width))
        turn = array_turn(graphs["step"], end=target.end, length_penalty=penalty, banned=banned)
        beams = first_beams(Arrays, limits, features["asked"].shape[1], self.width)
        memory, state = graphs["start"](features, self.width)
        return stepped_search(turn, memory, state, beams)
