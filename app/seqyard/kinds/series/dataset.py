"""Numeric sequences with their labels."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np

from seqyard.data import quality
from seqyard.data.batch import Array
from seqyard.data.reading import listed
from seqyard.data.series.series import Series
from seqyard.data.shapes import Shapes
from seqyard.data.values.labels import Given
from seqyard.kinds.classify.calibration import fitted_temperature
from seqyard.kinds.classify.dataset import ClassifyDataset
from seqyard.kinds.classify.labels import as_given
from seqyard.kinds.dataset import Defaults
from seqyard.kinds.series.preprocessor import SeriesLine, SeriesPreprocessor, plain_label
from seqyard.kinds.series.protocols import HasFixedFeatures
from seqyard.kinds.series.ridge import blended_ridge
from seqyard.kinds.words.corpus import Example, WordBatch
from seqyard.kinds.words.dataset import WordDataset
from seqyard.models.compiling import compile_for, to_compile

MOST_SOLVED = 4000  # Examples. The solution takes their square in memory, and their cube in time.
_EPOCHS = 5  # After a solution for only some of the examples
_SETTLED = 1e-6  # A learning rate that leaves a solution as it is


class SeriesDataset(ClassifyDataset):
    preprocessor: SeriesPreprocessor
    yields = "(values, label), with values [steps] or [steps, channels]"

    def training_batches(self, seed: int, start: int = 0) -> Iterator[WordBatch]:
        """A long sequence is read whole, where a long text is sampled."""
        return WordDataset.training_batches(self, seed, start)

    def defaults(self, model: Mapping[str, Any]) -> Defaults:
        usual = WordDataset.defaults(self, model)._replace(suggests_pretrained=False)
        if model["name"] != "rocket" or self.training.init_from:
            return usual
        return (
            Defaults(1, _SETTLED)
            if len(self._train) <= MOST_SOLVED
            else Defaults(_EPOCHS * self._epoch_steps)
        )

    def can_solve(self, model: Any) -> bool:
        return isinstance(model, HasFixedFeatures)

    def solve(self, model: Any) -> str:
        """It calibrates the logits on each example's answer from all the others, with no hold-out."""
        seed, label_type = self.training.seed, self.preprocessor.label_type
        batches, count = [], 0
        for batch in islice(self.training_batches(seed), self._epoch_steps):
            if count < MOST_SOLVED:
                batches.append(batch.rows(slice(MOST_SOLVED - count)))
                count += len(batches[-1])
        model.fit_features(batches, np.random.default_rng(seed))
        encode = compile_for(model, model.fixed_features, any_length=True)
        features = np.concatenate([encode(dict(to_compile(model, b).x))[: len(b)] for b in batches])
        labels, mask = (np.concatenate([getattr(b, part) for b in batches]) for part in ("labels", "mask"))
        if label_type == "one":
            targets = np.eye(model.shapes.classes)[labels]
        else:
            targets = 2.0 * labels - 1 if label_type == "several" else labels[:, None]
        found = blended_ridge(features, targets, mask.reshape(count, -1)[:, 0], *model.emphases())
        note = f"The last layer is solved on {count:,} sequences"
        gain = 1.0
        if label_type == "one":
            right = np.mean(found.left_out.argmax(axis=1) == labels)
            note += f". Leaving out one at a time, it gets {right:.1%} of them right"
            gain = 1 / _temperature(found.left_out, labels)
        elif label_type == "several":
            as_classes = np.stack([np.zeros(labels.size), found.left_out.ravel()], axis=1)
            gain = 1 / _temperature(as_classes, labels.ravel())
        model.set_head(found.center, found.scale, gain * found.kernel, gain * found.bias)
        return note

    def _example(self, given: Any) -> tuple[str, Given]:
        if not isinstance(given, Series):
            if isinstance(given, str | Mapping) or len(given) != 2 or isinstance(given[0], str):
                raise TypeError
            values = np.array(given[0], np.float64)
            if values.ndim not in (1, 2) or np.isinf(values).any():
                raise TypeError
            given = Series(values if values.ndim == 2 else values[:, None], given[1])
        if given.label_type and self.params.label_type == "auto":
            self.preprocessor.set_params(label_type=given.label_type)
        return SeriesLine.of(self.preprocessor.values_of(given)), as_given(plain_label(given.label))

    def _fit_inputs(self) -> Shapes:
        preprocessor = self.preprocessor
        sequences = [preprocessor.raw_values(example.line) for example in self._train]
        preprocessor.fit_scales(sequences)
        self._corpus = self._corpus_of(self._train)
        lengths, channels = self._corpus.lengths, preprocessor.channels
        steps = " to ".join(f"{length:,}" for length in sorted({lengths.min(), lengths.max()}))
        names = f" ({listed(channels)})" if all(channels) and channels[1:] else ""
        missing = sum(int(np.isnan(values).sum()) for values in sequences)
        gaps = f"; {missing:,} missing values are filled in from their neighbours" if missing else ""
        self.notes.append(
            f"Sequences: {steps} steps of {len(channels):,} channel{'s' * (len(channels) > 1)}{names}{gaps}"
        )
        return Shapes(len(channels), None, 1, 0, more={"usual_steps": int(np.quantile(lengths, 0.9))})

    def _examine(self, others: Mapping[str, Sequence[Example]]) -> None:
        lines = {example.line for example in self._train}
        for split, found in {"train": self._train, **others}.items():
            self._fingerprint(split, found)
            self.notes += quality.repeats([example[:2] for example in found], split, "examples")
            if split != "train" and (leaked := sum(example.line in lines for example in found)):
                self._note_leak(split, leaked, len(found))

    def _divided(self, whole: list[Example]) -> tuple[list[Example], list[Example]]:
        if len({example.target for example in whole}) < len(whole) or self.preprocessor.label_type != "one":
            return super()._divided(whole)
        warnings.warn("each label has only one sequence, so none can be held out.", stacklevel=1)
        return whole, whole


def _temperature(outputs: Array, labels: Array) -> float:
    """Targets are only 1 or 2 apart, so the search begins from a tenth."""
    return fitted_temperature(10 * outputs, labels) / 10
