"""Answering a numeric sequence with its label."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from seqyard.data.batch import Array
from seqyard.data.reading import listed
from seqyard.data.series.series import ts_line
from seqyard.kinds.classify.predictor import ClassifyPredictor
from seqyard.kinds.predictor import Answer
from seqyard.kinds.protocols import Expected
from seqyard.kinds.series.explanation import Occlusions
from seqyard.kinds.series.preprocessor import SeriesPreprocessor
from seqyard.kinds.series.protocols import HasFixedFeatures
from seqyard.kinds.words.corpus import WordBatch
from seqyard.notices import Notice

_ENOUGH_TO_CALIBRATE = 200  # Validation examples
_ROWS_AT_ONCE, _STEPS_AT_ONCE = 64, 4096
_STEPS_SHOWN, _VALUES_SHOWN = 200, 2000
_FAR = 20  # Standard deviations


class SeriesPredictor(ClassifyPredictor):
    data: SeriesPreprocessor

    def expects(self) -> Expected:
        channels, steps = self.data.channels, min(self.data.fitted["lengths"][0], _STEPS_SHOWN)
        names = f" ({listed(channels, 12)})" if all(channels) else ""
        colons = f", and a colon between its {len(channels)} channels{names}" if channels[1:] else ""
        waves = np.sin(np.arange(steps)[:, None] / 3 + np.arange(len(channels))).round(2)
        return Expected(
            "A table laid out as the training data was, or a .ts file. Or a numeric sequence in each line, "
            f"with commas between its values{colons}.",
            ts_line(waves).removesuffix(":") if waves.size <= _VALUES_SHOWN else "",
        )

    def notices(self, line: str, best: Answer) -> Iterable[Notice]:
        values, (shortest, longest) = self.data.raw_values(line), self.data.fitted["lengths"]
        if not shortest / 2 <= len(values) <= 2 * longest:
            trained = " to ".join(f"{length:,}" for length in sorted({shortest, longest}))
            yield Notice("unusual_length", f"it has {len(values):,} steps, and training had {trained}.")
        if empty := self._channels(np.isnan(values).all(axis=0)):
            yield Notice("missing_channel", f"it has no value of {empty}, so the training mean stands in.")
        if far := self._channels(np.median(np.abs(self.data.scaled(values)), axis=0) > _FAR):
            yield Notice("unusual_values", f"its values of {far} are far from training's. Check their unit.")

    def calibrate(self, validation: Sequence[WordBatch]) -> None:
        """A solved model has been calibrated on all of its examples, which a few others cannot better."""
        if sum(map(len, validation)) >= _ENOUGH_TO_CALIBRATE or not isinstance(self.model, HasFixedFeatures):
            super().calibrate(validation)

    def _omissions(self, line: str) -> Occlusions:
        return Occlusions(self.data.raw_values(line), self.data.channels, self._outputs_of)

    def _outputs_of(self, sequences: Iterable[Array]) -> Array:
        """They have one length."""
        scaled: list[Any] = list(map(self.data.scaled, sequences))
        rows = min(_ROWS_AT_ONCE, max(1, _STEPS_AT_ONCE // len(scaled[0])))
        parts = (scaled[at : at + rows] for at in range(0, len(scaled), rows))
        return np.concatenate([self._predictions(self.data.question(part)) for part in parts])

    def _channels(self, which: ArrayLike) -> str:
        names = self.data.channels
        return listed(repr(names[at]) if names[at] else f"channel {at + 1}" for at in np.flatnonzero(which))
