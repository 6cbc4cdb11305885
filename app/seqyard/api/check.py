"""`seqyard check`: trying a task against the plugin contract, with no training."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np

from seqyard.api.check_mixer import MixerTrial
from seqyard.config.schema import Settings
from seqyard.data.batch import Array, Batch
from seqyard.data.quality import is_beyond_chance, overlap
from seqyard.errors import ContractError, InputError
from seqyard.kinds.dataset import Dataset
from seqyard.kinds.protocols import HasChecks
from seqyard.models.compiling import outputs_of
from seqyard.models.protocols import HasMixers
from seqyard.plugin.adapters import preserved_random_state
from seqyard.runs.settings import name_notices
from seqyard.training.initialization import model_section, new_model, require_outputs

_BATCHES = 100
_MOST_EXAMPLES = 50_000  # Of each split, for the overlap
_MOSTLY = 0.5
_ROWS_ALONE = 3


class Verdict(NamedTuple):
    check: str
    status: Literal["ok", "warning", "failed"]
    detail: str

    def __str__(self) -> str:
        return f"{self.status:<8}{self.check}: {self.detail}"


class Doubt(Exception):
    """What is within the contract, but worth knowing."""


def verdicts(settings: Settings, open_data: Callable[[], Dataset]) -> Iterator[Verdict]:
    """If no batch can be read or no model built, that is the only one."""
    try:
        trial = _Trial(settings, open_data)
    except InputError as error:
        yield Verdict("shapes", "failed", str(error))
        return
    yield from (Verdict("data", "ok", note) for note in trial.notes)
    checks = {
        "shapes": trial.shapes,
        "masks": trial.masks,
        "label range": trial.labels,
        "padding": trial.padding,
        "fresh batches": trial.freshness,
        "repeatability": trial.repeatability,
        "overlap": trial.overlap,
        **trial.of_the_kind,
        **trial.of_the_mixers(),
    }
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
        self._settings = settings
        self._open = open_data
        self._data = open_data()
        self._shapes, valid = self._data.prepare()
        self._splits = {"train": self._training(self._data), "valid": valid}
        self.notes = self._data.report()
        self._model = self._new_model()
        self.of_the_kind = self._data.checks(self._shapes, valid) if isinstance(self._data, HasChecks) else {}

    def _new_model(self) -> Any:
        self._settings = settings = self._settings.model_copy(
            update={"model": model_section(self._settings.model, self._data, self._shapes)}
        )
        with preserved_random_state():
            return new_model(settings, self._shapes, self._splits["valid"])

    def of_the_mixers(self) -> dict[str, Callable[[], str]]:
        model = self._model
        names = [entry.name for entry in model.mixer_entries()] if isinstance(model, HasMixers) else []
        return {
            f"mixer {name}, {aspect}": check
            for name in names
            for aspect, check in MixerTrial(model.settings, name).checks().items()
        }

    def shapes(self) -> str:
        model, settings = self._model, self._settings
        for where, batch in self._batches():
            try:
                model.require(batch)
            except ContractError as error:
                raise InputError(f"{where}: {error}") from None
            _refuse(where, "'inputs'", batch.inputs, ~np.isfinite(batch.inputs), "wanted finite numbers")
        require_outputs(model, self._data, self._splits["valid"])
        counts = " and ".join(f"{len(batches)} {split}" for split, batches in self._splits.items())
        fits = f"{counts} batches fit the model {settings.model['name']}"
        return ". ".join([fits, *name_notices(self._data.task, settings)])

    def masks(self) -> str:
        for where, batch in self._batches():
            faulty = ~(np.isfinite(batch.mask) & (batch.mask >= 0))
            _refuse(where, "'target_mask'", batch.mask, faulty, "wanted finite weights from 0 up")
            if where.startswith("train") and not batch.mask.any():
                raise InputError(f"{where}: 'target_mask' is 0 everywhere, so nothing is scored.")
        if not any(batch.mask.any() for batch in self._splits["valid"]):
            raise InputError("'target_mask' is 0 everywhere in the valid split.")
        scored = [batch.mask > 0 for batch in self._splits["train"]]
        return f"{sum(map(np.sum, scored)) / sum(mask.size for mask in scored):.0%} of the places are scored"

    def labels(self) -> str:
        objective = self._data.task.kind.objective(self._data)
        for where, batch in self._batches():
            invalid, wanted = objective.invalid_labels(batch, self._model)
            _refuse(where, "the scored label", batch.labels, invalid, wanted)
        return f"every scored label is valid: {wanted}"

    def padding(self) -> str:
        """Runs the shortest examples of a batch within it and alone, with the model's first weights."""
        model, name = self._model, self._settings.model["name"]
        if not model.is_user_model:
            return f"the built-in model {name} ignores padding and the rest of its batch"
        batch = max(self._splits["valid"], key=lambda b: b.inputs.shape[1] - b.seq_length.min())
        try:
            require_outputs(model, self._data, self._splits["valid"])
        except InputError:
            raise Doubt("not judged, as the batches do not fit the model") from None
        together = outputs_of(model, batch)
        for row in np.argsort(np.where(batch.seq_length > 0, batch.seq_length, np.inf))[:_ROWS_ALONE]:
            alone = outputs_of(model, batch.unpadded(row))[0]
            within = together[row][tuple(map(slice, alone.shape))]
            if not np.allclose(
                alone, within, rtol=1e-3, atol=1e-4 * np.abs(alone[alone > -1e20]).max(), equal_nan=True
            ):
                raise InputError(
                    f"the model {name} gives other outputs for an example of {batch.seq_length[row]} steps "
                    f"alone than in a batch of {batch.inputs.shape[1]} steps, so it reads the padding or the "
                    "other rows. Use causal layers, or layers that take Keras's mask with none before them "
                    "that drops it, as Conv1D does."
                )
        return f"the model {name} gives an example the same outputs alone as in a batch"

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
        train, valid = (
            list(islice(self._data.comparable(*split), _MOST_EXAMPLES)) for split in self._splits.items()
        )
        if not (train and valid):
            return "not judged, as a split has no example that is long enough to tell"
        found, by_chance = overlap(train, valid)
        detail = f"{found:.1%} of {len(valid):,} validation examples are among {len(train):,} of training"
        if is_beyond_chance(found, by_chance, len(valid)):
            raise InputError(
                f"{detail}, where chance would give {by_chance:.1%}. Give each split its own examples: "
                "`training` and `data_sources` tell which one is asked for."
            )
        if found > _MOSTLY:
            raise Doubt(
                f"{detail}. There are so few possible examples that a model could learn them by heart."
            )
        return detail + (f", where chance would give {by_chance:.1%}" if found else "")

    def _training(self, data: Dataset) -> Sequence[Batch]:
        return list(islice(data.training_batches(self._settings.training.seed), _BATCHES))

    def _batches(self) -> Iterator[tuple[str, Batch]]:
        for split, batches in self._splits.items():
            yield from ((f"{split} batch {number}", batch) for number, batch in enumerate(batches, 1))


def _refuse(where: str, name: str, values: Array, faulty: Array, wanted: str) -> None:
    if faulty.any():
        at = tuple(np.argwhere(faulty)[0])
        step = f", step {at[1]}" if len(at) > 1 else ""
        raise InputError(f"{where}: {name} is {values[at]:g} in example {at[0]}{step}; {wanted}.")


def _content(batch: Batch) -> list[bytes]:
    return [values.tobytes() for values in batch.arrays().values()]
