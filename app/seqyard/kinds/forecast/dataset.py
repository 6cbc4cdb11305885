"""Reading a plugin's rows, splitting them by time, and batching their windows."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count, islice
from typing import Any

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.reading import listed, reading, warn
from seqyard.data.shapes import Shapes
from seqyard.data.values.times import TimeStyle
from seqyard.errors import InputError
from seqyard.kinds.dataset import SPLITS, Dataset, Defaults
from seqyard.kinds.forecast.cells import Cells
from seqyard.kinds.forecast.layouts import to_long_layout
from seqyard.kinds.forecast.preprocessor import ForecastPreprocessor
from seqyard.kinds.forecast.series import Rows
from seqyard.kinds.forecast.splits import Divided, divide
from seqyard.kinds.forecast.summary import summary, warn_of_stray_ids
from seqyard.kinds.forecast.windows import Windows
from seqyard.spelling import option

_MOST_GENERATED = 1_000_000
_EVAL_COLUMNS = 1024  # Windows times targets, in a batch
_MANY_VALUES = 10_000


class _Lazy(Sequence[Batch]):
    """Windows overlap, so a split's would take hundreds of times its memory."""

    def __init__(self, make: Callable[[Array], Batch], groups: Sequence[Array]) -> None:
        self._make, self._groups = make, groups

    def __getitem__(self, at: Any) -> Any:
        return _Lazy(self._make, self._groups[at]) if isinstance(at, slice) else self._make(self._groups[at])

    def __len__(self) -> int:
        return len(self._groups)


