"""Answering a text with its label."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.batching import by_length
from seqyard.kinds.classify.calibration import fitted_temperature
from seqyard.kinds.classify.charts import confusion_charts
from seqyard.kinds.classify.explanation import MOST_TRIES, Omissions
from seqyard.kinds.classify.graphs import calibrated
from seqyard.kinds.classify.labels import Number
from seqyard.kinds.classify.preprocessor import ClassifyPreprocessor
from seqyard.kinds.metrics import Results
from seqyard.kinds.predictor import Answer, Outcome
from seqyard.kinds.protocols import Choice, Expected, ForecastPlot, HeatMap
from seqyard.kinds.words.corpus import WordBatch
from seqyard.kinds.words.predictor import WordPredictor
from seqyard.lazy import Tensor
from seqyard.notices import Notice
from seqyard.objectives.base import Objective

if TYPE_CHECKING:
    from seqyard.models.base import Features, SequenceModel

_WORDS_AT_ONCE = 4096


class ClassifyPredictor(WordPredictor):
    data: ClassifyPreprocessor

    def __init__(self, model: SequenceModel, data: ClassifyPreprocessor, width: int) -> None:
        super().__init__(model, data)
        self.width = width

    def expects(self) -> Expected:
        if self.data.two_texts:
            return Expected(
                "Two texts in each line, with a tab between them.",
                "The parcel is late.\tIt has not come yet.",
            )
        return Expected("One text in each line.", "My parcel has not come yet.")

    def parse(self, line: str) -> tuple[Any, int]:
        """A line of fastText's labels alone is blank."""
        return super().parse(line) if self.data.without_labels(line).strip() else (None, 0)

    def predictions(self, features: Features, outputs: Tensor, objective: Objective) -> Tensor:
        return calibrated(self.model, outputs)

    def answers_of(self, line: str, predictions: Array) -> list[Answer]:
        return self.data.labels.answers(predictions, self.width)

    def notices(self, line: str, best: Answer) -> Iterable[Notice]:
        if self.data.is_cut(line):
            read = f"only the first {self.data.params.max_length} {self.data.units} of a text are read"
            yield Notice("input_cut", f"{read}. With params.max_length=null it is read whole.")

    @property
    def can_abstain(self) -> bool:
        return not isinstance(self.data.labels, Number)

    def at_least(self, answers: list[Answer], min_probability: float) -> list[Answer]:
        labels = self.data.labels
        return answers if isinstance(labels, Number) else labels.at_least(answers, min_probability)

    def explanation(self, line: str, best: Answer) -> list[dict[str, Any]]:
        omissions, labels = self._omissions(line), self.data.labels
        if isinstance(labels, Number):
            return list(omissions.weightiest(lambda outputs: outputs * labels.spread, signed=True))
        if self.data.label_type == "one":
            return list(omissions.weightiest(partial(labels.log_odds, best.text)))
        entries = [
            {**entry, "label": name}
            for name in (best.details or {})["labels"]
            for entry in omissions.weightiest(partial(labels.log_odds, name))
        ]
        return sorted(entries, key=lambda entry: -entry["weight"])

    def calibrate(self, validation: Sequence[WordBatch]) -> None:
        if not self.model.shapes.calibrated:
            return
        self.model.temperature.assign(1.0)
        logits = np.concatenate([self._predictions(batch)[batch.mask > 0] for batch in validation])
        labels = np.concatenate([batch.labels[batch.mask > 0] for batch in validation])
        if np.isfinite(logits).all():  # Otherwise evaluation is about to say what is wrong.
            as_classes = logits if logits.ndim == 2 else np.stack([np.zeros_like(logits), logits], axis=1)
            self.model.temperature.assign(fitted_temperature(as_classes, labels))

    def choices(self, results: Results) -> Iterable[Choice]:
        is_number = self.data.label_type == "number"
        texts = (None if is_number else outcome.answer.text for outcome in results.outcomes)
        return zip(texts, results.predictions, strict=True)

    def ranked(self, mistakes: Sequence[Outcome]) -> list[Outcome]:
        """The most confident first, where wrong labels gather. For a number, the furthest off."""

        def badness(outcome: Outcome) -> float:
            answer = outcome.answer
            return abs(float(answer.text) - float(outcome.expected)) if answer.score is None else answer.score

        return sorted(mistakes, key=badness, reverse=True)

    def charts(
        self, values: Mapping[str, Any], validation: Sequence[Any]
    ) -> dict[str, HeatMap | ForecastPlot]:
        return confusion_charts(values)

    def _omissions(self, line: str) -> Any:
        return Omissions(self.data.without_labels(line), self._outputs)

    def _outputs(self, lines: list[str]) -> Array:
        """A text with no words left gets zeros, which favour no answer."""
        texts = list(map(self.data.words, lines))
        outputs = np.zeros((len(lines), *(self.model.shapes.output or ())))
        if filled := [at for at, words in enumerate(texts) if words]:
            for rows in by_length(np.array([[len(texts[at])] for at in filled]), MOST_TRIES, _WORDS_AT_ONCE):
                places = [filled[row] for row in rows]
                outputs[places] = self._predictions(self.data.question([texts[at] for at in places]))
        return outputs
