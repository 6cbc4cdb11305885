"""Reading a plugin's rows, splitting them by time, and batching their windows."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import count, islice
from typing import Any

import numpy as np

from seqyard.data.batch import Array, Batch
from seqyard.data.fingerprint import Fingerprint
from seqyard.data.reading import listed, reading, warn
from seqyard.data.shapes import Shapes
from seqyard.data.values.times import TimeStyle
from seqyard.errors import InputError
from seqyard.kinds.dataset import SPLITS, Dataset
from seqyard.kinds.forecast.cells import Cells
from seqyard.kinds.forecast.clock import Clock
from seqyard.kinds.forecast.closures import closed_slots
from seqyard.kinds.forecast.columns import ForecastParams, Roles
from seqyard.kinds.forecast.first_rules import has_first_rules, rows_by_first_rules
from seqyard.kinds.forecast.reader import BETWEEN_IDS, Reader
from seqyard.kinds.forecast.series import Rows, Scales, Series, in_units
from seqyard.kinds.forecast.sizes import Sizes
from seqyard.kinds.forecast.splits import Divided, divide

QUANTILES = (0.1, 0.5, 0.9)
_MOST_GENERATED = 1_000_000
_EVAL_COLUMNS = 1024  # Windows times targets, in a batch
_MOST_VALIDATED = 30_000  # The same, in a whole validation split
_MANY_VALUES = 10_000
_SHOWN = 6  # Values


class _Lazy(Sequence[Batch]):
    """Windows overlap, so a split's would take hundreds of times its memory."""

    def __init__(self, make: Callable[[Array], Batch], groups: Sequence[Array]) -> None:
        self._make, self._groups = make, groups

    def __getitem__(self, at: Any) -> Any:
        return _Lazy(self._make, self._groups[at]) if isinstance(at, slice) else self._make(self._groups[at])

    def __len__(self) -> int:
        return len(self._groups)


