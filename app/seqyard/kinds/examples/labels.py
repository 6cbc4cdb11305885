"""A task of batches whose target is one label: the answers and the metrics that `classify` has."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.data.batch import Array
from seqyard.errors import ContractError, InputError
from seqyard.kinds import abstaining
from seqyard.kinds.abstaining import Claim
from seqyard.kinds.classify.calibration import calibration_error, fitted_temperature, gaps
from seqyard.kinds.classify.charts import confusion_charts
from seqyard.kinds.classify.graphs import calibrated
from seqyard.kinds.classify.labels import OneLabel
from seqyard.kinds.classify.metrics import confusion
from seqyard.kinds.examples.predictor import TargetPredictor
from seqyard.kinds.examples.preprocessor import ExampleBatch, ExamplePreprocessor
from seqyard.kinds.metrics import Metric, Results
from seqyard.kinds.predictor import Answer, Outcome
from seqyard.kinds.protocols import ForecastPlot, HeatMap
from seqyard.kinds.words.classes import Hit, hits, macro_f1, per_class, tally_of
from seqyard.lazy import Tensor
from seqyard.objectives.base import Objective

if TYPE_CHECKING:
    from seqyard.models.base import Features, SequenceModel


class LabelPredictor(TargetPredictor):
    """A run of an earlier release has no temperature, so its probabilities are the model's own."""

    can_abstain = True

    def __init__(self, model: SequenceModel, data: ExamplePreprocessor, width: int) -> None:
        super().__init__(model, data)
        self.width = width

    def predictions(self, features: Features, outputs: Tensor, objective: Objective) -> Tensor:
        return calibrated(self.model, outputs)

    def answer(self, lines: list[str], questions: list[Any]) -> list[list[Answer]]:
        found = zip(lines, self._each(questions), strict=True)
        return [self._answers(line, logits[0], self.width) for line, logits in found]

    def review(self, batch: ExampleBatch, predictions: Array) -> list[Outcome]:
        scored = zip(super().review(batch, predictions), predictions[batch.scored_rows()], strict=True)
        return [
            outcome._replace(answer=replace(self._ids.answers(logits, 1)[0], text=outcome.answer.text))
            for outcome, logits in scored
        ]

    def at_least(self, answers: list[Answer], min_probability: float) -> list[Answer]:
        return abstaining.one_label(answers, min_probability)

    def calibrate(self, validation: Sequence[ExampleBatch]) -> None:
        if not self.model.shapes.calibrated:
            return
        if getattr(self.model.temperature, "trainable", True):
            raise InputError(
                f"{type(self.model).__name__} sets `temperature`, which Seqyard fits to calibrate the "
                "probabilities of a label. Give the model's own another name."
            )
        self.model.temperature.assign(1.0)
        try:
            for batch in validation:
                self.model.require(batch)
        except ContractError:  # Evaluation is about to say what is wrong, as it is of the faults below.
            return
        logits = np.concatenate([self.predicted(batch.features())[batch.mask > 0] for batch in validation])
        labels = np.concatenate([batch.labels[batch.mask > 0] for batch in validation])
        if len(labels) and np.isfinite(logits).all() and np.isin(labels, range(logits.shape[1])).all():
            self.model.temperature.assign(fitted_temperature(logits, labels))

    def ranked(self, mistakes: Sequence[Outcome]) -> list[Outcome]:
        """The most confident first, where wrong labels gather."""
        return sorted(mistakes, key=lambda outcome: outcome.answer.score or 0, reverse=True)

    def charts(
        self, values: Mapping[str, Any], validation: Sequence[Any]
    ) -> dict[str, HeatMap | ForecastPlot]:
        return confusion_charts(values)

    @cached_property
    def _ids(self) -> OneLabel:
        return OneLabel(list(map(str, range(self.model.shapes.classes))))

    def _answers(self, line: str, logits: Array, count: int) -> list[Answer]:
        return [
            replace(answer, text=self.data.format(np.asarray(answer.text, np.int64), line))
            for answer in self._ids.answers(logits, count)
        ]


def _has_one_label(data: Any) -> bool:
    return bool(data.preprocessor.has_one_label)


def _named(results: Results) -> Iterator[tuple[str, str]]:
    """Each expected label and answer. Writing an example's line is slow, and only a `format` needs it."""
    if results.predictor.data.task.format:
        return ((outcome.expected, outcome.answer.text) for outcome in results.outcomes)
    scored = results.batch.scored_rows()
    ids = results.batch.labels[scored], results.predictions[scored].argmax(axis=1)
    return zip(*(map(str, one.tolist()) for one in ids), strict=True)


def _hits(results: Results) -> Iterator[Hit]:
    return (hit for expected, answer in _named(results) for hit in hits({answer}, {expected}))


def _confidences(results: Results) -> tuple[Array, Array]:
    """The probability of each scored example's answer, and whether that is right."""
    scored = results.batch.scored_rows()
    logits = results.predictions[scored].astype(np.float64)
    probabilities = np.exp(logits.max(axis=1) - np.logaddexp.reduce(logits, axis=1))
    return probabilities, logits.argmax(axis=1) == results.batch.labels[scored]


MACRO_F1 = Metric(
    "macro_f1", _hits, macro_f1, "highest", ".2%", applies=_has_one_label, tally=partial(tally_of, macro_f1)
)
CALIBRATION_ERROR = Metric(
    "calibration_error",
    lambda results: [gaps(*_confidences(results))],
    calibration_error,
    "lowest",
    ".4f",
    applies=_has_one_label,
)
DETAILS = (
    per_class(_hits, _has_one_label),
    replace(confusion(_has_one_label), totals=_named),
    abstaining.metric(_has_one_label, lambda results: map(Claim, *_confidences(results))),
)
