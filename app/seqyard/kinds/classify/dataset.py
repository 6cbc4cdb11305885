"""Texts with their labels."""

import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import PositiveInt

from seqyard.data.batch import Array
from seqyard.data.reading import listed, reading, warn
from seqyard.data.shapes import Shapes
from seqyard.data.values import Where
from seqyard.data.values.labels import Given
from seqyard.errors import InputError
from seqyard.kinds.classify.labels import LABELS, LabelParams, Labels, Number, as_given, fit_labels
from seqyard.kinds.classify.passages import sampled
from seqyard.kinds.words.corpus import BETWEEN_TEXTS, Example, WordBatch
from seqyard.kinds.words.dataset import WordDataset, WordParams, place_of
from seqyard.kinds.words.pieces import PieceDataset
from seqyard.text.words import split_words

_RARE, _ENOUGH_TO_TUNE = 5, 2000  # Examples
_MOST_CLASSES = 50_000
_LONGEST_CHARACTER = 4  # In tokens, where those are bytes


class ClassifyParams(LabelParams, WordParams):
    """What every task of labels has."""

    max_length: PositiveInt | None = None  # If given, only so many words or word pieces of a text are read.
    balance: bool = False


class ClassifyDataset(WordDataset):
    """`fitted` has the `type` of target, its `labels`, the number of `texts` and the `trivial` answer."""

    params: ClassifyParams
    yields = "(text, label), or (text, text, label)"
    most_learnt = 32_768  # Tokens of one text in one training step, which holds them all in memory
    _counts: Counter[str]  # Of the training labels

    @cached_property
    def labels(self) -> Labels:
        return LABELS[self.label_type](**self.fitted["labels"])

    @property
    def label_type(self) -> str:
        return str(self.fitted["type"])

    @property
    def two_texts(self) -> bool:  # type: ignore[override]
        return bool(self.fitted["texts"] == 2)

    def words(self, line: str) -> list[str]:
        first, *second = (self._split(text)[: self.params.max_length] for text in self._texts(line))
        return [*first, BETWEEN_TEXTS, *second[0]] if second else first

    def is_cut(self, line: str) -> bool:
        if (most := self.params.max_length) is None:
            return False
        return _LONGEST_CHARACTER * len(line) > most and any(
            len(self._split(text)) > most for text in self._texts(line)
        )

    def training_batches(self, seed: int, start: int = 0) -> Iterator[WordBatch]:
        for step, batch in enumerate(super().training_batches(seed, start), start):
            is_long = self.params.max_length is None and batch.seq_length.max() > self.most_learnt
            yield sampled(batch, self.most_learnt, np.random.default_rng([seed, step])) if is_long else batch

    def written(self, target: Any) -> str:
        return self.labels.written(target)

    def describe(self, row: WordBatch) -> tuple[str, str]:
        return row.examples[0].line, self.written(row.examples[0].target)

    def input_columns(self) -> Sequence[str]:
        return ("source",)

    def line_of_cells(self, cells: Mapping[str, Sequence[str | None]], joiner: str) -> str:
        first, *others = (text or "" for text in cells["source"])
        return _line([first, " ".join(others)] if self.two_texts else [" ".join([first, *others])])

    def model_defaults(self, name: str) -> Mapping[str, Any]:
        """Dropout would bias a number: it raises a maximum in training alone, and shrinks the last layer."""
        is_biased = name == "classifier" and self.label_type == "number"
        return {"input_dropout": 0.0, "dropout": 0.1} if is_biased else {}

    def class_counts(self) -> Array | None:
        if isinstance(self.labels, Number):
            return None
        # For several labels the model starts from each one's odds, and otherwise from its share.
        counts = np.array([self._counts[name] + 1 for name in self.labels.names], np.float64)
        return counts / (len(self._train) + 2 - counts if self.label_type == "several" else counts.sum())

    def _split(self, text: str) -> list[str]:
        return split_words(text)

    def _texts(self, line: str) -> list[str]:
        if self.two_texts and BETWEEN_TEXTS not in line:
            raise ValueError("wanted two texts with a tab between them")
        return line.split(BETWEEN_TEXTS, 1) if self.two_texts else [line]

    def _example(self, given: Any) -> tuple[str, Given]:
        *texts, label = given
        texts = list(texts[0]) if len(texts) == 1 and isinstance(texts[0], tuple | list) else texts
        if (
            isinstance(given, str | Mapping)
            or len(texts) not in (1, 2)
            or not all(isinstance(t, str) for t in texts)
        ):
            raise TypeError
        return _line(texts), as_given(label)

    def _settled(self, examples: list[Example], split: str) -> list[Example]:
        def where(row: int) -> str:
            return place_of(examples[row].place)

        with reading(self.log):
            if "type" not in self.fitted:
                self._fit(examples, where)
            given = [example.target for example in examples]
            targets = self.labels.read(given, where, self.params.decimal, training=split == "train")
        settled = []
        for (line, _, place), target in zip(examples, targets, strict=True):
            if (BETWEEN_TEXTS in line) != self.two_texts:
                wanted = "two texts" if self.two_texts else "one text"
                raise InputError(f"{place_of(place)}: wanted {wanted}, as in training.")
            settled += [] if target is None else [Example(line, target, place)]
        if lost := len(examples) - len(settled):
            warn(f"examples of the {split} split left out for having no label: {lost:,}.")
        return settled

    def _fit(self, examples: Sequence[Example], where: Where) -> None:
        chosen, labels = fit_labels([example.target for example in examples], where, self.params)
        self.fitted |= {
            "type": chosen,
            "labels": asdict(labels),
            "texts": 1 + (BETWEEN_TEXTS in examples[0].line),
        }
        if isinstance(labels, Number):
            return
        found = (
            f"{len(labels.names):,} distinct labels in {len(examples):,} examples, such as {labels.names[:3]}"
        )
        advice = "Check which column params.target reads. For a quantity, set params.label_type=number."
        if not 1 + (chosen == "one") <= len(labels.names) <= _MOST_CLASSES:
            raise InputError(f"a classifier takes 2 to {_MOST_CLASSES:,} labels; found {found}. {advice}")
        if len(labels.names) > max(20, len(examples) / _RARE):
            warnings.warn(f"there are {found}. {advice}", stacklevel=1)

    def _strata(self, examples: Sequence[Example]) -> Sequence[Any]:
        """An example's rarest label, or for a number its decile."""
        if isinstance(self.labels, Number):
            values = np.array([example.target for example in examples])
            bands = min(10, max(1, len(values) // 10))
            return list(np.searchsorted(np.sort(values), values) * bands // len(values))
        names = [self.labels.listed(example.target) for example in examples]
        counts = Counter(name for own in names for name in own)
        return [min(((counts[name], name) for name in own), default=(0, "")) for own in names]

    def _outputs(self, inputs: Shapes, others: Mapping[str, Sequence[Example]]) -> Shapes:
        labels, targets = self.labels, [example.target for example in self._train]
        if cut := sum(self.is_cut(example.line) for example in self._train):
            warnings.warn(
                f"{cut:,} of {len(targets):,} training texts have more than params.max_length "
                f"({self.params.max_length}) {self.units}, and only those first ones are read.",
                stacklevel=1,
            )
        if isinstance(labels, Number):
            if labels.center is None:
                labels.center, labels.spread = float(np.mean(targets)), float(np.std(targets)) or 1.0
            self.fitted |= {"labels": asdict(labels), "trivial": float(np.mean(targets))}
            self.notes.append(f"Target: a number, from {min(targets):g} to {max(targets):g}")
            return replace(inputs, output=(), pooled=True)
        self._counts = Counter(name for target in targets for name in labels.listed(target))
        if new := sorted(self._counts.keys() - labels.ids.keys()):
            raise InputError(f"the run to start from has no output for the labels {listed(map(repr, new))}.")
        self.fitted["trivial"] = max(sorted(counts := Counter(targets)), key=counts.__getitem__)
        self._note_labels(labels.names, others)
        return replace(
            inputs, classes=len(labels.names), output=(len(labels.names),), pooled=True, calibrated=True
        )

    def _note_labels(self, names: Sequence[str], others: Mapping[str, Sequence[Example]]) -> None:
        counts = self._counts
        what = "any number" if self.label_type == "several" else "one"
        commonest = listed((f"{name} ({count:,})" for name, count in counts.most_common()), 4)
        self.notes.append(f"Target: {what} of {len(names):,} labels: {commonest}")
        if rare := [name for name in names if counts[name] < _RARE]:
            self.notes.append(f"Rare labels, with under {_RARE} training examples: {listed(rare)}")
        for split, examples in others.items():
            if new := sorted({name for e in examples for name in self.labels.listed(e.target)} - set(names)):
                warn(
                    f"the {split} split has labels that training has not, which count as wrong: "
                    f"{listed(map(repr, new))}."
                )

    def _targets(self, examples: Sequence[Example], training: bool) -> tuple[dict[str, Array], Array]:
        labels, mask = self.labels.encode([example.target for example in examples])
        if training and self.params.balance:
            counts = [[self._counts[name] for name in self.labels.listed(e.target)] for e in examples]
            mask = (
                mask.T * np.sqrt([len(self._train) / min(own, default=len(self._train)) for own in counts])
            ).T
        return {"labels": labels}, mask


class PretrainedClassifyDataset(PieceDataset, ClassifyDataset):
    params: ClassifyParams
    most_learnt = 4096

    def usual_rate(self, model: Mapping[str, Any]) -> float:
        return float(round(0.06 * self._pace / model["units"], 6))

    def model_defaults(self, name: str) -> Mapping[str, Any]:
        """The head learns at one rate whatever the encoder's."""
        return {"dropout": 0.2 if self._pace == 1 else 0.3, "head_gain": round(20 / self._pace)}

    @property
    def _pace(self) -> float:
        """A few examples soon spoil what the encoder knows, so for those it learns more slowly."""
        return min(1.0, max(1 / 3, len(self._train) / _ENOUGH_TO_TUNE))

    def _split(self, text: str) -> list[str]:
        return self.tokenizer.split(_line([text]))

    def _features(self, words: Sequence[str]) -> dict[str, list[int]]:
        at = words.index(BETWEEN_TEXTS) if self.two_texts else 0
        texts = (words[:at], words[at + 1 :]) if self.two_texts else (words,)
        ids, segments = self.tokenizer.framed(*(self.tokenizer.encode(text).tolist() for text in texts))
        return {"inputs": ids, **({"segments": segments} if self.two_texts else {})}


def _line(texts: Sequence[str]) -> str:
    return BETWEEN_TEXTS.join(" ".join(unicodedata.normalize("NFC", text).split()) for text in texts)
