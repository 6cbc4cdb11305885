"""Scoring a model on a split."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from seqyard.config.schema import Settings
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.compiling import compile_for, to_compile
from seqyard.ops.backend import Tensor
from seqyard.ops.checks import first_failed
from seqyard.ops.kernels import sparse_cross_entropy
from seqyard.ops.loss import checked_loss
from seqyard.runs.pair_predictor import PairPredictor
from seqyard.runs.predictors import predictor_for
from seqyard.tasks.batch import Batch
from seqyard.tasks.contract import ContractError
from seqyard.tasks.data import TaskData
from seqyard.tasks.example_data import ExampleData
from seqyard.tasks.pair_data import PairData
from seqyard.training.failures import BatchFailure
from seqyard.training.metrics import ExampleTotals, PairTotals, StreamTotals, TokenTotals


class Evaluator:
    def __init__(self, model: SequenceModel, data: TaskData, settings: Settings) -> None:
        self._model = model
        self._data = data
        self._searches = isinstance(data, PairData)
        self._score = compile_for(
            model,
            self._losses_and_answers,
            settings.training.jit and not self._searches,
            self._searches,
        )
        self.predictor = predictor_for(model, data, settings.decoding)

    def __call__(self, batches: Sequence[Batch], split: str, keep_mistakes: bool = False) -> TokenTotals:
        """Raises `BatchFailure` if an assertion fails."""
        totals = self._totals(keep_mistakes)
        state: State = ()
        any_scored = any(batch.mask.any() for batch in batches)
        for number, batch in enumerate(batches, 1):
            try:
                self._model.require(batch)
            except ContractError as error:
                raise self._data.blame(error, split, number) from None
            given = to_compile(batch)
            if not batch.continues:
                state = self._model.initial_state(len(given))
            losses, answers, measures, checks, state = self._score(
                given.features(), given.labels, given.mask, state
            )
            losses, answers = batch.cut(losses), batch.cut(answers)
            # It is the whole split that is divided by, so one batch of it may have nothing to score.
            if check := first_failed({**checks, "mask_sum": any_scored}):
                raise BatchFailure(check, batch, losses, self._model, f"{split} batch {number}")
            totals.add(batch, losses, answers)
            totals.add_measures(batch, measures)
        return totals

    def _totals(self, keep_mistakes: bool) -> TokenTotals:
        if isinstance(self._data, PairData) and isinstance(self.predictor, PairPredictor):
            return PairTotals(self._data, self.predictor)
        return (
            ExampleTotals(self._data, keep_mistakes)
            if isinstance(self._data, ExampleData)
            else StreamTotals()
        )

    def _losses_and_answers(self, features: Features, labels: Tensor, mask: Tensor, state: State) -> Any:
        logits, labels, state = self._model.for_loss(features, labels, state, training=False)
        losses, checks = checked_loss(sparse_cross_entropy, logits, labels, mask)
        runs_free = self._model.feeds_back and not self._searches
        return (
            losses,
            self._model.answer(features) if runs_free else ops.argmax(logits, axis=-1),
            self._model.measures(features),
            checks,
            state,
        )
