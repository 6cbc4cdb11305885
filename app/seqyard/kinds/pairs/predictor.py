"""`predict` for pairs of texts: a search for the target of each source."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.config.schema import DecodingSettings
from seqyard.data.batch import Array
from seqyard.data.batching import bucket
from seqyard.decoding.beam import (
    Beams,
    Hypotheses,
    advance,
    beam_search,
    first_beams,
    stepped_search,
    widened,
)
from seqyard.kinds.graphs import Spec
from seqyard.kinds.metrics import Results
from seqyard.kinds.pairs.corpus import SIDES, Example, PairBatch
from seqyard.kinds.pairs.dataset import PairDataset
from seqyard.kinds.predictor import Answer, Outcome, Predictor, Tracer, WorkedExample
from seqyard.kinds.protocols import Choice, HeatMap
from seqyard.lazy import Tensor, ops
from seqyard.models.compiling import heat_map_weights, to_compile
from seqyard.notices import Notice
from seqyard.objectives.base import RULED_OUT

if TYPE_CHECKING:
    from seqyard.models.base import Features, SequenceModel

_HEAT_MAPS = 2


class PairPredictor(Predictor):
    batches_ahead = 32
    replayed_metrics = ("sequence_error", "bleu", "chrf")
    data: PairDataset

    def __init__(self, model: SequenceModel, data: PairDataset, decoding: DecodingSettings) -> None:
        super().__init__(model, data)
        self._decoding, self.width = decoding, decoding.beam
        self._search = self._stepped if model.is_export else model.graph_of(self.hypotheses, any_length=True)

    def search(self, batch: PairBatch) -> list[list[Answer]]:
        """The distinct answers to each row, best first. Nothing of the targets reaches the model."""
        limits = self.data.length_limits(given := to_compile(self.model, batch))
        steps = limits.max() + 1 if self.model.free_shapes else bucket(limits.max() + 1)
        found = self._search({**given.features(), "asked": np.ones((len(given), steps, 1), bool)}, limits)
        rows = []
        for (source, _), limit, *hypotheses in zip(batch.pairs, limits, *found, strict=False):
            answers: dict[str, Answer] = {}  # Subwords can spell one text in several ways.
            for ids, log_probability, score in zip(*hypotheses, strict=True):
                if score > RULED_OUT / 2 or not answers:
                    text, cut = (
                        self.data.text_of(ids[ids >= 0].tolist(), source),
                        bool((ids >= 0).sum() >= limit),
                    )
                    answers.setdefault(text, Answer(text, float(score), float(log_probability), cut))
            rows.append(list(answers.values()))
        return rows

    def expected(self, target: str) -> str:
        """`target` as the model would have to write it, which can differ in the spaces between words."""
        tokenizer = self.data.tokenizers["target"]
        return target if tokenizer.unit == "subword" else tokenizer.join(tokenizer.split(target))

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
        source = self.data.tokenizers["source"]
        ids = source.encode(source.split(line.strip()))
        return int((ids == source.unknown).sum()), len(ids)

    def notices(self, line: str, best: Answer) -> Iterator[Notice]:
        has_stray_tab = "\t" in line.strip() and not self.data.has_features
        if has_stray_tab and "\t" not in self.data.tokenizers["source"].tokens:
            yield Notice(
                "tab",
                "it holds a tab, and is read whole. For a table, use --input with --output, or cut -f1.",
            )
        if best.cut:
            yield Notice(
                "length_limit", "the answer reached the length limit, which params.length_slack raises."
            )

    def _outcome(self, source: str, answer: Answer, example: Example) -> Outcome:
        from rapidfuzz.distance import Levenshtein

        references, symbols = tuple(dict.fromkeys(map(self.expected, example.references))), self.data.symbols
        edits = {text: Levenshtein.distance(symbols(answer.text), symbols(text)) for text in references}
        nearest = min(references, key=lambda text: (edits[text], text != answer.text, -len(text), text))
        return Outcome(
            source, answer, nearest, nearest == answer.text, edits[nearest], references, example.place
        )

    def heat_maps(
        self, validation: Sequence[PairBatch], examples: Sequence[WorkedExample]
    ) -> dict[str, HeatMap]:
        pairs = [(example.line, example.answer) for example in examples[1:][:_HEAT_MAPS] or examples]
        batch, found = self.data.corpus(pairs).batch(np.arange(len(pairs))), {}
        for name, weights in heat_map_weights(self.model, batch).items():
            for row, pair in enumerate(pairs):
                inputs, outputs = (
                    [*tokenizer.split(text), tokenizer.tokens[tokenizer.end]]
                    for tokenizer, text in zip(
                        map(self.data.tokenizers.__getitem__, SIDES), pair, strict=True
                    )
                )
                found[f"{name}/{row + 1}"] = HeatMap(
                    weights[row, : len(outputs), : len(inputs)], outputs, inputs
                )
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
        source = self.data.tokenizers["source"]
        if self.data.has_features:
            if "\t" not in line:
                raise ValueError("wanted the source, a tab and its features, as in 'walk<tab>V;PST'")
            line = "\t".join(part.strip() for part in line.rsplit("\t", 1))
        line = line if self.data.has_features else line.strip()
        tokens = len(source.split(line))
        self.data.require_length(tokens)
        return line, tokens

    def answer(self, lines: list[str], questions: list[str]) -> list[list[Answer]]:
        return self.search(
            self.data.corpus([(source, "") for source in questions]).batch(np.arange(len(lines)))
        )

    def hypotheses(self, features: Features, limits: Tensor) -> Hypotheses:
        decoding, target = self._decoding, self.data.tokenizers["target"]
        memory, state = self._started(features, decoding.beam)
        return beam_search(
            self.model.step,
            state,
            limits,
            ops.shape(features["asked"])[1],
            width=decoding.beam,
            end=target.end,
            length_penalty=decoding.length_penalty,
            banned=() if decoding.allow_unknown else (target.unknown,),
            memory=(memory,),
            drops_rows=self.model.free_shapes,
        )

    def _started(self, features: Features, width: Tensor) -> tuple[Any, Any]:
        memory, state = self.model.start(features)
        return memory if self.model.shares_memory else widened(memory, width), widened(state, width)

    # An export has a graph for the search's beginning and one for a turn. The settings are their inputs.

    def trace(self, graph: Tracer) -> None:
        ids, rows, number = Spec((None, None)), Spec((None,)), Spec(())
        features = {
            "inputs": ids,
            "seq_length": rows,
            "copy_ids": ids,
            "asked": Spec((None, None, 1), "bool"),
        }
        memory, state, beams = graph(self.begin, features, rows, number)
        graph(self.turn, Spec((), "float32"), number, memory, number, state, beams)

    def begin(self, features: Features, limits: Tensor, width: Tensor) -> tuple[Any, Any, Beams]:
        return *self._started(features, width), first_beams(limits, ops.shape(features["asked"])[1], width)

    def turn(
        self, length_penalty: Tensor, banned: Tensor, memory: Any, t: Tensor, state: Any, beams: Beams
    ) -> Any:
        step, end = partial(self.model.step, memory), self.data.tokenizers["target"].end
        return advance(step, t, state, Beams(*beams), end=end, length_penalty=length_penalty, banned=[banned])

    def choices(self, results: Results) -> Iterable[Choice]:
        return ((outcome.answer.text, outcome.answer.score or 0.0) for outcome in results.outcomes)

    def replay(self, batch: PairBatch) -> Results:
        """Its outcomes come from a search."""
        return Results.without_loss(self, batch, batch.labels)

    def _stepped(self, features: Features, limits: Array) -> Hypotheses:
        decoding = self._decoding
        banned = -1 if decoding.allow_unknown else self.data.tokenizers["target"].unknown
        turn = partial(self.model.graph_of(self.turn), decoding.length_penalty, banned)
        return stepped_search(turn, *self.model.graph_of(self.begin)(features, limits, decoding.beam))
