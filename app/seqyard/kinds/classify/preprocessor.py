"""From texts to arrays, and from a classifier's outputs to labels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import PositiveInt

from seqyard.data.fasttext import FASTTEXT, LABEL_WORD
from seqyard.data.reading import chosen_columns
from seqyard.data.values import Where
from seqyard.data.values.labels import Given
from seqyard.kinds.classify.labels import LABELS, LabelParams, Labels, Number, fit_labels
from seqyard.kinds.words.corpus import BETWEEN_TEXTS
from seqyard.kinds.words.preprocessor import WordParams, WordPreprocessor
from seqyard.text.pretrained import PretrainedTokenizer
from seqyard.text.words import split_words

_LONGEST_CHARACTER = 4  # In tokens, where those are bytes


class ClassifyParams(LabelParams, WordParams):
    """What every task of labels has."""

    max_length: PositiveInt | None = None  # If given, only so many words or word pieces of a text are read.
    balance: bool = False


class ClassifyPreprocessor(WordPreprocessor):
    """`fitted` has the `type` of target, its `labels`, the number of `texts` and the `trivial` answer."""

    params: ClassifyParams

    @cached_property
    def labels(self) -> Labels:
        return LABELS[self.label_type](**self.fitted["labels"])

    @property
    def label_type(self) -> str:
        return str(self.fitted["type"])

    @property
    def two_texts(self) -> bool:
        return bool(self.fitted["texts"] == 2)

    def fit_labels(self, first_line: str, targets: Sequence[Given], where: Where) -> None:
        """From all of the training files, before any example is held out."""
        label_type, labels = fit_labels(targets, where, self.params)
        self.fitted |= {
            "type": label_type,
            "labels": asdict(labels),
            "texts": 1 + (BETWEEN_TEXTS in first_line),
            **({"fasttext": True} if FASTTEXT in chosen_columns() else {}),
        }

    def add_labels(self, targets: Sequence[Given], where: Where) -> None:
        if not isinstance(labels := self.labels, Number):
            self.labels = labels.with_those_of(targets, where)
            self.fitted["labels"] = asdict(self.labels)

    def fit_baseline(self, targets: Sequence[Any]) -> None:
        """The mean or the commonest of the targets that are trained on. Numbers also get their scale."""
        if not isinstance(labels := self.labels, Number):
            self.fitted["trivial"] = max(sorted(counts := Counter(targets)), key=counts.__getitem__)
            return
        if labels.center is None:
            labels.center, labels.spread = float(np.mean(targets)), float(np.std(targets)) or 1.0
        self.fitted |= {"labels": asdict(labels), "trivial": float(np.mean(targets))}

    def words(self, line: str) -> list[str]:
        first, *second = (self._split(text)[: self.params.max_length] for text in self._texts(line))
        return [*first, BETWEEN_TEXTS, *second[0]] if second else first

    def without_labels(self, line: str) -> str:
        """A line of a fastText file may be asked as it is. Spaces take the labels' place, so offsets hold."""
        return (
            re.sub(LABEL_WORD, lambda word: " " * len(word[0]), line) if "fasttext" in self.fitted else line
        )

    def is_cut(self, line: str) -> bool:
        if (most := self.params.max_length) is None or _LONGEST_CHARACTER * len(line) <= most:
            return False
        return any(len(self._split(text)) > most for text in self._texts(line))

    def written(self, target: Any) -> str:
        return self.labels.written(target)

    def line_of_cells(self, cells: Mapping[str, Sequence[str | None]], joiner: str) -> str:
        first, *others = (text or "" for text in cells["source"])
        return line_of([first, " ".join(others)] if self.two_texts else [" ".join([first, *others])])

    def _texts(self, line: str) -> list[str]:
        if self.two_texts and BETWEEN_TEXTS not in line:
            raise ValueError("wanted two texts with a tab between them")
        return line.split(BETWEEN_TEXTS, 1) if self.two_texts else [self.without_labels(line)]

    def _split(self, text: str) -> list[str]:
        return self.pretrained.split(line_of([text])) if self.pretrained else split_words(text)

    def _piece_features(self, tokenizer: PretrainedTokenizer, words: Sequence[str]) -> dict[str, list[int]]:
        at = words.index(BETWEEN_TEXTS) if self.two_texts else 0
        texts = (words[:at], words[at + 1 :]) if self.two_texts else (words,)
        ids, segments = tokenizer.with_special_tokens(*(tokenizer.encode(text).tolist() for text in texts))
        return {"inputs": ids, **({"segments": segments} if self.two_texts else {})}


def line_of(texts: Sequence[str]) -> str:
    """One text or two, as `predict` reads them."""
    return BETWEEN_TEXTS.join(" ".join(unicodedata.normalize("NFC", text).split()) for text in texts)
