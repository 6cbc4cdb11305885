"""Reading a plugin's examples, holding some out, and batching them by length."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress, islice
from typing import Any, ClassVar

import numpy as np

from seqyard.data import quality
from seqyard.data.batch import Array, Batch
from seqyard.data.batching import batches_after, by_length, objects
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.reading import listed, warn
from seqyard.data.shapes import Shapes
from seqyard.errors import InputError
from seqyard.kinds.dataset import Defaults, tuning_rate
from seqyard.kinds.holdout import HoldOutDataset, by_stratum
from seqyard.kinds.protocols import ADDED, REHEARSED
from seqyard.kinds.words.corpus import Corpus, Example, WordBatch, stacked
from seqyard.kinds.words.preprocessor import WordParams, WordPreprocessor
from seqyard.kinds.words.rehearsal import EarlierRun, fingerprint_of, shortfall, to_rehearse, with_rehearsed
from seqyard.resources import spare_memory

_FEWEST_HELD_OUT, _MOST_HELD_OUT = 100, 2000
_EVAL_ROWS, _EVAL_TOKENS = 128, 4096
_MANY_EXAMPLES = 20_000
_MOST_EPOCHS = 10  # Of a pretrained model


class WordDataset(HoldOutDataset[list[Example]]):
    params: WordParams
    preprocessor: WordPreprocessor
    yields: ClassVar[str]  # What the plugin should yield, for a message
    batch_class: ClassVar[type[WordBatch]] = WordBatch
    _train: list[Example]
    _corpus: Corpus
    _encoded: dict[int, Array] | None = None  # A frozen encoder's vectors for each training example
    _earlier: EarlierRun | None = None  # The run to which the training data may add labels

    @abstractmethod
    def _example(self, given: Any) -> tuple[str, Any]:
        """The line and the target of what the plugin has yielded. Raises TypeError or ValueError."""

    @abstractmethod
    def _read_targets(self, examples: list[Example], split: str) -> list[Example]:
        """With targets in their final form. The first split that is read, `train`, fills in `fitted`."""

    @abstractmethod
    def _fit_outputs(self, inputs: Shapes, others: Mapping[str, Sequence[Example]]) -> Shapes:
        """`inputs` with the outputs' sizes. It also fits the baseline, and notes what it finds."""

    @abstractmethod
    def _targets(self, examples: Sequence[Example], training: bool) -> tuple[dict[str, Array], Array]:
        """A batch's targets and mask."""

    @abstractmethod
    def _outputs(self) -> Sequence[str]:
        """The labels or tags that the model has an output for."""

    @abstractmethod
    def _outputs_in(self, target: Any) -> Sequence[str]:
        """Those that a target has."""

    def _labels_of(self, outputs: Iterable[str]) -> set[str]:
        """What a user would call them. A type of span has several tags."""
        return set(outputs)

    def _strata(self, examples: Sequence[Example]) -> Sequence[Any]:
        """Values that sort. A hold-out takes its share of each, and never the last of one."""
        return [0] * len(examples)

    def prepare(self) -> tuple[Shapes, list[WordBatch]]:
        old = self._outputs() if self._earlier else ()
        own = dict(zip(("train", "valid"), self._train_and_valid(), strict=True))
        if self._earlier and len(self._outputs()) > len(old):
            self._keep_in_mind(self._earlier, self._labels_of(old), own)
        self._train, valid = (self._with_rehearsed(*named) for named in own.items())
        self._note_sizes("Examples", len(self._train), len(valid))
        inputs = replace(self._fit_inputs(), kind=self.task.kind.name, steps=None, looks_ahead=True)
        others = {"valid": valid, **({"test": test} if (test := self._read_test(self._read)) else {})}
        shapes = self._fit_outputs(inputs, others)
        self._examine(others)
        return shapes, self._fixed_batches(valid)

    def start_from(self, path: str, trained_on: Fingerprint, dataset: Callable[[], Any]) -> None:
        self._earlier = EarlierRun(path, trained_on, dataset)
        self.fitted = {key: value for key, value in self.fitted.items() if key not in (ADDED, REHEARSED)}

    def trained_splits(self, trained_on: Fingerprint) -> dict[str, list[Example]]:
        """A stored run's training and validation examples. Raises unless they are what it was trained on."""
        with warnings.catch_warnings(action="ignore"):  # It has said what is wrong with its data.
            if fingerprint_of(train := self._split("train")) != trained_on:
                raise InputError(f"{self._split_name('train')} has changed since training.")
            train, valid = self._divided(train) if self.training.refit else (train, self._split("valid"))
        return {"train": train, "valid": valid}

    def training_batches(self, seed: int, start: int = 0) -> Iterator[WordBatch]:
        for rows in batches_after(start, partial(self._epoch, seed)):
            batch = self._batch(self._train, self._corpus, rows, training=True)
            if self._encoded:
                vectors = stacked([self._encoded[row] for row in rows])
                batch = replace(batch, x={**batch.x, "encoded": vectors})
            yield batch.bucketed() if self.training.jit else batch

    def evaluation_batches(self, split: str) -> list[WordBatch]:
        self._fingerprint(split, examples := self._split(split))
        return self._fixed_batches(examples)

    def units_of(self, batches: Sequence[WordBatch]) -> Iterable[Sequence[str]]:
        return ([example.line for example in batch.examples] for batch in batches)

    def basis(self, metric: str) -> Mapping[str, Any]:
        labels = self.fitted.get("labels", {})
        outputs = [*(labels.get(key) for key in ("names", "center", "spread")), self.fitted.get("tags")]
        return {"labels": outputs} if metric == "loss" else {}

    def epoch_steps(self) -> int:
        return self._epoch_steps

    def defaults(self, model: Mapping[str, Any]) -> Defaults:
        """More examples get more steps, but fewer epochs."""
        epoch = self._epoch_steps
        if self.preprocessor.pretrained:
            return self._tuning_defaults(model)
        is_small = bool(self._sources) and len(self._train) < _MANY_EXAMPLES
        return Defaults(max(2 * epoch, round(300 * math.sqrt(epoch))), suggests_pretrained=is_small)

    def _tuning_defaults(self, model: Mapping[str, Any], pace: float = 1.0) -> Defaults:
        """`pace` slows the encoder's own weights, but not adapters. The new head always has one rate."""
        epoch = self._epoch_steps
        steps = max(epoch, min(max(100, _MOST_EPOCHS * epoch), round(85 * math.sqrt(epoch))))
        head = {"head_gain": 5 if model.get("lora_rank") else round(20 / pace)}
        return Defaults(steps, tuning_rate(model, weights=0.06 * pace, adapters=0.24), head)

    def encode_once(self, encode: Callable[[Batch], Array], validation: Sequence[Any]) -> list[Batch]:
        """It encodes in fixed batches, so that a resumed run gets the same vectors.

        The training examples are left as they are if their vectors would take half of the spare memory.
        """
        validation = [
            replace(b, x={**b.x, "encoded": encode(b)[: len(b), : _vector_counts(b).max()]})
            for b in validation
        ]
        size = sum(batch.x["encoded"].nbytes for batch in validation) / sum(map(len, validation))
        if size * len(self._train) < spare_memory() / 2:
            self._encoded = {}
            for rows in _fixed_rows(self._corpus):
                batch = self._batch(self._train, self._corpus, rows)
                for row, vectors, kept in zip(rows, encode(batch), _vector_counts(batch), strict=False):
                    self._encoded[row] = vectors[:kept]
        return validation

    def comparable(self, split: str, batches: Sequence[Any]) -> Iterable[tuple[Hashable, ...]]:
        if split == "train":
            return self._training_inputs()
        return (self.preprocessor.as_read(example.line) for batch in batches for example in batch.examples)

    def _training_inputs(self) -> Iterable[tuple[Hashable, ...]]:
        self._fingerprint("train", examples := self._split("train"))
        return (self.preprocessor.as_read(example.line) for example in self._scored(examples))

    def _keep_in_mind(self, earlier: EarlierRun, old: set[str], own: Mapping[str, list[Example]]) -> None:
        """Sees to it that the `old` labels are still trained on, now that the data has added others."""
        self.fitted[ADDED] = sorted(self._labels_of(self._outputs()) - old)
        self.notes.append(f"New since {earlier.path}: {listed(self.fitted[ADDED])}")
        lack = shortfall(earlier, old, [self._labels_of(self._outputs_in(e.target)) for e in own["train"]])
        if lack and self.training.rehearse:
            self.fitted[REHEARSED] = kept = to_rehearse(earlier, own, lack)
            self.notes.append(
                f"{len(kept['train']):,} examples of that run are mixed in, as the data has {lack}"
            )

    def _with_rehearsed(self, split: str, own: list[Example]) -> list[Example]:
        return with_rehearsed(split, own, self.fitted.get(REHEARSED), self.training.refit)

    def _split(self, split: str) -> list[Example]:
        return self._with_rehearsed(split, super()._split(split))

    def _fit_inputs(self) -> Shapes:
        """Makes the training corpus, and returns the sizes of what a model reads."""
        if self._earlier and ADDED in self.fitted:
            self.preprocessor.add_words(example.line for example in self._train)
        self._corpus = self.preprocessor.fit_corpus(example.line for example in self._train)
        if tokenizer := self.preprocessor.pretrained:
            self.notes.append(f"Tokens: {tokenizer}")
            return Shapes(None, len(tokenizer.tokens), 1, 0)
        words, pieces = (len(self.tokenizers[name].tokens) for name in ("source", "pieces"))
        self.notes.append(
            f"Vocabulary: {words:,} words, and {pieces:,} beginnings, endings and shapes of words"
        )
        inputs = Shapes.of_inputs([self._batch(self._train, self._corpus, np.arange(1))], words)
        return replace(inputs, more={"pieces": pieces, "optional": list(inputs.extras)})

    def _check_outputs(
        self,
        noun: str,
        outputs: Sequence[str],
        names_in: Callable[[Any], Iterable[str]],
        others: Mapping[str, Sequence[Example]],
    ) -> None:
        """Looks for labels or tags that the model has no output for. `names_in` gives those of a target."""
        for split, examples in {"train": self._train, **others}.items():
            new = sorted({name for example in examples for name in names_in(example.target)} - set(outputs))
            names = listed(map(repr, new))
            if new and split == "train":
                raise InputError(
                    f"the run has no output for the {noun} {names}. "
                    "To add them, start another with training.init_from."
                )
            if new:
                warn(f"the {split} split has {noun} that training has not, which count as wrong: {names}.")

    def _corpus_of(self, examples: Iterable[Example]) -> Corpus:
        return self.preprocessor.corpus(self.preprocessor.words(example.line) for example in examples)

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
        return self.batch_class(corpus.features(rows), targets, weights, info)

    def _fixed_batches(self, examples: Sequence[Example]) -> list[WordBatch]:
        examples = self._scored(examples)
        corpus = self._corpus_of(examples)
        batches = [self._batch(examples, corpus, rows) for rows in _fixed_rows(corpus)]
        if not any(batch.mask.any() for batch in batches):
            raise InputError(
                f"{examples[0].place[0] or 'a split'} has none of the training data's labels. Its first is "
                f"{str(examples[0].target)[:80]}. Check which column is read."
            )
        return batches

    def _examine(self, others: Mapping[str, Sequence[Example]]) -> None:
        """Notes what is wrong with the training examples and with those of the `others` splits."""
        corpora = {"train": self._corpus} | {split: self._corpus_of(found) for split, found in others.items()}
        shares = {split: corpus.unknown_count() / corpus.lengths.sum() for split, corpus in corpora.items()}
        self.notes.append(quality.unknown_shares(self.preprocessor.units, shares, "piece", ""))
        for split, found in {"train": self._train, **others}.items():
            self._fingerprint(split, found)
            self.notes += quality.repeats([example[:2] for example in found], split, "examples")
        lines = {hash(self.preprocessor.as_read(example.line)) for example in self._train}
        for split, found in others.items():
            if leaked := sum(hash(self.preprocessor.as_read(example.line)) in lines for example in found):
                self._note_leak(split, leaked, len(found))

    def _fingerprint(self, split: str, examples: Sequence[Example]) -> None:
        self.fingerprints[split] = fingerprint_of(examples)

    def _divided(self, whole: list[Example]) -> tuple[list[Example], list[Example]]:
        lines = [example.line for example in whole]
        if self.params.group_copies:  # Of the lines that are read alike, one stands for all.
            first: dict[int, str] = {}
            as_read = self.preprocessor.as_read
            own = {line: first.setdefault(hash(as_read(line)), line) for line in sorted(set(lines))}
            lines = [own[line] for line in lines]
        distinct = len(set(lines))
        usual = min(max(0.1, _FEWEST_HELD_OUT / distinct), 0.2, _MOST_HELD_OUT / distinct)
        is_held = by_stratum(lines, self._strata(whole), self._share(usual))
        if not is_held.any():
            raise self._cannot_hold_out(
                f"taking any of its {distinct:,} distinct examples would leave a label with no example. "
                "Check which column is read"
            )
        return list(compress(whole, ~is_held)), list(compress(whole, is_held))

    def _read(self, split: str) -> list[Example]:
        most, where = self._most_examples(split), self._split_name(split)
        with self.read(split) as given:
            examples = list(islice(self._checked(given), most and most + 1))
        if most and len(examples) > most:
            warnings.warn(
                f"only the task's first {most:,} examples are used for the {split} split.", stacklevel=1
            )
        filled = [example for example in examples[:most] if example.line.strip()]
        if empty := len(examples[:most]) - len(filled):
            warn(f"{where}: examples left out for having no text: {empty:,}.")
        if not (kept := filled and self._read_targets(filled, split)):
            raise InputError(f"{where} has no examples.")
        return kept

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


def _fixed_rows(corpus: Corpus) -> list[Array]:
    return by_length(corpus.lengths[:, None], _EVAL_ROWS, _EVAL_TOKENS)


def _vector_counts(batch: Batch) -> Array:
    """How many vectors an encoder gives each example: one for each word, or one for the whole."""
    return batch.x.get("words", np.ones(len(batch), int))


def place_of(place: tuple[str | None, int]) -> str:
    return f"{place[0]}, line {place[1]}" if place[0] else f"example {place[1]}"