class ForecastDataset(Dataset):
    """`fitted` has the columns' `roles`, the `clock`, the `sizes`, each series' `scales`, the slots at which
    single series are `closed`, and the `conventions` by which the table wrote its dates and numbers."""

    params: ForecastParams
    _style = TimeStyle()  # Of the table that was last read
    _train: Divided
    _columns: list[str]  # Of the table that was last read
    _origins: Array  # Of the training windows

    @property
    def roles(self) -> Roles:
        return Roles(**self.fitted["roles"])

    @property
    def clock(self) -> Clock:
        return Clock(**self.fitted["clock"])

    @property
    def sizes(self) -> Sizes:
        return Sizes(**self.fitted["sizes"])

    def prepare(self) -> tuple[Shapes, Sequence[Batch]]:
        self._train = series, cuts = self._divided("valid")
        train = [series.values[start:end, : series.targets] for start, end in cuts[:, :2] if end > start]
        if "sizes" not in self.fitted:
            valid_steps = int((cuts[:, 2] - cuts[:, 1]).max())
            self.fitted["sizes"] = asdict(Sizes.of(self.params, self.clock, train, valid_steps))
        self._require_sizes()
        sizes, width, known = self.sizes, series.targets, len(self.roles.known())
        self._chose(season=sizes.season, horizon=sizes.horizon, context=sizes.context)
        self._fit_scales(self._train)
        if len(series.ids) > 1 and not has_first_rules(self.fitted):
            self._fit_closures(series)
        self._scales = self.scales_of(series)
        self._origins = self._origins_in(self._train, "train")
        self._note("train", self._train)
        validation = self._fixed_batches(self._train, "valid")
        tested = self._read_test(self._divided) or self._train
        self._note("test", tested)
        self._examine(tested)
        extras: dict[str, Any] = {"observed": ((None, width), "float32"), "position": ((), "int32")}
        extras |= {"covariates": ((sizes.context + sizes.horizon, known), "float32")} if known else {}
        shapes = Shapes(
            *(width, None, 1, 0),
            kind=self.task.kind.name,
            steps=sizes.context,
            output=(sizes.horizon, width, len(QUANTILES)),
            pooled=True,
            looks_ahead=True,
            calibrated=True,
            extras=extras,
            more={"season": sizes.season, "cycles": sizes.cycles, "optional": ["observed", "position"]},
        )
        return shapes, validation

    def training_batches(self, seed: int, start: int = 0) -> Iterator[Batch]:
        first, skipped = divmod(start, self.epoch_steps())
        for epoch in count(first):
            order = np.random.default_rng([seed, epoch]).permutation(self._origins)
            for origins in np.resize(order, (self.epoch_steps(), self._rows()))[skipped:]:
                yield self._windows(self._train, "train", origins, self._scales)
            skipped = 0

    def evaluation_batches(self, split: str) -> Sequence[Batch]:
        self._require_sizes()
        return self._fixed_batches(self._divided(split), split)

    def epoch_steps(self) -> int:
        return math.ceil(len(self._origins) / self._rows())

    def usual_steps(self) -> int:
        return min(20_000, max(800, round(50 * math.sqrt(self.epoch_steps()))))

    def model_defaults(self, name: str) -> Mapping[str, Any]:
        """With few values, a model that is free to fit them learns their noise first."""
        values = len(self._origins) * len(self.roles.targets)
        return {"flexibility": round(min(1, values / _MANY_VALUES), 3)} if name == "forecaster" else {}

    def describe(self, row: Batch) -> tuple[str, str]:
        """The first target's last few values, and its next few."""
        history = in_units(row, row.inputs, row.x["observed"])[0, -_SHOWN:, 0]
        future = in_units(row, row.labels, row.mask)[0, :, 0]
        return f"{self.title(row)}: ... {self.shown(history, row)}", self.shown(future, row)

    def title(self, row: Batch, column: int = 0) -> str:
        name = " ".join([*row.info["id"][0].split(BETWEEN_IDS), self.roles.targets[column]]).strip()
        return f"{name} before {self.clock.written(row.x['position'][0], self._style)}"

    def shown(self, values: Array, row: Batch) -> str:
        digits = max(0, 1 - math.floor(math.log10(row.info["spread"][0, 0])))
        texts = ["?" if np.isnan(value) else f"{value:.{digits}f}" for value in values[:_SHOWN]]
        return " ".join(texts + ["..."] * (len(values) > _SHOWN))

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
        self._note("train", divided := self._divided("valid"))
        (series, cuts), numbers = divided, {name: at for at, name in enumerate(divided.series.ids)}
        are_new = []
        for batch in batches:
            own = np.array([numbers.get(name, -1) for name in batch.info["id"]])[:, None]  # [B, 1]
            places = batch.x["position"][:, None] + np.arange(self.sizes.horizon) - series.firsts[own]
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
        return self.paths(split if split in self._sources else "train")

    def scales_of(self, series: Series) -> Scales:
        """The training rows' scales. They are NaN for a series that had none."""
        unknown = np.full((3, series.targets), np.nan)
        own = np.array([self.fitted["scales"].get(name, unknown) for name in series.ids], np.float64)
        shared = np.broadcast_to(self.fitted["covariate_scales"], (len(own), 3, len(self.roles.known())))
        return Scales(*np.concatenate([own, shared], axis=2).swapaxes(0, 1))

    def closures_of(self, ids: Sequence[str]) -> Array:
        """`[S, slots]`, true where a series is closed although others are open."""
        closed = np.zeros((len(ids), self.clock.slots), bool)
        for at, name in enumerate(ids):
            closed[at, self.fitted.get("closed", {}).get(name, [])] = True
        return closed

    def _rows_of(self, cells: Cells, split: str, known_ids: Collection[str]) -> Rows:
        if has_first_rules(self.fitted):
            rows, self._style = rows_by_first_rules(cells, self.params, self.fitted)
            return rows
        reader = Reader(cells, self.params, self.fitted, "train" if split == "train" else "score")
        rows, self._style = reader.rows(known_ids), reader.style
        return rows

    def _require_sizes(self) -> None:
        for name in ("horizon", "context", "season"):
            if getattr(self.params, name) not in (None, built := getattr(self.sizes, name)):
                raise InputError(
                    f"params.{name} is {getattr(self.params, name)}, and the model was built for {built}."
                )

    def _rows(self) -> int:
        """Each target of a window costs as much as a window of one, so a wide table has smaller batches."""
        return max(1, min(self.params.batch_size, self.training.batch_tokens // len(self.roles.targets)))

    def _cells(self, split: str) -> Cells:
        wanted = (
            f"the task '{self.task.name}' ({self.task.origin}) should yield rows, each a mapping of columns"
        )
        with self.read(split) as given:
            if not isinstance(given, Iterable):
                raise InputError(f"{wanted}; it returned a {type(given).__name__}.")
            cells = Cells(given if self._sources else islice(given, _MOST_GENERATED), wanted)
        if not len(cells):
            raise InputError(
                f"the {split} split ({', '.join(self.paths(split)) or 'no --data was given'}) has no rows."
            )
        return cells

    def _divided(self, last: str) -> Divided:
        """The splits up to `last`. Those that have no file come from the end of the training rows."""
        given = [split for split in SPLITS[: SPLITS.index(last) + 1] if split in self._sources] or ["train"]
        tables = {split: self._cells(split) for split in given}
        self._columns = list(tables[given[0]].columns)
        sizes = self.params.split[: 2 if "test" in self._sources else 3]
        with reading(self.log):
            rows: dict[str, Rows] = {}
            for split, cells in tables.items():
                known = set(rows["train"].ids) if "train" in rows else self.fitted.get("scales", ())
                rows[split] = self._rows_of(cells, split, () if split == "train" else known)
            return divide(tables, rows, len(self.roles.targets), self.clock, sizes)

    def _fit_scales(self, divided: Divided) -> None:
        """A target is scaled for each series, and a covariate for all of them together."""
        (series, cuts), width = divided, divided.series.targets
        scales = np.stack(series.scales(cuts[:, 0], cuts[:, 1]), axis=1)[..., :width]  # [S, 3, C]
        if empty := [
            name
            for name, centers in zip(self.roles.targets, scales[:, 0].T, strict=True)
            if np.isnan(centers).all()
        ]:
            raise InputError(
                f"the column '{empty[0]}' has no value in the training rows. Choose others with "
                "params.target."
            )
        self.fitted["scales"] = {
            name: [[None if math.isnan(value) else value for value in row] for row in own.tolist()]
            for name, own in zip(series.ids, scales, strict=True)
        }
        known = np.concatenate([series.values[start:end, width:] for start, end in cuts[:, :2]])
        whole = Series([""], known, np.array([0, len(known)]), np.zeros(1), 0).scales(
            np.array([0]), np.array([len(known)])
        )
        self.fitted.setdefault("covariate_scales", np.nan_to_num(whole)[:, 0].tolist())

    def _fit_closures(self, series: Series) -> None:
        slots, day = self.clock.slots, round(self.clock.periods().get("day", 1))
        closed: dict[str, list[int]] = {}
        for name, first, has_value in zip(
            series.ids, series.firsts, np.split(series.observed, series.bounds[1:-1]), strict=True
        ):
            if slots > 1 and has_value.any() and not has_value.all():
                steps = first + np.flatnonzero(has_value)
                found = closed_slots(steps, slots, 1 if slots % day else day, len(series.ids))
                closed |= {name: np.flatnonzero(found).tolist()} if found.any() else {}
        self.fitted.pop("closed", None)
        self.fitted |= {"closed": closed} if closed else {}

    def units_of(self, batches: Sequence[Batch]) -> Iterable[Sequence[tuple[str, int]]]:
        """Windows overlap, so those of two horizons' length are drawn together."""
        span = 2 * self.sizes.horizon
        return (list(zip(b.info["id"], (b.x["position"] // span).tolist(), strict=True)) for b in batches)

    def basis(self, metric: str) -> Mapping[str, Any]:
        return {"horizons": self.sizes.horizon, "scales": self.fitted["scales"]}

    def _origins_in(self, divided: Divided, split: str) -> Array:
        is_scaled = ~np.isnan(self.scales_of(divided.series).center[:, : divided.series.targets])
        return divided.origins(split, is_scaled, self.sizes.context, self.sizes.horizon)

    def _windows(self, divided: Divided, split: str, origins: Array, scales: Scales) -> Batch:
        series, sizes = divided.series.series_of(origins), self.sizes
        ends = divided.cuts[series, SPLITS.index(split) + 1]
        return divided.series.windows(series, origins, ends, sizes.context, sizes.horizon, scales)

    def _fixed_batches(self, divided: Divided, split: str) -> Sequence[Batch]:
        self._note(split, divided)
        (series, cuts), at = divided, SPLITS.index(split)
        origins, scales = self._origins_in(divided, split), self.scales_of(series)
        is_new = np.isnan(scales.center[:, : series.targets]).all(axis=1) & (cuts[:, at + 1] > cuts[:, at])
        if new := [series.ids[one] for one in np.flatnonzero(is_new)]:
            warn(
                f"series with no training rows are not scored in the {split} split: {listed(map(repr, new))}."
            )
        if (longest := (cuts[:, at + 1] - cuts[:, at]).max()) < self.sizes.horizon:
            warn(
                f"the {split} split has {longest} steps, so only those of the horizon's "
                f"{self.sizes.horizon} are scored."
            )
        if split == "valid" and len(origins) > (most := max(100, _MOST_VALIDATED // series.targets)):
            origins = np.sort(np.random.default_rng(0).choice(origins, most, replace=False))
        rows = max(1, _EVAL_COLUMNS // series.targets)
        groups = np.split(origins, range(rows, len(origins), rows))
        return _Lazy(lambda group: self._windows(divided, split, group, scales), groups)

    def _note(self, split: str, divided: Divided) -> None:
        at = SPLITS.index(split)
        parts = [divided.series.values[start:end] for start, end in divided.cuts[:, at : at + 2]]
        self.fingerprints[split] = Fingerprint.of(
            f"{sum(map(len, parts)):,} rows", (np.nan_to_num(p, nan=np.inf) for p in parts)
        )

    def _examine(self, divided: Divided) -> None:
        (series, cuts), roles, sizes = divided, self.roles, self.sizes
        chosen = {
            "time": roles.time,
            "id": roles.id,
            "target": roles.targets,
            "covariates": list(roles.covariates),
        }
        unused = [name for name in self._columns if not any(name in names for names in chosen.values())]
        told = ", ".join(f"{role} = {listed(map(repr, names), 8)}" for role, names in chosen.items() if names)
        self.notes += [
            f"Columns: {told}" + (f"; not used: {listed(map(repr, unused))}" if unused else ""),
            f"Series: {len(series.ids):,}, with rows {self.clock} apart and a season of {sizes.season}. "
            f"The next {sizes.horizon} rows are forecast from the last {sizes.context}",
        ]
        if (clock := self.clock).open:
            self.notes.append(
                f"Closed times: {clock.cycle - clock.slots:,} of the {clock.cycle:,} steps of each "
                f"{clock.cycle_name} have no rows, and are not forecast"
            )
        if closed := self.fitted.get("closed"):
            self.notes.append(f"Series with closed times of their own: {listed(map(repr, closed))}")
        rows = series.value_counts()
        if few := [series.ids[at] for at in np.flatnonzero(rows < min(3, rows.max()))]:
            warn(f"series with under 3 values, whose ids may be misspelt: {listed(map(repr, few))}.")
        for at, split in enumerate(SPLITS):
            if len(own := np.flatnonzero(cuts[:, at + 1] > cuts[:, at])):
                first, end = (series.positions_of(own, cuts[own, side]) for side in (at, at + 1))
                values = np.concatenate(
                    [series.values[a:b, : series.targets] for a, b in cuts[own, at : at + 2]]
                )
                span = " to ".join(
                    str(self.clock.written(one, self._style)) for one in (first.min(), end.max() - 1)
                )
                missing = (
                    f", with {gaps:,} of {values.size:,} values missing"
                    if (gaps := np.isnan(values).sum())
                    else ""
                )
                self.notes.append(f"{split.title()}: {len(values):,} rows, {span}{missing}")
