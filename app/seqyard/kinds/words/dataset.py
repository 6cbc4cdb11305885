"""Reading a plugin's examples, holding some out, and batching them by length."""

import math
import warnings
from abc import abstractmethod
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import compress, count, islice
from operator import not_
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveInt

from seqyard.data import quality
from seqyard.data.batch import Array
from seqyard.data.batching import by_length, objects
from seqyard.data.fingerprint import Fingerprint, hashed
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.words.corpus import Corpus, Example, WordBatch, WordCorpus
from seqyard.plugin.params import Fraction, Params
from seqyard.text.words import folded

_MOST_GENERATED = 100_000
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 100, 2000
_EVAL_ROWS, _EVAL_TOKENS = 128, 4096
_MANY_EXAMPLES = 20_000


class WordParams(Params):
    """What every task of labels or tags has."""

    encoding: str = "utf-8"
    vocab_size: PositiveInt = 30_000  # Of words, and again of pieces
    min_count: PositiveInt | None = None
    valid_fraction: Fraction | None = None
    group_copies: bool = True  # Whether the hold-out keeps together the texts that the model reads alike


class WordDataset(Dataset):
    """`yields` is what the plugin should yield, for a message."""

    params: WordParams
    yields: ClassVar[str]
    batch_class: ClassVar[type[WordBatch]] = WordBatch
    units = "words"  # What a model reads, for a message
    exports_text = True  # Whether a graph can split its text
    two_texts = False
    _train: list[Example]
    _corpus: Corpus

    @abstractmethod
    def words(self, line: str) -> list[str]:
        """What the model reads of a line. Raises ValueError for a malformed one."""

    @abstractmethod
    def _example(self, given: Any) -> tuple[str, Any]:
        """The line and the target of what the plugin has yielded. Raises TypeError or ValueError."""

    @abstractmethod
    def _settled(self, examples: list[Example], split: str) -> list[Example]:
        """With targets in their final form. The first split that is read, `train`, fills in `fitted`."""

    @abstractmethod
    def _outputs(self, inputs: Shapes, others: Mapping[str, Sequence[Example]]) -> Shapes:
        """`inputs` with the outputs' sizes. It also fits the baseline, and notes what it finds."""

    @abstractmethod
    def _targets(self, examples: Sequence[Example], training: bool) -> tuple[dict[str, Array], Array]:
        """A batch's targets and mask."""

    def _strata(self, examples: Sequence[Example]) -> Sequence[Any]:
        """Values that sort. A hold-out takes its share of each, and never the last of one."""
        return [0] * len(examples)

    def prepare(self) -> tuple[Shapes, list[WordBatch]]:
        self._train, valid = self._held_out() if self._holds_out() else map(self._read, ("train", "valid"))
        held = " held out" if self._holds_out() else ""
        self.notes.append(f"Examples: {len(self._train):,} for training, {len(valid):,}{held} for validation")
        inputs = self._inputs(self.words(example.line) for example in self._train)
        others = {"valid": valid, **({"test": test} if (test := self._read_test(self._read)) else {})}
        shapes = self._outputs(
            replace(inputs, kind=self.task.kind.name, steps=None, looks_ahead=True), others
        )
        self._examine(others)
        return shapes, self._fixed_batches(valid)

    def _inputs(self, sentences: Iterable[Sequence[str]]) -> Shapes:
        """Makes the training corpus, with any tokenizers that are lacking. Returns what a model reads."""
        corpus = WordCorpus(sentences)
        self.tokenizers = self.tokenizers or corpus.fitted_tokenizers(
            self.params.vocab_size, self.params.min_count
        )
        self._corpus = corpus.look_up(self.tokenizers)
        words, pieces = (len(self.tokenizers[name].tokens) for name in ("source", "pieces"))
        self.notes.append(
            f"Vocabulary: {words:,} words, and {pieces:,} beginnings, endings and shapes of words"
        )
        inputs = Shapes.of_inputs([self._batch(self._train, corpus, np.arange(1))], words)
        return replace(inputs, more={"pieces": pieces, "optional": list(inputs.extras)})

    def training_batches(self, seed: int, start: int = 0) -> Iterator[WordBatch]:
        """Epochs differ a little in their number of batches, so the earlier ones are counted, not made."""
        for epoch in count():
            batches = self._epoch(seed, epoch)
            for rows in batches[start:]:
                batch = self._batch(self._train, self._corpus, rows, training=True)
                yield batch.bucketed() if self.training.jit else batch
            start = max(0, start - len(batches))

    def evaluation_batches(self, split: str) -> list[WordBatch]:
        self._note(split, examples := self._examples(split))
        return self._fixed_batches(examples)

    def question(self, sentences: Sequence[Sequence[str]]) -> WordBatch:
        """A batch with no targets, from what `words` gave."""
        features = self.corpus(sentences).features(np.arange(len(sentences)), self.two_texts)
        return WordBatch(features, {}, {"labels": np.ones(len(sentences), np.float32)})

    def units_of(self, batches: Sequence[WordBatch]) -> Iterable[Sequence[str]]:
        return ([example.line for example in batch.examples] for batch in batches)

    def basis(self, metric: str) -> Mapping[str, Any]:
        labels = self.fitted.get("labels", {})
        outputs = [*(labels.get(key) for key in ("names", "center", "spread")), self.fitted.get("tags")]
        return {"labels": outputs} if metric == "loss" else {}

    def corpus(self, sentences: Iterable[Sequence[str]]) -> Corpus:
        return WordCorpus(sentences).look_up(self.tokenizers)

    def unknown_tokens(self, words: Sequence[str]) -> tuple[int, int]:
        """How many of a sentence's tokens tell the model nothing, and how many it has."""
        source = self.tokenizers["source"]
        new = list(compress(words, source.encode(map(str.lower, words)) == source.unknown))
        return self.corpus([new]).unknown_count() if new else 0, len(words)

    def is_small(self) -> bool:
        return bool(self._sources) and len(self._train) < _MANY_EXAMPLES

    def epoch_steps(self) -> int:
        return self._epoch_steps

    def usual_steps(self) -> int:
        """More steps for more examples, but fewer passes over them, and never less than two."""
        return max(2 * self._epoch_steps, round(300 * math.sqrt(self._epoch_steps)))

    def comparable(self, split: str, batches: Sequence[Any]) -> Iterable[tuple[Hashable, ...]]:
        if split == "train":
            return self._training_inputs()
        return (self._as_read(example.line) for batch in batches for example in batch.examples)

    def _training_inputs(self) -> Iterable[tuple[Hashable, ...]]:
        self._note("train", examples := self._examples("train"))
        return (self._as_read(example.line) for example in self._scored(examples))

    def _as_read(self, line: str) -> tuple[Hashable, ...]:
        """The same for two lines that the model reads as the same words."""
        return tuple(map(folded, self.words(line)))

    def _scored(self, examples: Sequence[Example]) -> Sequence[Example]:
        """The rows in which a split's examples are evaluated."""
        return examples

    @cached_property
    def _epoch_steps(self) -> int:
        return len(self._epoch(0, 0))

    def _epoch(self, seed: int, epoch: int) -> list[Array]:
        limits = self.params.batch_size, self.training.batch_tokens
        return by_length(self._corpus.lengths[:, None], *limits, np.random.default_rng([seed, epoch]))

    def _batch(
        self, examples: Sequence[Example], corpus: Corpus, rows: Array, training: bool = False
    ) -> WordBatch:
        chosen = [examples[row] for row in rows]
        targets, mask = self._targets(chosen, training)
        weights, info = {"labels": mask.astype(np.float32)}, {"examples": objects(chosen)}
        return self.batch_class(corpus.features(rows, self.two_texts), targets, weights, info)

    @staticmethod
    def _fixed_rows(corpus: Corpus) -> list[Array]:
        return by_length(corpus.lengths[:, None], _EVAL_ROWS, _EVAL_TOKENS)

    def _fixed_batches(self, examples: Sequence[Example]) -> list[WordBatch]:
        examples = self._scored(examples)
        corpus = self.corpus(self.words(example.line) for example in examples)
        batches = [self._batch(examples, corpus, rows) for rows in self._fixed_rows(corpus)]
        if not any(batch.mask.any() for batch in batches):
            raise InputError(
                f"{examples[0].place[0] or 'a split'} has none of the training data's labels. Its first is "
                f"{str(examples[0].target)[:80]}. Check which column is read."
            )
        return batches

    def _examine(self, others: Mapping[str, Sequence[Example]]) -> None:
        """Notes what is wrong with the training examples and with those of the `others` splits."""
        corpora = {split: self.corpus(self.words(e.line) for e in found) for split, found in others.items()}
        shares = {
            s: c.unknown_count() / c.lengths.sum() for s, c in {"train": self._corpus, **corpora}.items()
        }
        self.notes.append(quality.unknown_shares(self.units, shares, "piece", ""))
        for split, found in {"train": self._train, **others}.items():
            self._note(split, found)
            self.notes += quality.repeats([example[:2] for example in found], split, "examples")
        lines = {hash(self._as_read(example.line)) for example in self._train}
        for split, found in others.items():
            if leaked := sum(hash(self._as_read(example.line)) in lines for example in found):
                sentence = quality.leak(leaked, len(found), split)
                # A generator repeats itself by chance, and `check` judges whether that explains it.
                self._warn_of_leak(split, sentence) if self._sources else self.notes.append(sentence)

    def _note(self, split: str, examples: Sequence[Example]) -> None:
        parts = (part for line, target, _ in examples for part in (line, str(target)))
        self.fingerprints[split] = Fingerprint.of(f"{len(examples):,} examples", parts)

    def _examples(self, split: str) -> list[Example]:
        shared = split != "test" and self._holds_out()
        return self._held_out()[split == "valid"] if shared else self._read(split)

    def _held_out(self) -> tuple[list[Example], list[Example]]:
        """Every so many lines in order of stratum and hash. No line is on both sides, wherever it stands."""
        examples = self._read("train")
        lines = [example.line for example in examples]
        if self.params.group_copies:  # Of the lines that are read alike, the least stands for all.
            least: dict[int, str] = {}
            own = {line: least.setdefault(hash(self._as_read(line)), line) for line in sorted(set(lines))}
            lines = [own[line] for line in lines]
        strata: dict[str, Any] = {}
        for line, stratum in zip(lines, self._strata(examples), strict=True):
            strata[line] = min(stratum, strata.get(line, stratum))
        usual = min(max(0.1, _FEWEST_HELD_OUT / len(strata)), 0.2, _MOST_HELD_OUT / len(strata))
        self._chose(valid_fraction=(fraction := self.params.valid_fraction or usual))
        left, held, due = Counter(strata.values()), set(), 1.0
        for line in sorted(strata, key=lambda line: (strata[line], hashed(line.encode(errors="replace")))):
            if due >= 1 and left[strata[line]] > 1:
                held.add(line)
                left[strata[line]] -= 1
                due -= 1
            due = min(due + fraction, 2)
        if not held:
            raise InputError(
                f"none of the {len(strata):,} distinct examples of {', '.join(self.paths('train'))} "
                "can be held "
                "out, as that would leave a label with no example. Check which column is read, or give "
                "--data valid=FILE."
            )
        is_held = [line in held for line in lines]
        return list(compress(examples, map(not_, is_held))), list(compress(examples, is_held))

    def _read(self, split: str) -> list[Example]:
        """A task with no files may yield without end, so only so many of its examples are taken."""
        paths = self.paths(split)
        most = None if paths else _MOST_GENERATED if split == "train" else self.training.eval_examples
        with self.read(split) as given:
            examples = list(islice(self._checked(given), most and most + 1))
        if most and len(examples) > most:
            warnings.warn(
                f"only the task's first {most:,} examples are used for the {split} split.", stacklevel=1
            )
        where = f"the {split} split ({', '.join(paths) or 'no --data was given'})"
        filled = [example for example in examples[:most] if example.line.strip()]
        if empty := len(examples[:most]) - len(filled):
            warnings.warn(f"{where}: examples left out for having no text: {empty:,}.", stacklevel=1)
        if not (settled := filled and self._settled(filled, split)):
            raise InputError(f"{where} has no examples.")
        return settled

    def _checked(self, given: Any) -> Iterator[Example]:
        wanted = f"the task '{self.task.name}' ({self.task.origin}) should yield {self.yields}"
        if not isinstance(given, Iterable):
            raise InputError(f"{wanted}; it returned a {type(given).__name__}.")
        for number, item in enumerate(given, 1):
            place = getattr(item, "file", None), getattr(item, "line", number)
            try:
                yield Example(*self._example(item), place)
            except TypeError:
                raise InputError(f"{wanted}; it yielded {repr(item)[:80]}.") from None
            except ValueError as error:
                raise InputError(f"{place_of(place)}: {error}") from None


def place_of(place: tuple[str | None, int]) -> str:
    return f"{place[0]}, line {place[1]}" if place[0] else f"example {place[1]}"
