"""Texts with their labels."""

import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from seqyard.data.batch import Array
from seqyard.data.reading import listed, reading, warn
from seqyard.data.shapes import Shapes
from seqyard.data.values.labels import Given
from seqyard.errors import InputError
from seqyard.kinds.classify.labels import Number, as_given
from seqyard.kinds.classify.passages import sampled
from seqyard.kinds.classify.preprocessor import ClassifyParams, ClassifyPreprocessor, line_of
from seqyard.kinds.dataset import Defaults
from seqyard.kinds.words.corpus import BETWEEN_TEXTS, Example, WordBatch
from seqyard.kinds.words.dataset import WordDataset, place_of

_RARE, _ENOUGH_TO_TUNE = 5, 2000  # Examples
_MOST_CLASSES = 50_000
_MOST_WORDS, _MOST_PIECES = 32_768, 4096  # Of one text in one training step, which holds them all in memory


class ClassifyDataset(WordDataset):
    params: ClassifyParams
    preprocessor: ClassifyPreprocessor
    yields = "(text, label), or (text, text, label)"
    _counts: Counter[str]  # Of the training labels

    def training_batches(self, seed: int, start: int = 0) -> Iterator[WordBatch]:
        most = _MOST_PIECES if self.preprocessor.pretrained else _MOST_WORDS
        for step, batch in enumerate(super().training_batches(seed, start), start):
            is_long = self.params.max_length is None and batch.seq_length.max() > most
            yield sampled(batch, most, np.random.default_rng([seed, step])) if is_long else batch

    def defaults(self, model: Mapping[str, Any]) -> Defaults:
        if self.preprocessor.pretrained:
            # A few examples soon spoil what the encoder knows, so it learns them more slowly than its head.
            pace = min(1.0, max(1 / 3, len(self._train) / _ENOUGH_TO_TUNE))
            tuning = self._tuning_defaults(model, pace)
            return tuning._replace(model={**tuning.model, "dropout": 0.2 if pace == 1 else 0.3})
        usual = super().defaults(model)
        if model["name"] == "classifier" and self.preprocessor.label_type == "number":
            # Dropout would bias a number: it raises a maximum in training alone, and shrinks the last layer.
            return usual._replace(model={"input_dropout": 0.0, "dropout": 0.1})
        return usual

    def class_counts(self) -> Array | None:
        if isinstance(labels := self.preprocessor.labels, Number):
            return None
        # For several labels the model starts from each one's odds, and otherwise from its share.
        counts = np.array([self._counts[name] + 1 for name in labels.names], np.float64)
        is_several = self.preprocessor.label_type == "several"
        return counts / (len(self._train) + 2 - counts if is_several else counts.sum())

    def _example(self, given: Any) -> tuple[str, Given]:
        *texts, label = given
        texts = list(texts[0]) if len(texts) == 1 and isinstance(texts[0], tuple | list) else texts
        are_texts = len(texts) in (1, 2) and all(isinstance(text, str) for text in texts)
        if isinstance(given, str | Mapping) or not are_texts:
            raise TypeError
        return line_of(texts), as_given(label)

    def _read_targets(self, examples: list[Example], split: str) -> list[Example]:
        def where(row: int) -> str:
            return place_of(examples[row].place)

        preprocessor, given = self.preprocessor, [example.target for example in examples]
        with reading(self.log):
            if "type" not in self.fitted:
                preprocessor.fit_labels(examples[0].line, given, where)
                self._check_class_count(len(examples))
            elif self._earlier and split == "train":
                preprocessor.add_labels(given, where)
            targets = preprocessor.labels.read(given, where, self.params.decimal, training=split == "train")
        kept = []
        for (line, _, place), target in zip(examples, targets, strict=True):
            if (BETWEEN_TEXTS in line) != preprocessor.two_texts:
                wanted = "two texts" if preprocessor.two_texts else "one text"
                raise InputError(f"{place_of(place)}: wanted {wanted}, as in training.")
            if target is not None:
                kept.append(Example(line, target, place))
        if lost := len(examples) - len(kept):
            warn(f"examples of the {split} split left out for having no label: {lost:,}.")
        return kept

    def _outputs(self) -> Sequence[str]:
        return () if isinstance(labels := self.preprocessor.labels, Number) else labels.names

    def _outputs_in(self, target: Any) -> Sequence[str]:
        return self.preprocessor.labels.listed(target)

    def _check_class_count(self, examples: int) -> None:
        if isinstance(labels := self.preprocessor.labels, Number):
            return
        found = f"{len(labels.names):,} distinct labels in {examples:,} examples, such as {labels.names[:3]}"
        advice = "Check which column params.target reads. For a quantity, set params.label_type=number."
        if not 1 + (self.preprocessor.label_type == "one") <= len(labels.names) <= _MOST_CLASSES:
            raise InputError(f"a classifier takes 2 to {_MOST_CLASSES:,} labels; found {found}. {advice}")
        if len(labels.names) > max(20, examples / _RARE):
            warnings.warn(f"there are {found}. {advice}", stacklevel=1)

    def _strata(self, examples: Sequence[Example]) -> Sequence[Any]:
        """An example's rarest label, or for a number its decile."""
        if isinstance(labels := self.preprocessor.labels, Number):
            values = np.array([example.target for example in examples])
            bands = min(10, max(1, len(values) // 10))
            return list(np.searchsorted(np.sort(values), values) * bands // len(values))
        names = [labels.listed(example.target) for example in examples]
        counts = Counter(name for own in names for name in own)
        return [min(((counts[name], name) for name in own), default=(0, "")) for own in names]

    def _fit_outputs(self, inputs: Shapes, others: Mapping[str, Sequence[Example]]) -> Shapes:
        preprocessor, targets = self.preprocessor, [example.target for example in self._train]
        if cut := sum(preprocessor.is_cut(example.line) for example in self._train):
            warnings.warn(
                f"{cut:,} of {len(targets):,} training texts have more than params.max_length "
                f"({self.params.max_length}) {preprocessor.units}, and only those first ones are read.",
                stacklevel=1,
            )
        preprocessor.fit_baseline(targets)
        if isinstance(labels := preprocessor.labels, Number):
            self.notes.append(f"Target: a number, from {min(targets):g} to {max(targets):g}")
            return replace(inputs, output=(), pooled=True)

        self._check_outputs("labels", labels.names, labels.listed, others)
        self._counts = Counter(name for target in targets for name in labels.listed(target))
        classes, what = len(labels.names), "any number" if preprocessor.label_type == "several" else "one"
        commonest = listed((f"{name} ({count:,})" for name, count in self._counts.most_common()), 4)
        self.notes.append(f"Target: {what} of {classes:,} labels: {commonest}")
        if rare := [name for name in labels.names if self._counts[name] < _RARE]:
            self.notes.append(f"Rare labels, with under {_RARE} training examples: {listed(rare)}")
        return replace(inputs, classes=classes, output=(classes,), pooled=True, calibrated=True)

    def _targets(self, examples: Sequence[Example], training: bool) -> tuple[dict[str, Array], Array]:
        labels, targets = self.preprocessor.labels, [example.target for example in examples]
        encoded, mask = labels.encode(targets)
        if training and self.params.balance:  # An example is weighted by its rarest label.
            total = len(self._train)
            rarest = [min((self._counts[name] for name in labels.listed(t)), default=total) for t in targets]
            mask = (mask.T * np.sqrt(total / np.array(rarest))).T
        return {"labels": encoded}, mask
