"""`seqyard check`: trying a task against the plugin contract, with no training."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np

from seqyard.config.schema import Settings
from seqyard.data.batch import Array, Batch
from seqyard.data.overlap import Example, overlap
from seqyard.errors import ContractError, InputError
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.examples.dataset import ExampleDataset
from seqyard.kinds.pairs.dataset import PairDataset
from seqyard.kinds.stream.dataset import StreamDataset
from seqyard.startup import load_engine

_BATCHES = 100
_MOST_EXAMPLES = 50_000  # Of each split, for the overlap
_BEYOND_CHANCE, _MOSTLY = 0.05, 0.5
_TELLING_LINE = 40  # Characters; shorter lines recur in any text.


class Verdict(NamedTuple):
    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str

    def __str__(self) -> str:
        return f"{self.status:<8}{self.check}: {self.detail}"


class Doubt(Exception):
    """What is within the contract, but worth knowing."""


def verdicts(settings: Settings, open_data: Callable[[], Dataset]) -> Iterator[Verdict]:
    """If no batch can be read, that is the only one."""
    try:
        trial = _Trial(settings, open_data)
    except InputError as error:
        yield Verdict("shapes", "failed", str(error))
        return
    checks = {
        "shapes": trial.shapes,
        "masks": trial.masks,
        "label range": trial.labels,
        "fresh batches": trial.freshness,
        "repeatability": trial.repeatability,
        "overlap": trial.overlap,
    }
    if trial.writes_lines:
        checks["lines"] = trial.lines
    for name, check in checks.items():
        try:
            yield Verdict(name, "ok", check())
        except Doubt as doubt:
            yield Verdict(name, "warning", str(doubt))
        except InputError as error:
            yield Verdict(name, "failed", str(error))


class _Trial:
    """Each check returns what it found, or raises."""

    def __init__(self, settings: Settings, open_data: Callable[[], Dataset]) -> None:
        load_engine()  # First, as in training, so that TensorFlow's generator is seeded for the plugin.
        self._settings = settings
        self._open = open_data
        self._data = open_data()
        self._shapes, valid = self._data.prepare()
        self._splits = {"train": self._training(self._data), "valid": valid}
        self._points = False
        self.writes_lines = bool(self._data.task.describe and self._data.task.parse)

    def shapes(self) -> str:
        from seqyard.models.registry import resolve_model
        from seqyard.training.initialization import new_model

        settings = self._settings.model_copy(update={"model": resolve_model(self._settings.model)})
        model = new_model(settings, self._shapes, self._splits["valid"])
        self._points = "classes" in model.free_sizes
        for where, batch in self._batches():
            try:
                model.require(batch)
            except ContractError as error:
                raise InputError(f"{where}: {error}") from None
            _refuse(where, "'inputs'", batch.inputs, ~np.isfinite(batch.inputs), "finite numbers")
        counts = " and ".join(f"{len(batches)} {split}" for split, batches in self._splits.items())
        return f"{counts} batches fit the model {settings.model['name']}"

    def masks(self) -> str:
        for where, batch in self._batches():
            faulty = ~(np.isfinite(batch.mask) & (batch.mask >= 0))
            _refuse(where, "'target_mask'", batch.mask, faulty, "finite weights from 0 up")
            if where.startswith("train") and not batch.mask.any():
                raise InputError(f"{where}: 'target_mask' is 0 everywhere, so nothing is scored.")
        if not any(batch.mask.any() for batch in self._splits["valid"]):
            raise InputError("'target_mask' is 0 everywhere in the valid split.")
        scored = [batch.mask > 0 for batch in self._splits["train"]]
        return f"{sum(map(np.sum, scored)) / sum(mask.size for mask in scored):.0%} of the places are scored"

    def labels(self) -> str:
        for where, batch in self._batches():
            # A pointer's labels are steps, and a pair's may copy a token of its source.
            classes = batch.mask.shape[1] if self._points else self._shapes.classes
            classes += batch.inputs.shape[1] if self._shapes.kind == "pairs" else 0
            faulty = (batch.mask > 0) & ((batch.labels < 0) | (batch.labels >= classes))
            _refuse(
                where, "the scored label", batch.labels, faulty, f"0 to {classes - 1}; see params.num_classes"
            )
        return f"every scored label is one of {self._shapes.classes:,} classes"

    def freshness(self) -> str:
        distinct = len({batch.inputs.tobytes() for batch in self._splits["train"]})
        if distinct == 1 and self._data.epoch_steps() is None:
            raise InputError(
                f"the first {_BATCHES} training batches are all the same. Make the data inside the inner "
                "function, and do not seed a generator there."
            )
        return f"{distinct} of the first {_BATCHES} training batches are distinct"

    def repeatability(self) -> str:
        again = self._open()
        valid = again.prepare()[1]
        for split, batches in (("train", self._training(again)), ("valid", valid)):
            if list(map(_content, batches)) != list(map(_content, self._splits[split])):
                raise InputError(
                    f"the same seed gave other {split} batches the second time. Draw from the `rng` "
                    "argument, `random` or `np.random`, which are seeded, and keep no state between passes."
                )
        return "the same seed gave the same batches"

    def overlap(self) -> str:
        train, valid = (list(islice(self._examples(split), _MOST_EXAMPLES)) for split in ("train", "valid"))
        if not (train and valid):
            return f"not judged, as a split has no line of {_TELLING_LINE} characters"
        found, by_chance = overlap(train, valid)
        detail = f"{found:.1%} of {len(valid):,} validation examples are among {len(train):,} of training"
        if found > by_chance + _BEYOND_CHANCE + 2 * (by_chance * (1 - by_chance) / len(valid)) ** 0.5:
            raise InputError(
                f"{detail}, where chance would give {by_chance:.1%}. Give each split its own examples: "
                "`training` and `data_sources` tell which one is asked for."
            )
        if found > _MOSTLY:
            raise Doubt(
                f"{detail}. There are so few possible examples that a model could learn them by heart."
            )
        return detail + (f", where chance would give {by_chance:.1%}" if found else "")

    def lines(self) -> str:
        data = self._data
        assert isinstance(data, ExampleDataset)
        for line, row in data.samples(self._splits["valid"], 4):
            try:
                data.parse(line, self._shapes)
            except ValueError as error:
                raise InputError(f"`parse` refuses {line[:80]!r}, which `describe` wrote: {error}") from None
            data.format(row.answer(row.labels), line)
        return "`parse` reads what `describe` writes"

    def _training(self, data: Dataset) -> Sequence[Batch]:
        return list(islice(data.training_batches(self._settings.training.seed), _BATCHES))

    def _batches(self) -> Iterator[tuple[str, Batch]]:
        for split, batches in self._splits.items():
            yield from ((f"{split} batch {number}", batch) for number, batch in enumerate(batches, 1))

    def _examples(self, split: str) -> Iterable[Example]:
        data = self._data
        if isinstance(data, PairDataset):
            return (source for source, _ in data.pairs(split))
        if isinstance(data, StreamDataset):
            return (line for line in data.lines(split) if len(line) >= _TELLING_LINE)
        rows = (pair for b in self._splits[split] for pair in zip(b.inputs, b.seq_length, strict=True))
        return (tuple(hash(step.tobytes()) for step in inputs[:length]) for inputs, length in rows)


def _refuse(where: str, name: str, values: Array, faulty: Array, wanted: str) -> None:
    if faulty.any():
        at = tuple(np.argwhere(faulty)[0])
        raise InputError(
            f"{where}: {name} is {values[at]:g} in example {at[0]}, step {at[1]}; wanted {wanted}."
        )


def _content(batch: Batch) -> list[bytes]:
    return [part.tobytes() for part in (batch.inputs, batch.seq_length, batch.labels, batch.mask)]