class ForecastDataset(Dataset):
    preprocessor: ForecastPreprocessor
    _style = TimeStyle()  # Of the table that was last read
    _columns: list[str]  # Of the table that was last read
    _train: Windows

    def prepare(self) -> tuple[Shapes, Sequence[Batch]]:
        data, divided = self.preprocessor, self.divided("valid")
        learnt, file = self._learnt(divided), ", ".join(self.files_of("train")) or "the task's table"
        data.fit(learnt, int(np.diff(divided.cuts)[:, 1].max()), file)
        self._train = Windows(data, learnt, "train")
        self._note("train", learnt)
        validation = self._fixed_batches(divided, "valid")
        tested = self._read_test(self.divided) or divided
        self._note("test", tested)
        self.notes += summary(data, tested, self._columns, self._style)
        warn_of_stray_ids(tested.series)
        return self._shapes(), validation

    def training_batches(self, seed: int, start: int = 0) -> Iterator[Batch]:
        first, skipped = divmod(start, self.epoch_steps())
        shape, context = (self.epoch_steps(), self._batch_size()), self.preprocessor.sizes.context
        for epoch in count(first):
            rng = np.random.default_rng([seed, epoch])
            order = np.resize(rng.permutation(self._train.origins), shape)
            is_shortened = rng.random(shape) < self.preprocessor.method.shortened
            kept = np.where(is_shortened, context ** rng.random(shape), context).astype(int)
            for origins, lengths in zip(order[skipped:], kept[skipped:], strict=True):
                yield self._train.batch(origins, lengths)
            skipped = 0

    def evaluation_batches(self, split: str) -> Sequence[Batch]:
        self.preprocessor.require_sizes()
        return self._fixed_batches(self.divided(split), split)

    def epoch_steps(self) -> int:
        return math.ceil(len(self._train.origins) / self._batch_size())

    def defaults(self, model: Mapping[str, Any]) -> Defaults:
        """With few values, a model that is free to fit them learns their noise first."""
        values = len(self._train.origins) * len(self.preprocessor.roles.targets)
        flexibility = {"flexibility": round(min(1, values / _MANY_VALUES), 3)}
        return Defaults(
            steps=min(20_000, max(800, round(self.preprocessor.method.pace * math.sqrt(self.epoch_steps())))),
            model=flexibility if model["name"] in ("forecaster", "hybrid") else {},
        )

    def preview_arrays(self, split: str, batch: Batch) -> Mapping[str, Array]:
        return {name: values for name, values in batch.arrays().items() if name != "floor"}

    def comparable(self, split: str, batches: Sequence[Batch]) -> Iterable[tuple[Any, ...]]:
        """The time of each window's last scored target."""
        for batch in batches:
            ahead = batch.mask.shape[1] - batch.mask.max(axis=2)[:, ::-1].argmax(axis=1)
            yield from (
                (key,) for key in zip(batch.info["id"], (batch.x["position"] + ahead).tolist(), strict=True)
            )

    def unseen(self, batches: Sequence[Batch]) -> Sequence[Batch]:
        """The windows that score no training row. Such a row has the same series, time and values."""
        self._note("train", divided := self._learnt(self.divided("valid")))
        (series, cuts), numbers = divided, {name: at for at, name in enumerate(divided.series.ids)}
        are_new = []
        for batch in batches:
            own = np.array([numbers.get(name, -1) for name in batch.info["id"]])[:, None]  # [B, 1]
            places = (
                batch.x["position"][:, None] + np.arange(self.preprocessor.sizes.horizon) - series.firsts[own]
            )
            places += series.bounds[own]  # [B, H]
            trained = series.values[:, : series.targets].take(places, axis=0, mode="clip")
            scores = (trained - batch.info["center"][:, None]) / batch.info["spread"][:, None]
            is_same = (np.isclose(scores, batch.labels, 1e-6, 1e-6) & (batch.mask > 0)).any(axis=2)
            is_trained = (own >= 0) & (cuts[own, 0] <= places) & (places < cuts[own, 1])
            are_new.append(~(is_same & is_trained).any(axis=1))
        if all(is_new.all() for is_new in are_new):
            return batches
        return [
            batch.rows(np.flatnonzero(new)) for batch, new in zip(batches, are_new, strict=True) if new.any()
        ]

    def files_of(self, split: str) -> list[str]:
        """Its test rows may come out of the training table too."""
        return self.paths(split if split in self._sources else "train")

    def _batch_size(self) -> int:
        """Each target of a window costs as much as a window of one, so a wide table has smaller batches."""
        data = self.preprocessor
        return max(1, min(data.params.batch_size, self.training.batch_tokens // len(data.roles.targets)))

    def _cells(self, split: str) -> Cells:
        wanted = (
            f"the task '{self.task.name}' ({self.task.origin}) should yield rows, each a mapping of columns"
        )
        with self.read(split) as given:
            if not isinstance(given, Iterable):
                raise InputError(f"{wanted}; it returned a {type(given).__name__}.")
            cells = Cells(given if self._sources else islice(given, _MOST_GENERATED), wanted)
        if not len(cells):
            files = ", ".join(self.paths(split)) or f"no {option('data')} was given"
            raise InputError(f"the {split} split ({files}) has no rows.")
        return cells

    def divided(self, last: str) -> Divided:
        """The splits up to `last`. Those that have no file come from the end of the training rows."""
        data = self.preprocessor
        given = [split for split in SPLITS[: SPLITS.index(last) + 1] if split in self._sources] or ["train"]
        tables = {split: self._cells(split) for split in given}
        with reading(self.log):
            rows: dict[str, Rows] = {}
            for split, cells in tables.items():
                known = set(rows["train"].ids) if "train" in rows else data.fitted.get("scales", ())
                to_long_layout(cells, data.params)
                rows[split], self._style = data.read(
                    cells, split == "train", () if split == "train" else known
                )
            self._columns, has_test = list(tables[given[0]].columns), "test" in self._sources
            width = len(data.roles.targets)
            return divide(tables, rows, width, data.clock, data.params, has_test, data.method)

    @cached_property
    def _sources(self) -> dict[str, list[str]]:
        """A refit joins the splits' rows and not their files, since it needs the splits too."""
        return self._files

    def _learnt(self, divided: Divided) -> Divided:
        return divided.as_training() if self.training.refit else divided

    def _shapes(self) -> Shapes:
        data = self.preprocessor
        sizes, width, known = data.sizes, len(data.roles.targets), len(data.roles.known())
        extras: dict[str, Any] = {"observed": ((None, width), "float32"), "position": ((), "int32")}
        extras |= {"covariates": ((sizes.context + sizes.horizon, known), "float32")} if known else {}
        more: dict[str, Any] = {"season": sizes.season, "cycles": sizes.cycles}
        if data.method.has_mean:
            extras["floor"] = (width,), "float32"
            more |= {"quantiles": data.quantiles, "covariates": data.roles.widths()}
        if data.method.has_doubts:
            more["has_doubts"] = True
        return Shapes(
            *(width, None, 1, 0),
            kind=self.task.kind.name,
            steps=sizes.context,
            output=(sizes.horizon, width, len(data.quantiles) + data.method.has_mean),
            pooled=True,
            looks_ahead=True,
            calibrated=True,
            extras=extras,
            more={**more, "optional": [name for name in extras if name != "covariates"]},
        )

    def units_of(self, batches: Sequence[Batch]) -> Iterable[Sequence[tuple[str, int]]]:
        """Windows overlap, so those of two horizons' length are drawn together."""
        span = 2 * self.preprocessor.sizes.horizon
        return (list(zip(b.info["id"], (b.x["position"] // span).tolist(), strict=True)) for b in batches)

    def basis(self, metric: str) -> Mapping[str, Any]:
        return {"horizons": self.preprocessor.sizes.horizon, "scales": self.preprocessor.fitted["scales"]}

    def _fixed_batches(self, divided: Divided, split: str) -> Sequence[Batch]:
        self._note(split, divided)
        data, (series, cuts), at = self.preprocessor, divided, SPLITS.index(split)
        windows, steps = Windows(data, divided, split), np.diff(cuts)[:, at]
        is_new = np.isnan(windows.scales.center[:, : series.targets]).all(axis=1) & (steps > 0)
        if new := [series.ids[one] for one in np.flatnonzero(is_new)]:
            warn(
                f"series with no training rows are not scored in the {split} split: {listed(map(repr, new))}."
            )
        if steps.max() < data.sizes.horizon:
            warn(
                f"the {split} split has {steps.max()} steps, so only those of the horizon's "
                f"{data.sizes.horizon} are scored."
            )
        if unscaled := [
            data.name(series.ids[own], column) for own, column in np.argwhere(~windows.has_scale)
        ]:
            self.notes.append(
                f"Left out of the {split} split's loss, mse, mae and mase, for having outgrown their "
                f"training rows: {listed(map(repr, unscaled))}"
            )
        origins = windows.origins
        sampled = max(data.method.fewest_validated, data.method.most_validated // series.targets)
        if split == "valid" and len(origins) > sampled:
            origins = np.sort(np.random.default_rng(0).choice(origins, sampled, replace=False))
        rows = max(1, _EVAL_COLUMNS // series.targets)
        return _Lazy(windows.batch, np.split(origins, range(rows, len(origins), rows)))

    def _note(self, split: str, divided: Divided) -> None:
        at = SPLITS.index(split)
        parts = [divided.series.values[start:end] for start, end in divided.cuts[:, at : at + 2]]
        self.fingerprints[split] = Fingerprint.of(
            f"{sum(map(len, parts)):,} rows", (np.nan_to_num(p, nan=np.inf) for p in parts)
        )
