"""Drawing a plugin's batches for training and evaluation."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from seqyard.data import quality
from seqyard.data.batch import Batch
from seqyard.data.batching import require_batch_room
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.reading import has_first_rules, reading
from seqyard.data.shapes import Shapes
from seqyard.errors import ContractError, InputError
from seqyard.kinds.dataset import SPLITS, Dataset, Defaults
from seqyard.kinds.examples.objectives import shapes_for
from seqyard.kinds.examples.preprocessor import ExampleBatch, ExamplePreprocessor
from seqyard.kinds.examples.sampling import cut, random_rows, take
from seqyard.kinds.holdout import by_key
from seqyard.plugin.adapters import Pass, Seeder
from seqyard.plugin.contract import FEATURES
from seqyard.plugin.params import OpenParams, Params
from seqyard.spelling import split_option

# Validation and test examples are drawn at this size whatever the run's batch size is, since a
# generator's examples change with the size that it is asked for.
EVAL_BATCH_SIZE = 100
_SAMPLE_BATCHES = 20
_REPLAYED = 100
_LARGE_BATCH = 10_000
# Files that give more examples than this, or more bytes of arrays, are taken to be endless.
_MOST_READ, _MOST_READ_BYTES = 100_000, 1e9
_MOST_EMPTY = 1000  # Batches in a row with no example for one side of a hold-out


class ExampleDataset(Dataset):
    preprocessor: ExamplePreprocessor
    _unused_features: Sequence[str] = ()
    _takes_step = False
    _needs_target = False  # Whether the next batch decides what `y` is

    def prepare(self) -> tuple[Shapes, list[ExampleBatch]]:
        self._needs_target = "target" not in self.fitted
        self._require_room()
        sample = list(islice(self.training_batches(self.training.seed), _SAMPLE_BATCHES))
        validation = self.evaluation_batches("valid")
        if all(np.array_equal(batch.inputs, sample[0].inputs) for batch in sample):
            warnings.warn(
                f"the first {len(sample)} training batches of '{self.task.name}' are all the same. "
                "Make the data inside the inner function, so that each call gives a fresh batch.",
                stacklevel=1,
            )
        late = self._late_batches()
        if levels := [batch.difficulty for batch in sample + late if batch.difficulty is not None]:
            self.preprocessor.trained_range = float(min(map(np.min, levels))), float(max(map(np.max, levels)))
        if unused := [name for name in self._unused_features if name not in sample[0].x]:
            warnings.warn(
                f"the task '{self.task.name}' gives {', '.join(map(repr, unused))}, which no "
                "model can read. A feature should be numbers, with a row for each example.",
                stacklevel=1,
            )
        sizes = [self._stated_size(name) for name in ("vocab_size", "num_classes")]
        if isinstance(self.params, OpenParams):
            for message in self.params.unread():
                warnings.warn(message, stacklevel=1)
        for split, batches in (("train", sample), ("valid", validation)):
            self.fingerprints[split] = Fingerprint.of_batches(batches)
            self._note_files(split)
        if self.reads_test and "test" in self._sources:
            self._note_files("test")
        if self._sources or self._holds_out():  # A generator may repeat itself, and `check` judges that.
            self._examine(sample, validation)
        return self._shapes(sample + late, validation, *sizes), validation

    def _last_step(self) -> int:
        """The `step` of validation and test batches. A run that is extended keeps it, and so its splits."""
        return int(self.fitted.get("last_step") or self.training.steps or Defaults().steps)

    def _late_batches(self) -> list[ExampleBatch]:
        """Training batches from the end of a curriculum, which the model must fit as well."""
        if not self._takes_step:
            return []
        last = self.fitted["last_step"] = self._last_step()
        try:
            return list(map(self._batch, islice(self._pass("train", self.params), _SAMPLE_BATCHES)))
        except ContractError as error:
            raise self.error_in_batch(error, "train", last) from None

    def _shapes(
        self, sample: list[Any], validation: list[Any], tokens: int | None, classes: int | None
    ) -> Shapes:
        """Also finds the trivial answer, for the baseline."""
        target, form = self.preprocessor.target, self.preprocessor.form
        if form == "classes":
            ids, counts = np.unique(
                np.concatenate([b.labels[b.mask > 0] for b in sample]), return_counts=True
            )
            self.fitted["trivial"] = int(ids[counts.argmax()]) if len(ids) else 0
        if target is None:
            return Shapes.read(sample + validation, tokens, classes)
        inputs, width = Shapes.of_inputs(sample + validation, tokens), self.preprocessor.objective.width
        shapes = shapes_for(inputs, sample if form == "floats" else sample + validation, classes, width)
        self.notes.append(f"Target: {target}")
        if form == "floats":
            self.fitted["trivial"] = shapes.more["center"]
            if not shapes.looks_ahead:
                self.notes.append(
                    "A target repeats a later input, so by default the model reads only forwards"
                )
        return replace(shapes, calibrated=self.preprocessor.has_one_label)

    def _batch(self, raw: Any) -> ExampleBatch:
        if self._needs_target:
            self.preprocessor.fit_target(raw)
            self._needs_target = False
        return self.preprocessor.batch(raw)

    def training_batches(self, seed: int, start: int = 0) -> Iterator[ExampleBatch]:
        return self.resumed_batches(seed, start, lambda _: None)

    def resumed_batches(
        self, seed: int, start: int, replayed: Callable[[Batch], None]
    ) -> Iterator[ExampleBatch]:
        """A plugin may keep state from one batch to the next, so the earlier ones are made again.

        Of a stateless task's, only the first few are, which show the shapes that it has.
        """
        skipped = range(_REPLAYED, start) if start > _REPLAYED and self._can_skip(seed) else range(0)
        batches = self._endless(seed, skipped)
        for batch in islice(batches, start - len(skipped)):
            replayed(batch)
        return batches

    def _can_skip(self, seed: int) -> bool:
        """A hold-out may empty a batch, and then steps and draws are not the same in number. A curriculum's
        first batches do not show its shapes.
        """
        if not self.task.stateless or self._holds_out() or "last_step" in self.fitted:
            return False
        try:
            self._check_stateless(seed)
        except InputError as error:
            warnings.warn(f"{error} Its earlier batches are made again.", stacklevel=1)
            return False
        return True

    def _check_stateless(self, seed: int = 0) -> str:
        passed = list(islice(self._endless(seed), _SAMPLE_BATCHES, _SAMPLE_BATCHES + 2))
        sought = list(islice(self._endless(seed, range(1, _SAMPLE_BATCHES)), 1, 3))
        if Fingerprint.of_batches(passed) != Fingerprint.of_batches(sought):
            raise InputError(
                f"the task '{self.task.name}' has stateless=True, but its batches depend on those before."
            )
        return "a batch does not depend on those before it"

    def _require_room(self) -> None:
        """Tries a small batch before the plugin is asked for a very large one."""
        if self.params.batch_size <= _LARGE_BATCH:
            return
        try:
            batch = self._batch(next(iter(self._pass("train", self.params.with_batch_size(EVAL_BATCH_SIZE)))))
        except (ContractError, StopIteration):  # The real batches are about to show it.
            return
        if len(batch) == EVAL_BATCH_SIZE:
            require_batch_room(batch, self.params.batch_size, held=_SAMPLE_BATCHES)

    def _endless(self, seed: int, skipped: range = range(0)) -> Iterator[ExampleBatch]:
        step = 0

        def next_step() -> int:
            return step + 1

        for epoch in count():
            start, source = step, self._pass("train", self.params, seed, epoch, skipped, next_step)
            try:
                for raw, batch in self._side(source, "train"):
                    if not step:
                        self._takes_step = source.takes_step
                        self._unused_features = [str(name) for name in raw[0] if name not in FEATURES]
                    yield batch
                    step = skipped.stop if step + 1 == skipped.start else step + 1
            except ContractError as error:
                raise self.error_in_batch(error, "train", step + 1) from None
            if step == start:
                raise InputError(f"the task '{self.task.name}' gave no training batch.")

    def evaluation_batches(self, split: str) -> list[ExampleBatch]:
        """All of a list or of files that end, and `training.eval_examples` of any other source."""
        self._note_files(split)
        wanted, source = self.training.eval_examples, self._evaluation_pass(split)
        rest = self._checked(source, split)
        if not (batches := take(rest, wanted)):
            raise InputError(
                f"the task '{self.task.name}' gave no batch for the {split} split, "
                f"for which params.batch_size is {EVAL_BATCH_SIZE}."
            )
        if source.finite:
            return [*batches, *rest]
        if not self.files_of(split) or (source.is_function and self._draws_at_random(split)):
            return cut(batches, wanted)
        with reading(self.log):
            keeps_first = has_first_rules()
        if keeps_first:  # The run's validation figures and fingerprint are of these examples.
            if next(rest, None):
                warnings.warn(
                    f"only the first {wanted} examples of the {split} split are scored; "
                    "training.eval_examples sets how many.",
                    stacklevel=1,
                )
            return cut(batches, wanted)
        batches += take(rest, _MOST_READ - sum(map(len, batches)), _MOST_READ_BYTES)
        if next(rest, None) is None:
            return batches
        warnings.warn(
            f"the {split} split has not ended after {sum(map(len, batches)):,} examples, so {wanted:,} of "
            "those are scored, chosen at random. To score more, raise training.eval_examples.",
            stacklevel=1,
        )
        return random_rows(batches, wanted, EVAL_BATCH_SIZE)

    def _evaluation_pass(self, split: str, skipped: range = range(0)) -> Pass:
        return self._pass(split, self.params.with_batch_size(EVAL_BATCH_SIZE), skipped=skipped)

    def _checked(self, source: Pass, split: str) -> Iterator[ExampleBatch]:
        number = 1
        try:
            for _, batch in self._side(source, split):
                yield batch
                number += 1
        except ContractError as error:
            raise self.error_in_batch(error, split, number) from None

    def _draws_at_random(self, split: str) -> bool:
        """Whether a batch depends on its seed and not on its place, so that the first are a fair sample."""

        def first(count: int, skipped: range) -> list[Fingerprint]:
            drawn = islice(self._evaluation_pass(split, skipped), count)
            return [Fingerprint.of_batches([self._batch(raw)]) for raw in drawn]

        in_turn, skipping = first(3, range(0)), first(2, range(1, 2))
        return len(set(in_turn)) == 3 and skipping == in_turn[::2]

    def _training_inputs(self) -> Iterable[Sequence[Hashable]]:
        """Those of the first epoch, or of as many batches as the run has steps if that is fewer."""
        self._note_files("train")
        epoch = self._side(
            self._pass("train", self.params, self.training.seed, step=count(1).__next__), "train"
        )
        batches = islice(epoch, self.training.steps or Defaults().steps)
        return (inputs for _, batch in batches for inputs in self.comparable("train", [batch]))

    def harder_batches(self, examples: int) -> list[ExampleBatch]:
        """Validation batches under the parameters that the task's `harder` gives, if it gives any."""
        changes = self.task.harder(self.params) if self.task.harder else {}
        batches = self.batches_with(changes, "valid", EVAL_BATCH_SIZE) if changes else iter(())
        return list(islice(batches, -(-examples // EVAL_BATCH_SIZE)))

    def batches_with(self, changes: Mapping[str, Any], split: str, size: int) -> Iterator[ExampleBatch]:
        """A split's batches of `size` examples under other parameters. They may have no end."""
        params = self.task.make_params({**self.params.model_dump(), **changes}, size)
        try:
            yield from (batch for _, batch in self._side(self._pass(split, params), split))
        except ContractError as error:
            raise self.error_in_batch(error, "harder", 1) from None

    def first_raw(self, split: str) -> Any:
        """A split's first batch, as the plugin gives it."""
        is_train, seed = split == "train", self.training.seed
        return next(
            iter(
                self._pass(split, self.params, seed, step=lambda: 1)
                if is_train
                else self._evaluation_pass(split)
            )
        )

    def preview_arrays(self, split: str, batch: Batch) -> Mapping[str, Any]:
        features, y = self.first_raw(split)
        return {**{name: value for name, value in features.items() if value is not None}, "y": y}

    def checks(self, shapes: Shapes, validation: Sequence[ExampleBatch]) -> Mapping[str, Callable[[], str]]:
        checks: dict[str, Callable[[], str]] = {}
        if self.task.describe and self.task.parse:
            checks["lines"] = partial(self._check_lines, shapes, validation)
        if self.task.stateless and not self._holds_out():
            checks["stateless"] = self._check_stateless
        return checks

    def _check_lines(self, shapes: Shapes, validation: Sequence[ExampleBatch]) -> str:
        for line, row in self.preprocessor.samples(validation, 4):
            try:
                self.preprocessor.question(line, shapes)
            except ValueError as error:
                raise InputError(f"`parse` refuses {line[:80]!r}, which `describe` wrote: {error}") from None
            self.preprocessor.format(row.answer(row.labels), line)
        return "`parse` reads what `describe` writes"

    def _pass(
        self,
        split: str,
        params: Params,
        seed: int = 0,
        epoch: int = 0,
        skipped: range = range(0),
        step: Callable[[], int] | None = None,
    ) -> Pass:
        if split == "test" and self._holds_out() and not self._sources:
            raise InputError(
                f"the task '{self.task.name}' has no test split. Give one with {split_option('test')}."
            )
        paths, key = self.files_of(split), (seed, epoch) if split == "train" else ()
        seeder = Seeder(SPLITS.index(split), *key)
        return Pass(
            lambda: self.task.read(paths, params, split == "train"),
            seeder,
            self.log,
            step or self._last_step,
            epoch == 0,
            skipped,
        )

    def _holds_out(self) -> bool:
        return (
            bool(self.task.hold_out)
            and set(self._sources) - {"test"} <= {"train"}
            and set(self._sources) != {"test"}
        )

    def _side(self, source: Pass, split: str) -> Iterator[tuple[Any, ExampleBatch]]:
        """Each batch as given and as checked. With a hold-out, a hash of its inputs sends a row to one side.

        In training the rows that stay fill the places of the others, so that batches keep their size.
        """
        empty = 0
        for raw in source:
            batch = self._batch(raw)
            if split != "test" and self._holds_out():
                held = by_key(_keys(batch), self.task.hold_out)
                rows = np.flatnonzero(held == (split == "valid"))
                empty = 0 if len(rows) else empty + 1
                if empty == _MOST_EMPTY and not source.finite:
                    raise InputError(
                        f"the task '{self.task.name}' has too few distinct examples to hold out "
                        f"{self.task.hold_out:.0%}. Give a validation file with {split_option('valid')}."
                    )
                if not len(rows):
                    continue
                batch = batch.rows(rows if split == "valid" else np.resize(rows, len(batch)))
            yield raw, batch

    def _note_files(self, split: str) -> None:
        if files := [path for path in map(Path, self.files_of(split)) if path.is_file()]:
            size = sum(file.stat().st_size for file in files)
            self.fingerprints[f"{split} files"] = Fingerprint.of(f"{size:,} bytes", files)

    def _examine(self, sample: Sequence[ExampleBatch], validation: Sequence[ExampleBatch]) -> None:
        """Of training only the first batches are in hand, in which a repeat may be a new epoch."""
        if self._holds_out():
            self.notes.append(f"{self.task.hold_out:.0%} of the examples are held out for validation")
        examples = [
            (key, batch.answer(batch.labels, row).tobytes())
            for batch in validation
            for row, key in enumerate(_keys(batch))
        ]
        self.notes += quality.repeats(list(dict.fromkeys(examples)), "valid", "examples")
        train, valid = list(self.comparable("train", sample)), list(self.comparable("valid", validation))
        found, by_chance = quality.overlap(train, valid)
        if quality.is_beyond_chance(found, by_chance, len(valid)):
            self._warn_of_leak(
                "valid", "at least " + quality.leak(round(found * len(valid)), len(valid), "valid")
            )

    def _stated_size(self, name: str) -> int | None:
        size = getattr(self.params, name, None)
        if size is not None and (type(size) is not int or size < 1):
            raise InputError(f"params.{name}: should be a positive whole number; found {size!r}.")
        return size


def _keys(batch: Batch) -> list[bytes]:
    """Each row's inputs, without their padding."""
    return [inputs[:length].tobytes() for inputs, length in zip(batch.inputs, batch.seq_length, strict=True)]
