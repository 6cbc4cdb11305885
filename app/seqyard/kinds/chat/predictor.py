"""Answering chats: many at once for `predict` and `evaluate`, or one as it is written."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.chat_files import marked_line
from seqyard.data.chats import ChatLine
from seqyard.decoding.continuation import Continuer
from seqyard.decoding.sampling import draw
from seqyard.kinds.chat.corpus import ChatBatch
from seqyard.kinds.chat.preprocessor import ChatPreprocessor, TooLong, messages_before
from seqyard.kinds.chat.reply import Reply
from seqyard.kinds.graphs import StoredGraphs
from seqyard.kinds.metrics import Results
from seqyard.kinds.pairs.corpus import Example
from seqyard.kinds.pairs.outcomes import outcome_of
from seqyard.kinds.predictor import Answer, Outcome, Predictor, WorkedExample
from seqyard.kinds.protocols import Choice, Expected
from seqyard.lazy import backend
from seqyard.notices import Notice
from seqyard.text.chat import Message

_USUAL_ANSWER = 64  # Tokens, by which a batch's memory is reckoned
_WORKED_ANSWER = 100  # The most tokens that a validation spends on an example


class ChatPredictor(Predictor):
    batches_ahead = 8
    replayed_metrics = ("sequence_error", "chrf")
    data: ChatPreprocessor

    @cached_property
    def graphs(self) -> Mapping[str, Callable[..., Any]]:
        """A run keeps its cache as tensors from one token to the next."""
        if isinstance(self.model, StoredGraphs):
            return dict(self.model.stored_graphs)
        model: Any = self.model
        return {"empty_cache": model.empty_cache, "extend": backend.stepping(model.extend, model.variables)}

    def parse(self, line: str) -> tuple[list[int], int]:
        prompt = self.data.prompt(self.data.asked_in(line))
        return prompt, len(prompt) + _USUAL_ANSWER

    def answer(self, lines: list[str], questions: list[list[int]]) -> list[list[Answer]]:
        return [[answer] for answer in self.greedy(questions)]

    def greedy(self, prompts: Sequence[list[int]], most: int | None = None) -> list[Answer]:
        ids, totals = [list[int]() for _ in prompts], [0.0] * len(prompts)
        limits = [self.data.length_limit(prompt, most) for prompt in prompts]
        for row, token, log_probability in self._continuer()(prompts, limits) if prompts else ():
            ids[row].append(token)
            totals[row] += log_probability
        return [
            Answer(self.data.text_of(own), total / len(own), total, own[-1] not in self.data.tokenizer.ends)
            for own, total in zip(ids, totals, strict=True)
        ]

    def reply(
        self,
        messages: Sequence[Message],
        tokens: int | None,
        temperature: float,
        top_p: float,
        seed: int | None,
        stops: Sequence[str],
    ) -> Reply:
        prompt = self.data.prompt(messages)
        choose = partial(draw, temperature=temperature, top_p=top_p, rng=np.random.default_rng(seed))
        written = self._continuer()([prompt], [self.data.length_limit(prompt, tokens)], choose)
        return Reply(self.data, prompt, (one.token for one in written), stops)

    def expects(self) -> Expected:
        return Expected("One message in each line.", "What is the capital of France?")

    def notices(self, line: str, best: Answer) -> Iterator[Notice]:
        if not isinstance(line, ChatLine) and isinstance(marked_line(line), ChatLine):
            yield Notice(
                "chat_as_text",
                "it spells messages, and is read as one user's text. Give a chat as a list of messages.",
            )
        if best.cut:
            yield Notice(
                "length_limit", "the answer reached the length limit, which params.length_slack raises."
            )

    def review(self, batch: ChatBatch, predictions: Array) -> list[Outcome]:
        """One for each chat, however many rows it has."""
        return self._outcomes(batch.rows(batch.info["leads"]))

    def reviewed_rows(self, batch: ChatBatch) -> Array:
        return batch.info["leads"]

    def worked_examples(self, batches: Sequence[ChatBatch], count: int) -> list[WorkedExample]:
        """Spread over the chats whose answers are short enough to write whole, if there are any."""
        rows = [batch.row(at) for batch in batches for at in np.flatnonzero(batch.info["leads"])]
        rows = [row for row in rows if 0 < row.info["last"][0] <= _WORKED_ANSWER] or rows
        shown = [
            rows[part[len(part) // 2]] for part in np.array_split(np.arange(len(rows)), count) if len(part)
        ]
        sources = [row.info["pairs"][0][0] for row in shown]
        found = self._answers(sources, min(_WORKED_ANSWER, self.data.params.length_slack or 1))
        outcomes = map(self._outcome, sources, found, (row.info["examples"][0] for row in shown))
        return [
            WorkedExample(one.line, one.answer.text + "..." * one.answer.cut, one.expected)
            for one in outcomes
        ]

    def replay(self, batch: ChatBatch) -> Results:
        """Its outcomes come from writing the answers."""
        return Results.without_loss(self, batch, batch.labels)

    def choices(self, results: Results) -> Iterable[Choice]:
        return ((outcome.answer.text, outcome.answer.score or 0.0) for outcome in results.outcomes)

    def _outcomes(self, batch: ChatBatch) -> list[Outcome]:
        sources = [source for source, _ in batch.info["pairs"]]
        return list(map(self._outcome, sources, self._answers(sources), batch.info["examples"]))

    def _answers(self, sources: Sequence[str], most: int | None = None) -> list[Answer]:
        """A chat that leaves no room for its last answer gets a blank one."""
        prompts = {}
        for at, source in enumerate(sources):
            with suppress(TooLong):
                prompts[at] = self.data.prompt(messages_before(source))
        found = dict(zip(prompts, self.greedy(list(prompts.values()), most), strict=True))
        return [found.get(at, Answer("", cut=True)) for at in range(len(sources))]

    def _outcome(self, source: str, answer: Answer, example: Example) -> Outcome:
        """White space round an answer does not count, as many templates remove it."""
        stripped = replace(answer, text=answer.text.strip())
        return outcome_of(self.data.line_of(source), stripped, example, str.strip, self.data.symbols)

    def _continuer(self) -> Continuer:
        own = self.graphs
        return Continuer(own["empty_cache"], own["extend"], self.data.tokenizer.ends, self.model.free_shapes)
