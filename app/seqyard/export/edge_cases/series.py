"""Made-up numeric sequences."""

from collections.abc import Iterator

import numpy as np

from seqyard.data.batch import Array
from seqyard.export.edge_cases.base import Case, Signatures, called
from seqyard.export.edge_cases.lines import LabelCases
from seqyard.kinds.protocols import Choice
from seqyard.kinds.series.preprocessor import SeriesLine
from seqyard.kinds.words.corpus import stacked


class SeriesCases(LabelCases):
    def cases(self) -> Iterator[Case]:
        longest = self.data.fitted["lengths"][1]
        gaps, flat = self._walk(longest + 4), np.repeat(self._walk(1), longest, axis=0)
        gaps[[0, 2, 3, -1]], gaps[:, 1:2] = np.nan, np.nan
        for name, sequences in {
            f"a sequence of {longest:,} steps": [self._walk(longest)],
            "a sequence of one step": [self._walk(1)],
            "a flat sequence": [flat],
            "a sequence with gaps": [gaps],
            "sequences of mixed lengths": [self._walk(steps) for steps in (longest // 2 + 1, 2 * longest, 2)],
        }.items():
            yield Case(name, list(map(SeriesLine.of, sequences)))

    def served(self, signatures: Signatures, given: list[SeriesLine]) -> list[Choice]:  # type: ignore[override]
        sequences = [line.values for line in given]
        found = called(
            signatures["serving_default"], inputs=stacked(sequences), seq_length=list(map(len, sequences))
        )
        rows = ({name: values[row] for name, values in found.items()} for row in range(len(given)))
        return [self._choice(row.get("label", ""), row) for row in rows]

    def _walk(self, steps: int) -> Array:
        """In the training data's units, and with only the digits that float32 holds."""
        scores = self.rng.normal(size=(steps, len(self.data.channels))).cumsum(axis=0) / np.sqrt(steps)
        values = scores * self.data.fitted["spread"] + self.data.fitted["center"]
        return np.asarray(values.astype(np.float32), np.float64)
