"""From numeric sequences to the arrays that a model reads."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.reading import listed
from seqyard.data.series.answering import SeriesReader
from seqyard.data.series.files import roles_in
from seqyard.data.series.series import MOST_STEPS, Series, ts_line
from seqyard.data.tables.cells import Layout
from seqyard.data.values.numbers import read_number
from seqyard.errors import InputError
from seqyard.kinds.classify.labels import LabelParams, Number
from seqyard.kinds.classify.preprocessor import ClassifyPreprocessor
from seqyard.kinds.words.corpus import stacked
from seqyard.plugin.params import Fraction

FURTHEST = 1e6  # A larger z-score is cut to this, so that no sum overflows.


class SeriesParams(LabelParams):
    """What every task of numeric sequences has."""

    encoding: str = "utf-8"
    valid_fraction: Fraction | None = None
    balance: bool = False
    group_copies: ClassVar[bool] = False  # Equal sequences have equal lines already.


class SeriesLine(str):
    """What stands for a sequence wherever a text has its line. It is blank if there are no values.

    Attributes:
        values: `[T, C]`, with the model's channels, and NaN where a value is missing.
        cells: what stands before its answer in a table.
    """

    values: Array
    cells: Mapping[str, Any]

    @classmethod
    def of(cls, values: Array, name: str = "", cells: Mapping[str, Any] | None = None) -> Self:
        """Steps at the end that have no value are padding. Without a `name`, it spells the values."""
        values = values[: max(np.flatnonzero(~np.isnan(values).all(axis=1)) + 1, default=0)]
        line = cls(name or ts_line(values) if len(values) else "")
        line.values, line.cells = values, cells or {}
        return line


class SeriesCorpus:
    def __init__(self, sequences: Iterable[Array]) -> None:
        self._sequences = list(sequences)
        self.lengths = np.array(list(map(len, self._sequences)), np.int32)

    def unknown_count(self) -> int:
        return 0

    def features(self, rows: Array) -> dict[str, Array]:
        return {"inputs": stacked([self._sequences[row] for row in rows]), "seq_length": self.lengths[rows]}


class SeriesPreprocessor(ClassifyPreprocessor):
    """`fitted` also has the `channels`, which are blank if they have no names, each one's `center` and
    `spread`, and the shortest and longest of the training `lengths`.
    """

    params: SeriesParams  # type: ignore[assignment]

    @property
    def channels(self) -> list[str]:
        return list(self.fitted["channels"])

    def fit_scales(self, sequences: Sequence[Array]) -> None:
        values, lengths = np.ma.masked_invalid(np.concatenate(sequences)), list(map(len, sequences))
        center, spread = (np.ma.filled(found, 0) for found in (values.mean(axis=0), values.std(axis=0)))
        is_constant = spread <= 1e-12 * np.abs(center)
        self.fitted.setdefault("center", center.tolist())
        self.fitted.setdefault("spread", np.where(is_constant, 1, spread).tolist())
        known = self.fitted.get("lengths", [])
        self.fitted["lengths"] = [min(*lengths, *known, MOST_STEPS), max(*lengths, *known, 0)]

    def values_of(self, series: Series) -> Array:
        """With its channels in the model's order. Raises ValueError if it has others."""
        wanted = self.fitted.setdefault("channels", list(series.channels) or [""] * series.values.shape[1])
        values, found = series.values, list(series.channels)
        if len(values) > MOST_STEPS:
            raise ValueError(f"it has {len(values):,} steps, and the limit is {MOST_STEPS:,}. Cut it up.")
        if found and set(found) >= set(wanted):
            return values[:, list(map(found.index, wanted))]
        if values.shape[1] != len(wanted) or (found and all(wanted) and len(wanted) > 1):
            own = _channels(found or [""] * values.shape[1])
            raise ValueError(f"it has {own}, and the model reads {_channels(wanted)}.")
        return values

    def series_lines(self, given: Any, columns: Mapping[str, Any], layout: Layout) -> Iterator[SeriesLine]:
        if isinstance(given, list) and all(isinstance(line, SeriesLine) for line in given):
            yield from given
            return
        for number, series in enumerate(self._reader(columns, layout).read(given), 1):
            try:
                yield SeriesLine.of(self.values_of(series), series.name, series.cells)
            except ValueError as error:
                where = f"{series.file}, line {series.line}" if series.file else f"sequence {number}"
                raise InputError(f"{where}: {error}") from None

    def raw_values(self, line: str) -> Array:
        if isinstance(line, SeriesLine):
            return line.values
        return SeriesLine.of(self.values_of(self._reader({}, Layout()).of_line(line, "its values"))).values

    def words(self, line: str) -> Any:
        return self.scaled(self.raw_values(line))

    def scaled(self, values: Array) -> Array:
        """As z-scores. A gap gets a straight line, and a channel with no values gets its training mean."""
        scores = np.clip((values - self.fitted["center"]) / self.fitted["spread"], -FURTHEST, FURTHEST)
        for at in np.flatnonzero(np.isnan(scores).any(axis=0)):
            known = np.flatnonzero(~np.isnan(scores[:, at]))
            scores[:, at] = np.interp(np.arange(len(scores)), known, scores[known, at]) if len(known) else 0
        return np.asarray(scores, np.float32)

    def corpus(self, sentences: Iterable[Any]) -> SeriesCorpus:
        return SeriesCorpus(sentences)

    def as_read(self, line: str) -> tuple[Hashable, ...]:
        return (str(line),)

    def is_cut(self, line: str) -> bool:
        return False

    def unknown_tokens(self, line: str) -> tuple[int, int]:
        return 0, 0

    def _reader(self, columns: Mapping[str, Any], layout: Layout) -> SeriesReader:
        if (known := roles_in(columns)) and self.params.decimal:
            known = replace(known, decimal=self.params.decimal)
        shortest, longest = self.fitted["lengths"]
        steps = longest if shortest == longest else None
        return SeriesReader(known, layout, len(self.channels), steps, self._is_label)

    def _is_label(self, cell: str) -> bool:
        return not isinstance(labels := self.labels, Number) and plain_label(cell.strip()) in labels.ids


def plain_label(label: Any) -> Any:
    """NumPy writes the class 2 as 2.000000e+00."""
    number = read_number(label) if isinstance(label, str) and ".0" in label else None
    return str(int(number)) if number is not None and number.is_integer() else label


def _channels(names: Sequence[str]) -> str:
    count = f"{len(names):,} channel{'s' * (len(names) != 1)}"
    return f"{count} ({listed(map(repr, names))})" if all(names) else count
