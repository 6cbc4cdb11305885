"""Scoring a model on a split. Totals are summed over all of it and divided once."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from seqyard.models.base import Features, SequenceModel, State
from seqyard.ops.backend import Tensor, compiled
from seqyard.ops.checks import first_failed
from seqyard.ops.loss import loss_and_checks
from seqyard.tasks.batch import Array, Batch
from seqyard.tasks.contract import ContractError
from seqyard.tasks.data import TaskData
from seqyard.training.failures import BatchFailure

Metrics = dict[str, Any]


class Evaluator:
    def __init__(self, model: SequenceModel, data: TaskData, jit: bool) -> None:
        self._model = model
        self._data = data
        self._score = compiled(self._losses_and_answers, jit)

    def __call__(self, batches: Sequence[Batch], split: str) -> Metrics:
        """Raises `BatchFailure` if an assertion fails."""
        totals = _Totals(self._data)
        state: State = ()
        any_scored = any(batch.mask.any() for batch in batches)
        for number, batch in enumerate(batches, 1):
            try:
                self._model.require(batch)
            except ContractError as error:
                raise self._data.blame(error, split, number) from None
            if not batch.continues:
                state = self._model.initial_state(len(batch))
            losses, answers, checks, state = self._score(batch.features(), batch.labels, batch.mask, state)
            # It is the whole split that is divided by, so one batch of it may have nothing to score.
            if check := first_failed({**checks, "mask_sum": any_scored}):
                raise BatchFailure(check, batch, losses, self._model, f"{split} batch {number}")
            totals.add(batch, losses, answers)
        return totals.of_stream() if self._model.shapes.stream else totals.of_examples()

    def _losses_and_answers(self, features: Features, labels: Tensor, mask: Tensor, state: State) -> Any:
        feeds_back = self._model.feeds_back
        logits, state = self._model(features, labels=labels if feeds_back else None, state=state)
        losses, checks = loss_and_checks(logits, labels, mask, reduction="none")
        answers = self._model.answer(features) if feeds_back else ops.argmax(logits, axis=-1)
        return losses, answers, checks, state


def rank(metrics: Metrics) -> tuple[float, float]:
    """Lower is better: the sequence error where there is one, and then the loss."""
    return metrics.get("sequence_error", 0.0), metrics["loss"]


class _Totals:
    def __init__(self, data: TaskData) -> None:
        self._own = data.task.metrics
        self._sums: dict[str, float] = defaultdict(float)
        self._own_sums: dict[str, float] = defaultdict(float)
        self._seen: Counter[float] = Counter()
        self._missed: Counter[float] = Counter()

    def add(self, batch: Batch, losses: Array, answers: Array) -> None:
        scored = batch.mask > 0
        wrong = scored & (answers != batch.labels)
        counted, missed = scored.any(axis=(1, 2)), wrong.any(axis=(1, 2))  # [B]
        parts = {
            "loss": losses,
            "weight": batch.mask,
            "tokens": scored,
            "wrong": wrong,
            "rows": counted,
            "missed": missed,
        }
        for name, part in parts.items():
            self._sums[name] += float(part.sum(dtype=np.float64))
        if batch.difficulty is not None:
            self._seen.update(batch.difficulty[counted].tolist())
            self._missed.update(batch.difficulty[missed].tolist())
        for name, metric in self._own.items():
            for row in np.flatnonzero(counted):
                self._own_sums[name] += float(
                    metric(batch.answer(answers, row), batch.answer(batch.labels, row))
                )

    def of_stream(self) -> Metrics:
        metrics = self._of_tokens()
        return {"perplexity": math.exp(min(metrics["loss"], 700)), **metrics}

    def of_examples(self) -> Metrics:
        rows = self._sums["rows"]
        metrics = {
            "sequence_error": self._sums["missed"] / rows,
            **{name: total / rows for name, total in self._own_sums.items()},
            **self._of_tokens(),
            "examples": int(rows),
        }
        if self._seen:
            by_level = sorted(self._seen.items())
            metrics["by_difficulty"] = {
                f"{level:.10g}": self._missed[level] / seen for level, seen in by_level
            }
        return metrics

    def _of_tokens(self) -> Metrics:
        sums = self._sums
        accuracy = 1 - sums["wrong"] / sums["tokens"]
        return {
            "token_accuracy": accuracy,
            "loss": sums["loss"] / sums["weight"],
            "tokens": int(sums["tokens"]),
        }
