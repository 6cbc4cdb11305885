"""Scoring a model on a split."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from seqyard.backend import Tensor, sparse_cross_entropy
from seqyard.config.schema import Settings
from seqyard.data.batch import Batch
from seqyard.errors import ContractError
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.examples.dataset import ExampleDataset
from seqyard.kinds.pairs.dataset import PairDataset
from seqyard.kinds.pairs.predictor import PairPredictor
from seqyard.kinds.predictors import predictor_for
from seqyard.models.base import Features, SequenceModel, State
from seqyard.models.compiling import compile_for, to_compile
from seqyard.objectives.checks import first_failed
from seqyard.objectives.cross_entropy import checked_loss
from seqyard.training.failures import BatchFailure
from seqyard.training.metrics import ExampleTotals, PairTotals, StreamTotals, TokenTotals


class Evaluator:
    def __init__(self, model: SequenceModel, data: Dataset, settings: Settings) -> None:
        self._model = model
        self._data = data
        self._searches = isinstance(data, PairDataset)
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
        if isinstance(self._data, PairDataset) and isinstance(self.predictor, PairPredictor):
            return PairTotals(self._data, self.predictor)
        return (
            ExampleTotals(self._data, keep_mistakes)
            if isinstance(self._data, ExampleDataset)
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
